// Each row's extreme and its first position.

#include <algorithm>
#include <span>

#include "cpu/extrema/peak_kernels.h"
#include "cpu/extrema/variants.h"
#include "cpu/skeletons/reduce.h"

namespace gemcut::cpu {
namespace {

template <class Order>
struct FirstPeak {
  using Element = Order::Element;

  struct State {
    Element element;
    std::int64_t position;
  };

  static constexpr std::int64_t kMaxBlockLength = sizeof(Element) == 1 ? 256 : 65536;

  [[nodiscard]] State merge(const State& a, const State& b) const {
    const State& earlier = a.position < b.position ? a : b;
    const State& later = a.position < b.position ? b : a;
    return Order::beats(order.key(later.element), order.key(earlier.element)) ? later : earlier;
  }

  [[nodiscard]] State along(std::span<const Element> run, Positions positions) const {
    const std::size_t column = kernels->first_along(order, run);
    return {.element = run[column], .position = positions.of(static_cast<std::int64_t>(column))};
  }

  /// Not inlined, since each copy would add its own array to the stack frame.
  [[gnu::noinline]] void across(Block<Element> block, Positions positions, State* states,
                                bool is_first) const {
    alignas(64) PerRow<Element> columns;
    kernels->first_across(order, block, columns);
    for (int row = 0; row < block.rows; ++row) {
      const auto column = static_cast<std::int64_t>(columns[row]);
      const State state{.element = *block.at(row, column), .position = positions.of(column)};
      states[row] = is_first ? state : merge(states[row], state);
    }
  }

  void write(std::int64_t first_row, std::span<State> states) const {
    write_results<std::int64_t>(problem->indices, first_row, states,
                                [](const State& state) { return state.position; });
    if (!problem->values) return;
    write_results<Element>(problem->values, first_row, states,
                           [](const State& state) { return state.element; });
  }

  Order order;
  const PeakKernels<Order>* kernels;
  const ExtremaProblem* problem;
};

}  // namespace

void find_first_peaks(const ExtremaProblem& problem, ReductionWalk walk, int least_pieces,
                      const Context& context, TileSize tile_size) {
  with_ranking(problem.extreme, [&]<class Order>(const Order& order) {
    const FirstPeak<Order> operation{
        .order = order, .kernels = &PeakKernels<Order>::of(isa_for(context)), .problem = &problem};
    Reducer(operation, problem.input, walk, context, tile_size).run(least_pieces);
  });
}

void copy_lone_peaks(const ExtremaProblem& problem, const Context& context) {
  constexpr std::int64_t kGrain = 16 << 10;
  const Rows& input = problem.input.rows;
  const Workers workers = Workers(context).at_most(input.count / kGrain);
  // Every index is zero, so they are written in the order of their own memory.
  Rows indices = problem.indices;
  std::ranges::sort(std::span(indices.axes, indices.rank), {},
                    [](const Rows::Axis& axis) { return axis.step[0]; });
  workers.run([&](int worker) {
    const Range rows = workers.share(worker, input.count);
    write_column<std::int64_t>(indices, rows.begin, rows.size(), 0,
                               [](std::int64_t /*row*/) { return 0; });
    if (problem.values) copy_first_column(input, problem.values, rows);
  });
}

}  // namespace gemcut::cpu
