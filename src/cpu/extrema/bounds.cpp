// One or both extremes of each row, without their positions.

#include "cpu/extrema/peak_kernels.h"
#include "cpu/extrema/variants.h"
#include "cpu/skeletons/reduce.h"

namespace gemcut::cpu {
namespace {

template <class Order, std::size_t N>
struct Bounds {
  using Element = Order::Element;
  using Key = Order::Key;
  using State = std::array<Key, N>;

  static constexpr std::int64_t kMaxBlockLength = 1 << 30;

  static State merge(State a, const State& b) {
    for (std::size_t n = 0; n < N; ++n) a[n] = Order::merged(a[n], b[n]);
    return a;
  }

  [[nodiscard]] State along(std::span<const Element> run, Positions /*positions*/) const {
    return kernels.along(orders, run);
  }

  /// Not inlined, since each copy would add its own arrays to the stack frame.
  [[gnu::noinline]] void across(Block<Element> block, Positions /*positions*/, State* states,
                                bool is_first) const {
    if constexpr (N == 1) {
      if (is_first && block.rows % kMaxVectorLanes == 0) {
        return kernels.across(orders, block, {reinterpret_cast<Key*>(states)});
      }
    }
    alignas(64) std::array<PerRow<Key>, N> keys;
    std::array<Key*, N> targets;
    for (std::size_t n = 0; n < N; ++n) targets[n] = keys[n].data();
    kernels.across(orders, block, targets);
    for (int row = 0; row < block.rows; ++row) {
      for (std::size_t n = 0; n < N; ++n) {
        states[row][n] = is_first ? keys[n][row] : Order::merged(states[row][n], keys[n][row]);
      }
    }
  }

  void write(std::int64_t first_row, std::span<State> states) const {
    for (std::size_t n = 0; n < N; ++n) {
      write_results<Element>(
          n == 0 ? problem->values : problem->opposite_values, first_row, states,
          [n, order = orders[n]](const State& state) { return order.element(state[n]); });
    }
  }

  std::array<Order, N> orders;
  PeakKernels<Order>::template Best<N> kernels;
  const ExtremaProblem* problem;
};

}  // namespace

void find_bounds(const ExtremaProblem& problem, ReductionWalk walk, int least_pieces,
                 const Context& context, TileSize tile_size) {
  const auto run = [&](const auto& operation) {
    Reducer(operation, problem.input, walk, context, tile_size).run(least_pieces);
  };
  with_ranking(problem.extreme, [&]<class Order>(const Order& order) {
    const PeakKernels<Order>& kernels = PeakKernels<Order>::of(isa_for(context));
    if (problem.opposite_values) {
      run(Bounds<Order, 2>{.orders = {order, Order::of(problem.extreme.opposite())},
                           .kernels = kernels.both,
                           .problem = &problem});
    } else {
      run(Bounds<Order, 1>{.orders = {order}, .kernels = kernels.one, .problem = &problem});
    }
  });
}

}  // namespace gemcut::cpu
