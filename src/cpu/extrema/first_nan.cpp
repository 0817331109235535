// Positions in rows that mostly have an early NaN, which is then the answer.

#include "cpu/first_nan.h"

#include "cpu/extrema/ranking.h"
#include "cpu/extrema/variants.h"

namespace gemcut::cpu {
namespace {

template <class Order>
std::int64_t first_peak(const Order& order, const typename Order::Element* row, const Rows& rows) {
  std::int64_t first = 0;
  auto peak = order.key(row[0]);
  for (std::int64_t i = 1; i < rows.length; ++i) {
    const auto key = order.key(row[i * rows.step]);
    if (!Order::beats(key, peak)) continue;
    first = i;
    peak = key;
  }
  return first;
}

}  // namespace

bool fits_first_nan(const ExtremaProblem& problem) {
  return problem.indices && is_float(problem.extreme.dtype) && problem.input.segments.count == 1;
}

bool suits_first_nan(const ExtremaProblem& problem) {
  const Rows& rows = problem.input.rows;
  return has_early_nans(rows, rows.length / 8, KeyCodec::of(problem.extreme.dtype, false));
}

void find_first_nans(const ExtremaProblem& problem, const Context& context) {
  constexpr std::int64_t kRowGrain = 128;
  const Rows& rows = problem.input.rows;
  const KeyCodec codec = KeyCodec::of(problem.extreme.dtype, false);
  const Positions positions = problem.input.positions_from(0, 0);
  const Workers workers = Workers(context).at_most(rows.count / kRowGrain);
  workers.run([&](int worker) {
    with_ranking(problem.extreme, [&]<class Order>(const Order& order) {
      using Element = Order::Element;
      if constexpr (Order::kIsFloat || Order::kIsHalf) {
        const auto answer = [&](std::int64_t row, const Element* elements, std::int64_t column) {
          if (column == rows.length) column = first_peak(order, elements, rows);
          problem.indices.elements<std::int64_t>()[problem.indices.offset(row)] =
              positions.of(column);
          if (!problem.values) return;
          problem.values.elements<Element>()[problem.values.offset(row)] =
              elements[column * rows.step];
        };
        for_each_first_nan<Element>(rows, workers.share(worker, rows.count), codec, answer);
      }
    });
  });
}

}  // namespace gemcut::cpu
