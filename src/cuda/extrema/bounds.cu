// Each row's extremes without their positions. Both are always found: memory is the limit anyway.

#include "cuda/extrema/ranking.cuh"
#include "cuda/extrema/variants.h"
#include "cuda/skeletons/reduce.cuh"

namespace gemcut::cuda {
namespace {

/// Float64 as integers of the same order, which take a third of the instructions to compare. A NaN
/// lies beyond one of the infinities, so it shows in one of the two bounds.
class OrderedBits : public Ranking<std::int64_t, std::uint64_t> {
 public:
  using Ranking::Ranking;

  __device__ static Key unflipped_key(Element element) {
    return in_order(static_cast<Key>(element));
  }
  __device__ Key key(Element element) const { return in_order(Ranking::key(element)); }

  template <bool IsBest>
  __device__ static Key extreme_in(const Pack<Element>& pack) {
    const Key first = unflipped_key(pack[0]);
    const Key second = unflipped_key(pack[1]);
    return IsBest ? better(first, second) : worse(first, second);
  }

  /// The element for one of a row's bounds.
  __device__ Element element(Key key, Key best, Key worst) const {
    constexpr Key kInfinity = 0x7FF0'0000'0000'0000;
    constexpr Key kNan = 0x7FF8'0000'0000'0000;
    return Ranking::element(best > kInfinity || worst < ~kInfinity ? kNan : in_order(key));
  }

 private:
  __device__ static Key in_order(Key bits) { return bits ^ (bits >> 63 & INT64_MAX); }
};

template <class Order>
struct Bounds {
  using Element = typename Order::Element;
  using Key = typename Order::Key;

  struct alignas(2 * sizeof(Key)) State {
    Key best;
    Key worst;
  };
  using Partial = State;
  using Sweep = State;

  Order order;
  Rows values;
  Rows opposite_values;

  __device__ static State start() { return {Order::lowest(), Order::highest()}; }
  __device__ static State start_sweep() { return start(); }
  __device__ static State end(const State& state) { return state; }
  __device__ static State place(const State& state, const Positions& /*positions*/) {
    return state;
  }

  __device__ static State merge(const State& a, const State& b) {
    return {Order::better(a.best, b.best), Order::worse(a.worst, b.worst)};
  }

  __device__ void take(State& state, Element element, int /*column*/) const {
    const Key key = order.key(element);
    state = merge(state, {key, key});
  }

  __device__ void take(State (&states)[kPackSize<Element>], const Pack<Element>& elements,
                       int /*column*/) const {
    const Pack<Element> pack = order.flipped(elements);
#pragma unroll
    for (int i = 0; i < kPackSize<Element>; ++i) {
      const Key key = Order::unflipped_key(pack[i]);
      states[i] = merge(states[i], {key, key});
    }
  }

  __device__ void take(State& state, const Pack<Element>& elements, int /*column*/) const {
    const Pack<Element> pack = order.flipped(elements);
    state = merge(
        state, {Order::template extreme_in<true>(pack), Order::template extreme_in<false>(pack)});
  }

  __device__ void write(std::int64_t row, const State& state) const {
    const auto put = [&](const Rows& output, Key key) {
      Element& element = output.elements<Element>()[output.offset(row)];
      if constexpr (std::is_same_v<Order, OrderedBits>) {
        element = order.element(key, state.best, state.worst);
      } else {
        element = order.element(key);
      }
    };
    put(values, state.best);
    if (opposite_values) put(opposite_values, state.worst);
  }
};

}  // namespace

void find_bounds(const ExtremaProblem& problem, ReductionWalk walk, int least_pieces,
                 const Context& context, TileSize tile_size) {
  Queue queue(problem.device.index, context);
  with_ranking(problem.extreme, [&]<class Usual>(const Usual& /*order*/) {
    using Order =
        std::conditional_t<std::is_same_v<typename Usual::Key, double>, OrderedBits, Usual>;
    reduce(Bounds<Order>{Order(problem.extreme), problem.values, problem.opposite_values},
           problem.input, walk, least_pieces, queue, tile_size);
  });
}

}  // namespace gemcut::cuda
