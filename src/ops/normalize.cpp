#include "gemcut/normalize.h"

#include "core/checks.h"
#include "core/scratch.h"
#include "ops/devices.h"
#include "ops/reduce_rows.h"
#include "ops/staging.h"
#include "problems/normalize.h"

namespace gemcut {
namespace {

constexpr std::string_view kLoss = "cross_entropy";

void check_loss(const View& scores, const View& targets, const View& output,
                const LossOptions& options) {
  require(is_float(scores.dtype()) && scores.rank() >= 2 && scores.element_count() > 0, kLoss,
          "the scores must be floating, with two dimensions or more, and not empty");
  require(targets.dtype() == DType::int64 && targets.rank() == scores.rank() - 1, kLoss,
          "the targets must be int64, with one dimension less than the scores");
  for (int dim = 0; dim < targets.rank(); ++dim) {
    require(targets.sizes()[dim] == scores.sizes()[dim > 0 ? dim + 1 : 0], kLoss,
            "the targets must have the scores' sizes, but for the classes");
  }
  const View* const weights = pointer_to(options.weights);
  const View* const total_weight = pointer_to(options.total_weight);
  for (const View* const each : {&output, weights, total_weight}) {
    require(each == nullptr || each->dtype() == scores.dtype(), kLoss,
            "weights and outputs must have the scores' dtype");
  }
  require(weights == nullptr || weights->sizes() == Dims{scores.sizes()[1]}, kLoss,
          "there must be one weight for each class");
  require(options.total == LossTotal::none ? output.sizes() == targets.sizes()
                                           : output.element_count() == 1,
          kLoss, "the output must have the targets' sizes, or one element for a total");
  require(total_weight == nullptr || total_weight->element_count() == 1, kLoss,
          "the total weight must have one element");
  check_operands(kLoss, {&scores, &targets, weights}, {&output, total_weight});
  require_device(kLoss, scores.device());
}

/// Rows that interleave in the input alone would have their results scattered. Beyond the caches,
/// that costs more than a copy of the input.
bool repays_transposing(const RowwiseProblem& problem, const View& output) {
  using enum RowwiseProblem::Operand;
  const auto& between = problem.rows.axes[0].step;
  const int least = problem.device.kind == Device::Kind::cpu ? 1 << 18 : 1 << 20;
  return between[kInput] == 1 && between[kOutput] > 1 &&
         problem.elements.axes[0].step[kInput] > 1 && output.element_count() >= least &&
         is_row_major(output);
}

void rewrite_rows(std::string_view op, const RowwiseViews& views, Recipe recipe, bool is_invariant,
                  const Context& context) {
  const RowwiseProblem problem = rowwise_problem(op, views, recipe, is_invariant);
  const View& input = views.input;
  if (input.element_count() == 0) return;
  if (!repays_transposing(problem, *views.output)) return run_variant(problem, context);
  const Staged staged(input, Staged::Use::input, context);
  const View copy = row_major_like(input, staged.data());
  run_variant(rowwise_problem(op,
                              {copy, views.row_dims, views.output, views.weight, views.bias,
                               views.results, views.others},
                              recipe, is_invariant),
              context);
}

}  // namespace

void softmax(const View& input, int dim, const View& output, const SoftmaxOptions& options,
             const Context& context) {
  constexpr std::string_view kOp = "softmax";
  require(!options.takes_log || !options.zeroes_masked_rows, kOp,
          "only a softmax with no log can zero its masked rows");
  RowwiseViews views{.input = input, .output = &output};
  views.row_dims.set(checked_axis(kOp, input, dim));
  const Finish plain = options.zeroes_masked_rows ? Finish::softmax_or_zeros : Finish::softmax;
  rewrite_rows(kOp, views, {Fold::exponentials, options.takes_log ? Finish::log_softmax : plain},
               options.is_invariant, context);
}

void standardize(const View& input, int first_dim, const View& output,
                 const StandardizeOptions& options, const Context& context) {
  constexpr std::string_view kOp = "standardize";
  require(output.dtype() == input.dtype(), kOp, "the output must have the input's dtype");
  RowwiseViews views{.input = input,
                     .output = &output,
                     .weight = pointer_to(options.weight),
                     .bias = pointer_to(options.bias),
                     .results = pointer_to(options.scales),
                     .others = pointer_to(options.means)};
  double count = 1;
  for (int dim = checked_axis(kOp, input, first_dim); dim < input.rank(); ++dim) {
    views.row_dims.set(dim);
    count *= static_cast<double>(input.sizes()[dim]);
  }
  require(count > 0, kOp, "the rows must not be empty");
  const Recipe recipe{.fold = options.centers ? Fold::moments : Fold::squares,
                      .finish = options.centers ? Finish::standard : Finish::root_mean_square,
                      .divisor = count,
                      .epsilon = options.epsilon};
  rewrite_rows(kOp, views, recipe, options.is_invariant, context);
}

void cross_entropy(const View& scores, const View& targets, const View& output,
                   const LossOptions& options, const Context& context) {
  check_loss(scores, targets, output, options);
  const DType row_dtype = std::max(scores.dtype(), DType::float32);
  const std::int64_t row_bytes =
      options.takes_logits ? targets.element_count() * size_of(row_dtype) : 0;
  std::byte* centers = nullptr;
  std::byte* log_sums = nullptr;
  DeviceAllocator allocator(scores.device(), context);
  const Scratch scratch(allocator, [&](Scratch::Cutter& cutter) {
    centers = cutter.take<std::byte>(row_bytes);
    log_sums = cutter.take<std::byte>(row_bytes);
  });
  Dims row_sizes = scores.sizes();
  row_sizes[1] = 1;
  const Dims row_strides = View::row_major_strides(row_sizes);
  if (options.takes_logits) {
    const View results(log_sums, row_dtype, row_sizes, row_strides, scores.device());
    const View others(centers, row_dtype, row_sizes, row_strides, scores.device());
    run_best_variant(
        rowwise_problem(
            kLoss, {.input = scores, .row_dims = 1 << 1, .results = &results, .others = &others},
            {Fold::exponentials, Finish::log_sum_and_center}, options.is_invariant),
        context);
  }
  LossProblem problem{
      .device = scores.device(),
      .dtype = scores.dtype(),
      .scores = scores.data(),
      .classes = scores.sizes()[1],
      .class_step = scores.strides()[1],
      .targets = static_cast<const std::int64_t*>(targets.data()),
      .ignored = options.ignored,
      .weights = options.weights ? options.weights->data() : nullptr,
      .weight_step = options.weights ? options.weights->strides()[0] : 0,
      .row_dtype = row_dtype,
      .centers = centers,
      .log_sums = log_sums,
      .total = options.total,
      .output = output.data(),
      .total_weight = options.total_weight ? options.total_weight->data() : nullptr};
  for (int dim = targets.rank() - 1; dim >= 0; --dim) {
    const int among_scores = dim > 0 ? dim + 1 : 0;
    problem.loop.add(
        targets.sizes()[dim],
        {scores.strides()[among_scores], targets.strides()[dim],
         options.total == LossTotal::none ? output.strides()[dim] : 0, row_strides[among_scores]});
  }
  run_variant(problem, context);
}

}  // namespace gemcut
