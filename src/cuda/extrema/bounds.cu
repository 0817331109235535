// Each row's extremes without their positions. Both are always found: memory is the limit anyway.

#include "cuda/extrema/ranking.cuh"
#include "cuda/extrema/variants.h"
#include "cuda/reduce.cuh"

namespace gemcut::cuda {
namespace {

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
    values.elements<Element>()[values.offset(row)] = order.element(state.best);
    if (!opposite_values) return;
    opposite_values.elements<Element>()[opposite_values.offset(row)] = order.element(state.worst);
  }
};

}  // namespace

void find_bounds(const ExtremaProblem& problem, ReductionWalk walk, int least_pieces,
                 const Context& context, TileSize tile_size) {
  Queue queue(problem.device.index, context);
  with_ranking(problem.extreme, [&]<class Order>(const Order& order) {
    reduce(Bounds<Order>{order, problem.values, problem.opposite_values}, problem.input, walk,
           least_pieces, queue, tile_size);
  });
}

}  // namespace gemcut::cuda
