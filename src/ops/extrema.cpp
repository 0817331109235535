#include "gemcut/extrema.h"

#include "core/checks.h"
#include "core/variant.h"
#include "ops/comparable.h"
#include "ops/devices.h"
#include "ops/repeats.h"
#include "problems/extrema.h"

namespace gemcut {
namespace {

struct Results {
  const View* values = nullptr;
  const View* indices = nullptr;
  const View* opposite_values = nullptr;
};

void check(std::string_view op, const View& input, const Results& results, const Dims& sizes) {
  const auto& [values, indices, opposite_values] = results;
  for (const View* result : {values, indices, opposite_values}) {
    require(result == nullptr || result->sizes() == sizes, op, "a result has the wrong sizes");
  }
  for (const View* result : {values, opposite_values}) {
    require(result == nullptr || result->dtype() == input.dtype(), op,
            "values must have the input's dtype");
  }
  require(indices == nullptr || indices->dtype() == DType::int64, op, "indices must be int64");
  check_operands(op, {&input}, {values, indices, opposite_values});
  require_device(op, input.device());
}

void reduce(std::string_view op, const View& input, bool is_least, const Results& results,
            const Context& context) {
  const Dims& sizes = (results.values != nullptr ? results.values : results.indices)->sizes();
  require(sizes.rank() == input.rank(), op, "results must have the input's rank");
  for (int dim = 0; dim < input.rank(); ++dim) {
    if (sizes[dim] == input.sizes()[dim]) continue;
    require(sizes[dim] == 1, op, "each size of a result must be 1 or the input's");
    require(input.sizes()[dim] > 0, op, "a reduced dimension is empty");
  }
  check(op, input, results, sizes);
  const auto solve = [&](const View& first, const RowResults& own) {
    reduce(op, first, is_least, {own[0], own[1], own[2]}, context);
  };
  if (input.element_count() == 0 ||
      solve_repeated_rows(input, {results.values, results.indices, results.opposite_values}, -1,
                          context, solve))
    return;

  // The extreme byte is true or false as it should be, but an earlier element may be equally true.
  std::optional<Comparable> comparable;
  const View& source =
      results.indices != nullptr ? comparable.emplace(input, context).view() : input;
  ReducedDims dims(source, sizes);
  dims.drop_repeats(source);
  const auto rows = [&](const View* view) {
    return view != nullptr ? dims.results(*view) : Rows{};
  };
  run_variant(ExtremaProblem{.device = input.device(),
                             .extreme = {.dtype = input.dtype(), .is_least = is_least},
                             .input = dims.reduction(source, results.indices != nullptr),
                             .values = rows(results.values),
                             .indices = rows(results.indices),
                             .opposite_values = rows(results.opposite_values)},
              context);
}

void scan(std::string_view op, const View& input, bool is_least, const View& values,
          const View& indices, int dim, const Context& context) {
  const int axis = checked_axis(op, input, dim);
  check(op, input, {.values = &values, .indices = &indices}, input.sizes());
  if (input.element_count() == 0) return;

  const MemoryOrder order(indices);
  const Comparable comparable(input, context);
  run_variant(RunningExtremaProblem{.device = input.device(),
                                    .extreme = {.dtype = input.dtype(), .is_least = is_least},
                                    .input = Rows::along(comparable.view(), axis, order),
                                    .values = Rows::along(values, axis, order),
                                    .indices = Rows::along(indices, axis, order)},
              context);
}

}  // namespace

void amax(const View& input, const View& values, const Context& context) {
  reduce("amax", input, false, {.values = &values}, context);
}

void amin(const View& input, const View& values, const Context& context) {
  reduce("amin", input, true, {.values = &values}, context);
}

void amax(const View& input, const View& values, const View& indices, const Context& context) {
  reduce("amax", input, false, {.values = &values, .indices = &indices}, context);
}

void amin(const View& input, const View& values, const View& indices, const Context& context) {
  reduce("amin", input, true, {.values = &values, .indices = &indices}, context);
}

void argmax(const View& input, const View& indices, const Context& context) {
  reduce("argmax", input, false, {.indices = &indices}, context);
}

void argmin(const View& input, const View& indices, const Context& context) {
  reduce("argmin", input, true, {.indices = &indices}, context);
}

void aminmax(const View& input, const View& least, const View& greatest, const Context& context) {
  reduce("aminmax", input, false, {.values = &greatest, .opposite_values = &least}, context);
}

void cummax(const View& input, const View& values, const View& indices, const ScanOptions& options,
            const Context& context) {
  scan("cummax", input, false, values, indices, options.dim, context);
}

void cummin(const View& input, const View& values, const View& indices, const ScanOptions& options,
            const Context& context) {
  scan("cummin", input, true, values, indices, options.dim, context);
}

}  // namespace gemcut
