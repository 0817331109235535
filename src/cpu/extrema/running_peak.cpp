// The extreme of each prefix of a row, and its last position. In most data it soon stops changing,
// so a stretch that holds nothing as good is not scanned but filled.

#include "cpu/extrema/peak_kernels.h"
#include "cpu/extrema/variants.h"
#include "cpu/scan.h"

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
        indices_step_(problem.indices.step) {}

  /// Any element that follows it replaces it.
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

  [[nodiscard]] State fold(const Cursor& row, Range columns, State state) const {
    for_each_stretch(columns, [&](Range stretch) {
      if (outlasts(state, row, stretch)) return;
      for (std::int64_t i = stretch.begin; i < stretch.end; ++i) state = take(row, i, state);
    });
    return state;
  }

  State emit(Cursor row, Range columns, State state) const {
    const RunningPeak local = *this;  // The compiler knows that no store changes a copy.
    const bool can_fill = values_step_ == 1 && indices_step_ == 1;
    for_each_stretch(columns, [&](Range stretch) {
      if (can_fill && outlasts(state, row, stretch)) {
        std::fill_n(row.values + stretch.begin, kStretch, state.element);
        std::fill_n(row.indices + stretch.begin, kStretch, state.position);
        return;
      }
      for (std::int64_t i = stretch.begin; i < stretch.end; ++i) state = local.emit(row, i, state);
    });
    return state;
  }

  [[nodiscard]] State emit(Cursor row, std::int64_t column, State state) const {
    state = take(row, column, state);
    row.values[column * values_step_] = state.element;
    row.indices[column * indices_step_] = state.position;
    return state;
  }

 private:
  /// At least a vector of any dtype.
  static constexpr std::int64_t kStretch = 64;

  template <class Visit>
  static void for_each_stretch(Range columns, const Visit& visit) {
    for (std::int64_t first = columns.begin; first < columns.end; first += kStretch) {
      visit(Range{.begin = first, .end = std::min(first + kStretch, columns.end)});
    }
  }

  /// Whether it is quick to see that no column of the stretch replaces the state.
  [[nodiscard]] bool outlasts(const State& state, const Cursor& row, Range stretch) const {
    return input_step_ == 1 && stretch.size() == kStretch && state.position >= 0 &&
           Order::beats(state.key, best_along_({order_}, {row.input + stretch.begin, kStretch})[0]);
  }

  [[nodiscard]] State take(const Cursor& row, std::int64_t column, const State& state) const {
    const Element element = row.input[column * input_step_];
    const auto key = order_.key(element);
    if (Order::beats(state.key, key)) return state;
    return {.key = key, .element = element, .position = column};
  }

  Order order_;
  decltype(PeakKernels<Order>::template Best<1>::along) best_along_;
  const RunningExtremaProblem* problem_;
  std::int64_t input_step_;
  std::int64_t values_step_;
  std::int64_t indices_step_;
};

}  // namespace

void find_running_peaks(const RunningExtremaProblem& problem, bool is_across, int least_pieces,
                        const Context& context) {
  with_ranking(problem.extreme, [&](const auto& order) {
    scan(RunningPeak(order, problem, isa_for(context)), problem.input, is_across, least_pieces,
         context);
  });
}

}  // namespace gemcut::cpu
