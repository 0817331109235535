#include "ops/reduce_rows.h"

#include "core/checks.h"
#include "ops/devices.h"

namespace gemcut {
namespace {

bool are_alike(const View* first, const View* second) {
  if (first == nullptr || second == nullptr) return true;
  bool are = first->dtype() == second->dtype() && first->sizes() == second->sizes();
  for (int dim = 0; are && dim < first->rank(); ++dim)
    are = first->sizes()[dim] == 1 || first->strides()[dim] == second->strides()[dim];
  return are;
}

void check(std::string_view op, const RowwiseViews& views, const View* affine, const View* result) {
  const View& input = views.input;
  require(is_float(input.dtype()), op, "the input must be floating");
  const auto is_like_input = [&](const View* view) {
    return view == nullptr || view->dtype() == input.dtype() ||
           (view->dtype() == DType::float32 && size_of(input.dtype()) == 2);
  };
  require(is_like_input(views.output) && is_like_input(affine), op,
          "a view must have the input's dtype, or float32 beside 16 bits");
  require(views.output == nullptr || views.output->sizes() == input.sizes(), op,
          "the output must have the input's sizes");
  require(are_alike(views.weight, views.bias) && are_alike(views.results, views.others), op,
          "views that go together must agree in dtype, sizes and strides");
  require(affine == nullptr || affine->rank() == input.rank(), op,
          "a weight or bias must have the input's rank");
  require(result == nullptr || (is_float(result->dtype()) && result->rank() == input.rank()), op,
          "a result for each row must be floating, and have the input's rank");
  for (int dim = 0; dim < input.rank(); ++dim) {
    const std::int64_t size = input.sizes()[dim];
    require(affine == nullptr || affine->sizes()[dim] == 1 || affine->sizes()[dim] == size, op,
            "each size of a weight or bias must be 1 or the input's");
    require(result == nullptr || result->sizes()[dim] == (views.row_dims[dim] ? 1 : size), op,
            "a result for each row must have the input's sizes, but for 1 along the rows");
  }
  check_operands(op, {&input, views.weight, views.bias},
                 {views.output, views.results, views.others});
  require_device(op, input.device());
}

}  // namespace

RowwiseProblem rowwise_problem(std::string_view op, const RowwiseViews& views, Recipe recipe,
                               bool is_invariant) {
  const View& input = views.input;
  const View* const affine = views.weight != nullptr ? views.weight : views.bias;
  const View* const result = views.results != nullptr ? views.results : views.others;
  check(op, views, affine, result);
  const auto data_of = [](const View* view) { return view != nullptr ? view->data() : nullptr; };
  const auto dtype_of = [&](const View* view) { return (view != nullptr ? *view : input).dtype(); };
  RowwiseProblem problem{.device = input.device(),
                         .recipe = recipe,
                         .is_invariant = is_invariant,
                         .input = input.data(),
                         .output = data_of(views.output),
                         .weight = data_of(views.weight),
                         .bias = data_of(views.bias),
                         .results = data_of(views.results),
                         .others = data_of(views.others),
                         .dtype = input.dtype(),
                         .lanes = std::max(input.dtype(), DType::float32),
                         .output_dtype = dtype_of(views.output),
                         .affine_dtype = dtype_of(affine),
                         .result_dtype = dtype_of(result)};
  const auto steps_along = [&](int dim) {
    const auto step = [dim](const View* view) {
      return view != nullptr && view->sizes()[dim] > 1 ? view->strides()[dim] : 0;
    };
    return Offsets<RowwiseProblem::kOperands>{step(&input), step(views.output), step(affine),
                                              step(result)};
  };
  const MemoryOrder order(input);
  for (const bool is_expanded : {false, true}) {
    for (const int dim : order) {
      if ((input.strides()[dim] == 0) != is_expanded || (is_invariant && views.row_dims[dim]))
        continue;
      (views.row_dims[dim] ? problem.elements : problem.rows)
          .add(input.sizes()[dim], steps_along(dim));
    }
  }
  for (int dim = input.rank() - 1; is_invariant && dim >= 0; --dim) {
    if (!views.row_dims[dim]) continue;
    auto steps = steps_along(dim);
    steps[RowwiseProblem::kResult] = 1;  // Nothing reads it, and it keeps the axes from merging.
    problem.elements.add(input.sizes()[dim], steps);
  }
  return problem;
}

}  // namespace gemcut
