#include "gemcut/product.h"

#include "core/checks.h"
#include "ops/devices.h"
#include "ops/product_attention.h"

namespace gemcut {
namespace {

constexpr std::int64_t kMostSpan = 1 << 16;

void require_floats(std::string_view op, std::initializer_list<const View*> views) {
  const DType dtype = (*views.begin())->dtype();
  require(is_float(dtype) && dtype != DType::float64, op,
          "the views must be float16, bfloat16 or float32");
  for (const View* const view : views) {
    if (view == nullptr) continue;
    require(view->dtype() == dtype, op, "the views must have one dtype");
    require(view->element_count() > 0, op, "no view may be empty");
  }
}

/// `second` has a column for each of the output's, or with `is_turned` a row.
ProductProblem problem_for(std::string_view op, Pairing pairing, const View& first,
                           const View& second, bool is_turned, const View& output,
                           const ProductOptions& options) {
  const int last = output.rank() - 1;
  require(last >= 1 && first.rank() == last + 1 && second.rank() == last + 1, op,
          "the views must have one rank, of two or more");
  const std::int64_t depth = first.sizes()[last];
  Dims first_sizes = output.sizes();
  first_sizes[last] = depth;
  Dims second_sizes = output.sizes();
  second_sizes[last - 1] = depth;
  if (is_turned) std::swap(second_sizes[last - 1], second_sizes[last]);
  const View* const addend = pointer_to(options.addend);
  require(first.sizes() == first_sizes && second.sizes() == second_sizes &&
              (addend == nullptr || addend->sizes() == output.sizes()),
          op, "the views' sizes don't fit each other");
  check_operands(op, {&first, &second, addend}, {&output});
  require_device(op, output.device());
  ProductProblem problem{.device = output.device(),
                         .pairing = pairing,
                         .is_invariant = options.is_invariant,
                         .rows = output.sizes()[last - 1],
                         .columns = output.sizes()[last],
                         .depth = depth,
                         .first = Matrix::of(first),
                         .second = is_turned ? Matrix::of(second).transposed() : Matrix::of(second),
                         .output = Matrix::of(output),
                         .addend = addend != nullptr ? Matrix::of(*addend) : Matrix(),
                         .scale = options.scale,
                         .addend_scale = options.addend_scale};
  for (int dim = last - 2; dim >= 0; --dim) {
    problem.batch.add(output.sizes()[dim],
                      {first.strides()[dim], second.strides()[dim], output.strides()[dim],
                       addend != nullptr ? addend->strides()[dim] : 0});
  }
  return problem;
}

}  // namespace

void matmul(const View& first, const View& second, const View& output,
            const ProductOptions& options, const Context& context) {
  constexpr std::string_view kOp = "matmul";
  if (first.dtype() == DType::int8) {
    require(second.dtype() == DType::int8 && output.dtype() == DType::int32 && !options.addend &&
                options.scale == 1,
            kOp, "int8 goes with int8 into int32, with no addend or scale");
    require(first.element_count() > 0 && second.element_count() > 0, kOp, "no view may be empty");
  } else {
    require_floats(kOp, {&first, &second, &output, pointer_to(options.addend)});
  }
  run_variant(problem_for(kOp, Pairing::product, first, second, false, output, options), context);
}

void distances(const View& first, const View& second, Metric metric, const View& output,
               const Context& context) {
  constexpr std::string_view kOp = "distances";
  require(metric <= Metric::chebyshev, kOp, "there is no such metric");
  require_floats(kOp, {&first, &second, &output});
  const auto pairing = static_cast<Pairing>(static_cast<int>(metric) + 1);
  run_variant(problem_for(kOp, pairing, first, second, true, output, {}), context);
}

AttentionProblem attention_problem(std::string_view op, const View& queries, const View& keys,
                                   const View& values, const View& output,
                                   const AttentionOptions& options) {
  require_floats(op, {&queries, &keys, &values, &output});
  require(queries.rank() == 4 && values.rank() == 4, op, "the views must have four dimensions");
  const std::int64_t batches = queries.sizes()[0];
  const std::int64_t heads = queries.sizes()[1];
  const std::int64_t count = queries.sizes()[2];
  const std::int64_t key_size = queries.sizes()[3];
  const std::int64_t groups = values.sizes()[1];
  const std::int64_t key_count = values.sizes()[2];
  const std::int64_t value_size = values.sizes()[3];
  require(values.sizes()[0] == batches && heads % groups == 0 &&
              keys.sizes() == Dims{batches, groups, key_count, key_size} &&
              output.sizes() == Dims{batches, heads, count, value_size},
          op, "the views' sizes don't fit each other");
  const View* const mask = pointer_to(options.mask);
  const View* const log_sums = pointer_to(options.log_sums);
  require(mask == nullptr || (mask->sizes() == Dims{batches, heads, count, key_count} &&
                              is_mask_for(mask->dtype(), queries.dtype())),
          op, "the mask must have the scores' sizes, and be boolean, float32 or like the queries");
  require(log_sums == nullptr || (log_sums->dtype() == DType::float32 &&
                                  log_sums->sizes() == Dims{batches, heads, count}),
          op, "the log sums must be float32, one for each query");
  check_operands(op, {&queries, &keys, &values, mask}, {&output, log_sums});
  require_device(op, output.device());
  require(options.cap >= 0 && std::isfinite(options.cap), op,
          "the cap must be finite, from zero up");
  AttentionProblem problem{
      .device = output.device(),
      .is_invariant = options.is_invariant,
      .is_causal = options.is_causal,
      .scale = options.scale.value_or(static_cast<float>(1 / std::sqrt(key_size))),
      .batches = batches,
      .groups = groups,
      .group_size = heads / groups,
      .query_count = count,
      .key_count = key_count,
      .key_size = key_size,
      .value_size = value_size,
      .queries = Heads::of(queries),
      .keys = Heads::of(keys),
      .values = Heads::of(values),
      .output = Heads::of(output),
      .mask = mask != nullptr ? Heads::of(*mask) : Heads(),
      .log_sums = log_sums != nullptr ? Heads::of(*log_sums) : Heads(),
      .cap = options.cap};
  problem.log_sums.row_step = problem.log_sums.column_step;
  return problem;
}

void attend(const View& queries, const View& keys, const View& values, const View& output,
            const AttentionOptions& options, const Context& context) {
  run_variant(attention_problem("attend", queries, keys, values, output, options), context);
}

void convolve_channels(const View& input, const View& filters, const View& output,
                       const ConvolutionOptions& options, const Context& context) {
  constexpr std::string_view kOp = "convolve_channels";
  const View* const bias = pointer_to(options.bias);
  require_floats(kOp, {&input, &filters, &output, bias});
  const std::int64_t channels = input.sizes()[1];
  require(input.rank() == 3 && filters.rank() == 2 && filters.sizes()[0] == channels &&
              output.sizes() == Dims{input.sizes()[0], channels, output.sizes()[2]} &&
              (bias == nullptr || bias->sizes() == Dims{channels}),
          kOp, "the views' sizes don't fit each other");
  const std::int64_t taps = filters.sizes()[1];
  require(options.stride >= 1 && options.dilation >= 1 && options.padding >= 0 &&
              std::max({options.stride, options.dilation, options.padding, taps}) <= kMostSpan &&
              (taps - 1) * options.dilation < kMostSpan,
          kOp, "the stride, dilation, padding and a filter's span must be positive, up to 65,536");
  check_operands(kOp, {&input, &filters, bias}, {&output});
  require_device(kOp, output.device());
  run_variant(
      ConvolutionProblem{.device = output.device(),
                         .batches = input.sizes()[0],
                         .channels = channels,
                         .input_length = input.sizes()[2],
                         .length = output.sizes()[2],
                         .taps = taps,
                         .stride = options.stride,
                         .padding = options.padding,
                         .dilation = options.dilation,
                         .input = Matrix::of(input),
                         .input_batch_step = input.strides()[0],
                         .output = Matrix::of(output),
                         .output_batch_step = output.strides()[0],
                         .filters = Matrix::of(filters),
                         .bias = bias != nullptr ? Matrix{static_cast<std::byte*>(bias->data()),
                                                          bias->dtype(), bias->strides()[0], 0}
                                                 : Matrix()},
      context);
}

}  // namespace gemcut
