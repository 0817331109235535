// The extreme of each prefix of a row, and its last position.

#include "cuda/extrema/ranking.cuh"
#include "cuda/extrema/variants.h"
#include "cuda/skeletons/scan.cuh"

namespace gemcut::cuda {
namespace {

template <class Order>
struct RunningPeak {
  using Element = typename Order::Element;
  using Key = typename Order::Key;
  using Partial = Peak<Key, int>;
  using State = Peak<Key, std::int64_t>;

  Order order;
  Rows values;
  Rows indices;

  /// The state of an empty prefix, which any element replaces.
  __device__ static Partial start() { return {Order::lowest(), 0}; }

  __device__ void take(Partial& partial, Element element, int column) const {
    partial = follow(partial, {order.key(element), column});
  }

  __device__ static State place(const Partial& partial, const Positions& positions) {
    return {partial.key, positions.of(partial.position)};
  }

  template <class Position>
  __device__ static Peak<Key, Position> follow(const Peak<Key, Position>& earlier,
                                               const Peak<Key, Position>& later) {
    const bool stays = Order::beats(earlier.key, later.key);
    return {stays ? earlier.key : later.key, stays ? earlier.position : later.position};
  }

  template <class Position>
  __device__ static Peak<Key, Position> merge(const Peak<Key, Position>& a,
                                              const Peak<Key, Position>& b) {
    return a.position < b.position ? follow(a, b) : follow(b, a);
  }

  __device__ auto writer(std::int64_t row) const {
    return [this, row_values = values.elements<Element>() + values.offset(row),
            row_indices = indices.elements<std::int64_t>() + indices.offset(row)](
               std::int64_t column, const State& state) {
      row_values[column * values.step] = order.element(state.key);
      row_indices[column * indices.step] = state.position;
    };
  }
};

}  // namespace

void find_running_peaks(const RunningExtremaProblem& problem, bool is_across, int least_pieces,
                        const Context& context, TileSize tile_size) {
  Queue queue(problem.device.index, context);
  with_ranking(problem.extreme, [&]<class Order>(const Order& order) {
    scan(RunningPeak<Order>{order, problem.values, problem.indices}, problem.input, is_across,
         least_pieces, queue, tile_size);
  });
}

}  // namespace gemcut::cuda
