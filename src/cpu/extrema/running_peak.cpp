// The extreme of each prefix of a row, and its last position. In most data it soon stops changing,
// so a stretch that holds nothing as good is not scanned but filled.

// Splitting paths would put branches back where these loops avoid them.
#ifndef __clang__
#pragma GCC optimize("no-split-paths")
#endif

#include <utility>

#include "cpu/extrema/peak_kernels.h"
#include "cpu/extrema/variants.h"
#include "cpu/skeletons/scan.h"

namespace gemcut::cpu {
namespace {

template <class Order>
class RunningPeak {
  using Element = Order::Element;

 public:
  struct State {
    Order::Key key;
    Element element;
    std::int64_t position;
  };

  struct Cursor {
    const Element* input;
    Element* values;
    std::int64_t* indices;
  };

  RunningPeak(const Order& order, const RunningExtremaProblem& problem, Isa isa)
      : order_(order),
        best_along_(PeakKernels<Order>::of(isa).one.along),
        problem_(&problem),
        input_step_(problem.input.step),
        values_step_(problem.values.step),
        indices_step_(problem.indices.step),
        strides_{problem.input.pitch(), problem.values.pitch(), problem.indices.pitch()} {}

  /// The state of an empty prefix, which any element replaces.
  [[nodiscard]] State start() const {
    return {.key = order_.lowest(), .element = 0, .position = -1};
  }

  static State follow(const State& earlier, const State& later) {
    return later.position < 0 || Order::beats(earlier.key, later.key) ? earlier : later;
  }

  [[nodiscard]] Cursor cursor(std::int64_t row) const {
    const auto& [device, extreme, input, values, indices] = *problem_;
    return {.input = input.template elements<const Element>() + input.offset(row),
            .values = values.template elements<Element>() + values.offset(row),
            .indices = indices.template elements<std::int64_t>() + indices.offset(row)};
  }

  [[nodiscard]] State fold(Cursor row, Range columns, State state) const {
    if (input_step_ != 1) {
      for (std::int64_t i = columns.begin; i < columns.end; ++i) take(row, i, state);
      return state;
    }
    // Of a block's elements, only the last one that equals its best can end up in the state.
    for (std::int64_t first = columns.begin; first < columns.end; first += kFoldBlock) {
      std::int64_t last = std::min(first + kFoldBlock, columns.end) - 1;
      const auto best = best_along_({order_}, {row.input + first, row.input + last + 1})[0];
      if (Order::beats(state.key, best)) continue;
      while (Order::beats(best, order_.key(row.input[last]))) --last;
      take(row, last, state);
    }
    return state;
  }

  [[nodiscard]] State emit(Cursor row, Range columns, State state) const {
    if (input_step_ != 1 || values_step_ != 1 || indices_step_ != 1) {
      return emit_each(row, columns, state);
    }
    std::int64_t first = columns.begin;
    for (std::int64_t scanned = kStretch; first + kStretch <= columns.end;) {
      if (outlasts(state, row, first)) {
        std::fill_n(row.values + first, kStretch, state.element);
        std::fill_n(row.indices + first, kStretch, state.position);
        first += kStretch;
        scanned = kStretch;
      } else {  // The more often that fails, the less often it is worth asking.
        const std::int64_t end = std::min(first + scanned, columns.end);
        state = emit_each<true>(row, {.begin = std::exchange(first, end), .end = end}, state);
        scanned = std::min(2 * scanned, kMostScanned);
      }
    }
    return emit_each<true>(row, {.begin = first, .end = columns.end}, state);
  }

  void emit_across(Cursor row, std::int64_t column, std::span<State> states) const {
    const RunningPeak local = *this;
    for (std::int64_t i = 0; i < std::ssize(states); ++i)
      local.emit_one(local.below(row, i), column, states[i]);
  }

  void emit_rows(Cursor row, std::int64_t count, std::int64_t length) const {
    const RunningPeak local = *this;
    for (std::int64_t i = 0; i < count; ++i) {
      State state = local.start();
      for (std::int64_t column = 0; column < length; ++column)
        local.emit_one(local.below(row, i), column, state);
    }
  }

  [[nodiscard]] std::int64_t sheet_rows() const {
    return std::min(
        {problem_->input.run_size(), problem_->values.run_size(), problem_->indices.run_size()});
  }

 private:
  /// At least a vector of any dtype.
  static constexpr std::int64_t kStretch = 64;
  static constexpr std::int64_t kMostScanned = 4 * kStretch;
  /// A block stays in the L1 cache, since it is then searched backwards.
  static constexpr std::int64_t kFoldBlock = 1024;

  /// Not inlined, so that the loop keeps the state and the steps in registers.
  template <bool IsContiguous = false>
  [[nodiscard, gnu::noinline]] State emit_each(Cursor row, Range columns,
                                               const State& before) const {
    RunningPeak local = *this;  // The compiler knows that no store changes a copy.
    if (IsContiguous) local.input_step_ = local.values_step_ = local.indices_step_ = 1;
    State state = before;
#pragma GCC unroll 4
    for (std::int64_t i = columns.begin; i < columns.end; ++i) local.emit_one(row, i, state);
    return {.key = state.key, .element = state.element, .position = state.position};
  }

  /// A later row of the same sheet.
  [[nodiscard]] Cursor below(Cursor row, std::int64_t rows) const {
    return {.input = row.input + rows * strides_.input,
            .values = row.values + rows * strides_.values,
            .indices = row.indices + rows * strides_.indices};
  }

  void emit_one(Cursor row, std::int64_t column, State& state) const {
    take(row, column, state);
    row.indices[column * indices_step_] = state.position;
    row.values[column * values_step_] = state.element;
  }

  /// A quick test that no column of the stretch from `first` on replaces the state. It is skipped
  /// for a state that was just replaced, since that will probably happen again.
  [[nodiscard]] bool outlasts(State state, Cursor row, std::int64_t first) const {
    return state.position >= 0 && state.position != first - 1 &&
           Order::beats(state.key, best_along_({order_}, {row.input + first, kStretch})[0]);
  }

  void take(Cursor row, std::int64_t column, State& state) const {
    const Element element = row.input[column * input_step_];
    const auto key = order_.key(element);
    if constexpr (std::is_integral_v<typename Order::Key> && !Order::kIsHalf) {
      // Flags and small counts tie so often and so irregularly that a branch would be mispredicted.
      // The compiler would still make one if it saw that both lines test the same thing, so the key
      // is hidden from it.
      auto same_key = key;
      asm("" : "+r"(same_key));
      state.position = same_key >= state.key ? column : state.position;
      state.key = std::max(key, state.key);
      state.element = order_.element(state.key);
      return;
    }
    if (key < state.key || Order::beats(state.key, key)) return;
    asm("");  // Keeps the branch: selecting would make each column wait for the one before.
    state = {.key = key, .element = element, .position = column};
  }

  Order order_;
  decltype(PeakKernels<Order>::template Best<1>::along) best_along_;
  const RunningExtremaProblem* problem_;
  std::int64_t input_step_;
  std::int64_t values_step_;
  std::int64_t indices_step_;
  struct {
    std::int64_t input;
    std::int64_t values;
    std::int64_t indices;
  } strides_;
};

}  // namespace

void find_running_peaks(const RunningExtremaProblem& problem, bool is_across, int least_pieces,
                        const Context& context, TileSize tile_size) {
  with_ranking(problem.extreme, [&](const auto& order) {
    scan(RunningPeak(order, problem, isa_for(context)), problem.input, is_across, least_pieces,
         context, tile_size);
  });
}

}  // namespace gemcut::cpu
