// Each row's extreme and its first position.
//
// Every search starts from the lowest key at position 0. If nothing beats that, the whole row is
// that key, and 0 is the answer.

#include "cuda/extrema/ranking.cuh"
#include "cuda/extrema/variants.h"
#include "cuda/skeletons/reduce.cuh"

namespace gemcut::cuda {
namespace {

template <class Order>
struct FirstPeak {
  using Element = typename Order::Element;
  using Key = typename Order::Key;
  using Partial = Peak<Key, int>;
  using State = Peak<Key, std::int64_t>;

  /// Comparing narrow elements one by one would be slow. So the best pack is kept whole, and only
  /// that one is searched.
  static constexpr bool kKeepsPack = sizeof(Element) < 4;
  struct Sweep {
    Partial peak;
    Pack<Element> pack;
  };

  Order order;
  Rows values;
  Rows indices;

  __device__ static Partial start() { return {Order::lowest(), 0}; }
  __device__ static Sweep start_sweep() { return {start(), {}}; }

  __device__ static void take_key(Partial& partial, Key key, int column) {
    if (Order::beats(key, partial.key)) partial = {key, column};
  }

  __device__ void take(Partial& partial, Element element, int column) const {
    take_key(partial, order.key(element), column);
  }

  __device__ void take(Partial (&partials)[kPackSize<Element>], const Pack<Element>& elements,
                       int column) const {
    const Pack<Element> pack = order.flipped(elements);
#pragma unroll
    for (int i = 0; i < kPackSize<Element>; ++i)
      take_key(partials[i], Order::unflipped_key(pack[i]), column);
  }

  __device__ void take(Sweep& sweep, const Pack<Element>& elements, int column) const {
    const Pack<Element> pack = order.flipped(elements);
    if constexpr (kKeepsPack) {
      const Key key = Order::template extreme_in<true>(pack);
      if (Order::beats(key, sweep.peak.key)) sweep = {{key, column}, pack};
    } else {
#pragma unroll
      for (int i = 0; i < kPackSize<Element>; ++i)
        take_key(sweep.peak, Order::unflipped_key(pack[i]), column + i);
    }
  }

  __device__ static Partial end(const Sweep& sweep) {
    Partial first = sweep.peak;
    if (kKeepsPack && Order::beats(first.key, Order::lowest())) {
#pragma unroll
      for (int i = kPackSize<Element> - 1; i >= 0; --i) {
        const Key key = Order::unflipped_key(sweep.pack[i]);
        if (!Order::beats(sweep.peak.key, key)) first = {key, sweep.peak.position + i};
      }
    }
    return first;
  }

  __device__ static State place(const Partial& partial, const Positions& positions) {
    return {partial.key, positions.of(partial.position)};
  }

  template <class Position>
  __device__ static Peak<Key, Position> merge(const Peak<Key, Position>& a,
                                              const Peak<Key, Position>& b) {
    const bool takes_b =
        b.position < a.position ? !Order::beats(a.key, b.key) : Order::beats(b.key, a.key);
    return {takes_b ? b.key : a.key, takes_b ? b.position : a.position};
  }

  __device__ void write(std::int64_t row, const State& state) const {
    if (values) values.elements<Element>()[values.offset(row)] = order.element(state.key);
    indices.elements<std::int64_t>()[indices.offset(row)] = state.position;
  }
};

}  // namespace

void find_first_peaks(const ExtremaProblem& problem, ReductionWalk walk, int least_pieces,
                      const Context& context, TileSize tile_size) {
  Queue queue(problem.device.index, context);
  with_ranking(problem.extreme, [&]<class Order>(const Order& order) {
    reduce(FirstPeak<Order>{order, problem.values, problem.indices}, problem.input, walk,
           least_pieces, queue, tile_size);
  });
}

}  // namespace gemcut::cuda
