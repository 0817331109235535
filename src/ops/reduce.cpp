#include "gemcut/reduce.h"

#include "core/checks.h"
#include "core/variant.h"
#include "ops/reduce_rows.h"
#include "ops/repeats.h"

namespace gemcut {
namespace {

constexpr std::string_view kOp = "reduce";

Recipe recipe_for_norm(double order) {
  require(!std::isnan(order), kOp, "a norm's order must not be NaN");
  if (order == 2) return {Fold::squares, Finish::square_root};
  if (order == 1) return {Fold::magnitudes, Finish::quotient};
  if (order == 0) return {Fold::nonzeros, Finish::quotient};
  if (std::isinf(order))
    return {order > 0 ? Fold::greatest_magnitude : Fold::least_magnitude, Finish::quotient};
  return {.fold = Fold::powers, .finish = Finish::root, .exponent = order};
}

Recipe recipe_for(Statistic statistic, const ReduceOptions& options, double count) {
  const double freedom = std::max(count - options.correction, 0.0);
  switch (statistic) {
    case Statistic::sum:
      return {Fold::sum, Finish::quotient};
    case Statistic::mean:
      return {Fold::sum, Finish::quotient, count};
    case Statistic::product:
      return {Fold::product, Finish::quotient};
    case Statistic::variance:
      return {Fold::moments, Finish::variance, freedom};
    case Statistic::deviation:
      return {Fold::moments, Finish::deviation, freedom};
    case Statistic::norm:
      return recipe_for_norm(options.order);
    case Statistic::log_sum_exp:
      return {Fold::exponentials, Finish::log_sum_exp};
  }
  refuse(kOp, "there is no such statistic");
}

/// Where stock's sum happens to be exact, only a wider one is sure to be as good.
bool needs_wide_lanes(const RowwiseProblem& problem) {
  return problem.result_dtype == DType::float64 ||
         (problem.result_dtype == DType::float32 && problem.recipe.fold != Fold::exponentials);
}

}  // namespace

void reduce(Statistic statistic, const View& input, const View& output,
            const ReduceOptions& options, const Context& context) {
  require(input.element_count() > 0, kOp, "the input must not be empty");
  require(!options.means || statistic == Statistic::variance || statistic == Statistic::deviation,
          kOp, "only a variance or a deviation comes with means");
  RowwiseViews views{.input = input, .results = &output, .others = pointer_to(options.means)};
  double count = 1;
  for (int dim = 0; dim < std::min(input.rank(), output.rank()); ++dim) {
    views.row_dims[dim] = output.sizes()[dim] == 1;
    if (views.row_dims[dim]) count *= static_cast<double>(input.sizes()[dim]);
  }
  RowwiseProblem problem =
      rowwise_problem(kOp, views, recipe_for(statistic, options, count), options.is_invariant);
  const auto solve = [&](const View& first, const RowResults& own) {
    ReduceOptions own_options = options;
    if (own[1] != nullptr) own_options.means = *own[1];
    reduce(statistic, first, *own[0], own_options, context);
  };
  if (solve_repeated_rows(input, {views.results, views.others}, -1, context, solve)) return;
  if (needs_wide_lanes(problem)) problem.lanes = DType::float64;
  run_variant(problem, context);
}

}  // namespace gemcut
