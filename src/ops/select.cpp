#include "gemcut/select.h"

#include <algorithm>

#include "core/checks.h"
#include "core/variant.h"
#include "gemcut/detail/layout.h"
#include "gemcut/detail/quantile.h"
#include "gemcut/detail/ties.h"
#include "ops/comparable.h"
#include "ops/devices.h"
#include "ops/repeats.h"
#include "problems/select.h"

namespace gemcut {
namespace {

struct Call {
  std::string_view op;
  const View& input;
  std::optional<int> dim;
  Question question;
  bool descending = false;
  const View* q = nullptr;
  const View* values = nullptr;
  const View* indices = nullptr;
  const View* upper_indices = nullptr;
};

std::int64_t length_along(std::string_view op, const View& input, int dim) {
  const int axis = checked_axis(op, input, dim);
  return input.rank() == 0 ? 1 : input.sizes()[axis];
}

/// All elements as one row, in the order of memory.
View flattened(std::string_view op, const View& view) {
  const std::optional<std::int64_t> step = detail::even_spacing(view);
  require(step.has_value(), op, "with no dim, the elements must be evenly spaced in memory");
  return {static_cast<const void*>(view.data()),
          view.dtype(),
          {view.element_count()},
          {*step},
          view.device()};
}

void check_output(const Call& call, const View& input, int axis, const View* output, DType dtype) {
  if (output == nullptr) return;
  require(output->dtype() == dtype, call.op,
          "values must have the input's dtype, and indices int64");
  Dims sizes = input.rank() == 0 ? Dims{1} : input.sizes();
  sizes[axis] = call.question.answers;
  require(output->sizes() == sizes || (output->rank() == 0 && sizes == Dims{1}), call.op,
          "an output must have the input's sizes, with one element for each answer along dim");
}

/// A call's input with a dimension for its rows.
struct Checked {
  View input;
  int axis;
};

/// Returns nothing if the call has no work to do.
std::optional<Checked> checked(const Call& call) {
  const View input = call.dim ? call.input : flattened(call.op, call.input);
  const int axis = checked_axis(call.op, input, call.dim.value_or(0));
  check_output(call, input, axis, call.values, input.dtype());
  check_output(call, input, axis, call.indices, DType::int64);
  check_output(call, input, axis, call.upper_indices, DType::int64);
  check_operands(call.op, {&input, call.q}, {call.values, call.indices, call.upper_indices});
  require_device(call.op, input.device());
  if (call.question.answers == 0) return {};
  require(length_along(call.op, input, axis) > 0, call.op, "there are no elements to choose from");
  if (input.element_count() == 0) return {};
  return Checked{input, axis};
}

/// Hands `solve` the call's problem.
void pose(const Call& call, const View& input, int axis, const Context& context,
          const auto& solve) {
  const MemoryOrder order(input);
  const auto rows = [&](const View* view) {
    return view != nullptr ? Rows::along(*view, axis, order) : Rows{};
  };
  const Comparable comparable(input, context);
  SelectProblem problem{.device = input.device(),
                        .codec = KeyCodec::of(input.dtype(), call.descending),
                        .question = call.question,
                        .keys = rows(&comparable.view()),
                        .values = rows(call.values),
                        .indices = rows(call.indices),
                        .upper_indices = rows(call.upper_indices)};
  problem.question.dtype = input.dtype();
  solve(problem);
}

void select(const Call& call, const Context& context) {
  const auto solve = [&](const View& first, const RowResults& own) {
    select(
        {call.op, first, call.dim, call.question, call.descending, call.q, own[0], own[1], own[2]},
        context);
  };
  const std::optional<Checked> own = checked(call);
  if (!own || solve_repeated_rows(own->input, {call.values, call.indices, call.upper_indices},
                                  own->axis, context, solve))
    return;
  pose(call, own->input, own->axis, context,
       [&](const SelectProblem& problem) { run_variant(problem, context); });
}

Call topk_call(const View& input, std::int64_t k, const View& values, const View& indices,
               const TopkOptions& options) {
  require(0 <= k && k <= length_along("topk", input, options.dim), "topk", "k is out of range");
  return {.op = "topk",
          .input = input,
          .dim = options.dim,
          .question = {.kind = Question::Kind::leading, .answers = k},
          .descending = options.largest,
          .values = &values,
          .indices = &indices};
}

Call kthvalue_call(const View& input, std::int64_t k, const View& values, const View& indices,
                   const KthValueOptions& options) {
  require(1 <= k && k <= length_along("kthvalue", input, options.dim), "kthvalue",
          "k is out of range");
  return {.op = "kthvalue",
          .input = input,
          .dim = options.dim,
          .question = {.kind = Question::Kind::fixed, .fixed_rank = k - 1},
          .values = &values,
          .indices = &indices};
}

std::optional<std::int64_t> mark_ties(const Call& call, bool any_nan_ties, const View& flags,
                                      const Context& context) {
  const std::span all(static_cast<std::uint8_t*>(flags.data()), flags.element_count());
  std::ranges::fill(all, 0);
  std::optional<std::int64_t> count;
  const std::optional<Checked> own = checked(call);
  if (!own) return count;
  pose(call, own->input, own->axis, context, [&](SelectProblem problem) {
    const TieMarks ties{.flags = Rows::along(flags, call.dim.value_or(0), MemoryOrder(call.input)),
                        .any_nan_ties = any_nan_ties};
    problem.ties = &ties;
    if (cpu::select_marking_ties(problem, context)) count = std::ranges::count(all, 1);
  });
  return count;
}

void median_into(const View& input, const View& values, const View* indices,
                 const MedianOptions& options, const Context& context) {
  select({.op = "median",
          .input = input,
          .dim = options.dim,
          .question = {.kind = Question::Kind::median, .skips_nan = options.skip_nan},
          .values = &values,
          .indices = indices},
         context);
}

void check_fraction(double q) { require(0 <= q && q <= 1, "quantile", "q must be in [0, 1]"); }

}  // namespace

void topk(const View& input, std::int64_t k, const View& values, const View& indices,
          const TopkOptions& options, const Context& context) {
  select(topk_call(input, k, values, indices, options), context);
}

void kthvalue(const View& input, std::int64_t k, const View& values, const View& indices,
              const KthValueOptions& options, const Context& context) {
  select(kthvalue_call(input, k, values, indices, options), context);
}

std::optional<std::int64_t> detail::topk_marking_ties(const View& input, std::int64_t k,
                                                      const View& values, const View& indices,
                                                      const TopkOptions& options, bool any_nan_ties,
                                                      const View& flags, const Context& context) {
  return mark_ties(topk_call(input, k, values, indices, options), any_nan_ties, flags, context);
}

std::optional<std::int64_t> detail::kthvalue_marking_ties(const View& input, std::int64_t k,
                                                          const View& values, const View& indices,
                                                          int axis, const View& flags,
                                                          const Context& context) {
  return mark_ties(kthvalue_call(input, k, values, indices, {.dim = axis}), false, flags, context);
}

void detail::select_ranks(const View& input, int axis, std::int64_t first_rank, const View& values,
                          const View& indices, const Context& context) {
  select({.op = "kthvalue",
          .input = input,
          .dim = axis,
          .question = {.kind = Question::Kind::fixed,
                       .answers = values.sizes()[axis],
                       .fixed_rank = first_rank},
          .values = &values,
          .indices = &indices},
         context);
}

void median(const View& input, const View& values, const MedianOptions& options,
            const Context& context) {
  median_into(input, values, nullptr, options, context);
}

void median(const View& input, const View& values, const View& indices,
            const MedianOptions& options, const Context& context) {
  require(options.dim.has_value(), "median", "indices need a dim");
  median_into(input, values, &indices, options, context);
}

void quantile(const View& input, double q, const View& values, const QuantileOptions& options,
              const Context& context) {
  detail::quantile(input, {.single_q = q, .values = &values}, options, context);
}

void quantile(const View& input, const View& q, const View& values, const QuantileOptions& options,
              const Context& context) {
  detail::quantile(input, {.q = &q, .values = &values}, options, context);
}

void detail::quantile(const View& input, const QuantileCall& call, const QuantileOptions& options,
                      const Context& context) {
  require(is_float(input.dtype()), "quantile", "the input must be floating-point");
  require(options.interpolation <= Interpolation::midpoint, "quantile", "unknown interpolation");
  Question question{.kind = Question::Kind::quantile,
                    .skips_nan = options.skip_nan,
                    .interpolation = options.interpolation,
                    .single_q = call.single_q,
                    .ranks_in_float32 = call.ranks_in_float32,
                    .fuses_multiply_add = call.fuses_multiply_add,
                    .takes_mean = call.takes_mean};
  check_fraction(call.single_q);
  if (const View* const q = call.q) {
    require(is_float(q->dtype()) && q->rank() <= 1, "quantile",
            "q must be 0- or 1-dim floating-point");
    question.answers = q->element_count();
    question.q = q->data();
    question.q_step = q->rank() == 0 ? 0 : q->strides()[0];
    question.q_dtype = q->dtype();
    for (std::int64_t i = 0; q->device().kind == Device::Kind::cpu && i < question.answers; ++i) {
      check_fraction(double_at(question.q, question.q_dtype, i * question.q_step));
    }
  }
  select({.op = "quantile",
          .input = input,
          .dim = options.dim,
          .question = question,
          .q = call.q,
          .values = call.values,
          .indices = call.lower_indices,
          .upper_indices = call.upper_indices},
         context);
}

}  // namespace gemcut
