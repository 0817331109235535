#include "gemcut/fused.h"

#include <vector>

#include "core/checks.h"
#include "core/variant.h"
#include "cpu/fused/kernels.h"
#include "cuda/fused/kernels.h"
#include "gemcut/layout.h"
#include "ops/devices.h"
#include "ops/fused_steps.h"
#include "ops/product_attention.h"

namespace gemcut {
namespace {

using Views = std::initializer_list<const View*>;

/// What keeps the rounding of a row's integers from overflowing their sums.
constexpr std::int64_t kMostByteDepth = 1 << 20;

struct BackEnd {
  AddAndNormKernel* add_and_norm;
  RotateKernel* rotate;
  GateKernel* activate_and_multiply;
  ProjectKernel* project;
  RouteKernel* route;
  MixKernel* mix_experts;
  bool (*can_fold)(const Norm&, const ProjectionProblem&) = nullptr;
};

BackEnd back_end_for(std::string_view op, const View& view) {
  require_device(op, view.device());
  if constexpr (kHasCuda) {
    if (view.device().kind == Device::Kind::cuda) {
      return {cuda::add_and_norm, cuda::rotate, cuda::activate_and_multiply,
              cuda::project,      cuda::route,  cuda::mix_experts,
              cuda::can_fold};
    }
  }
  return {cpu::add_and_norm, cpu::rotate, cpu::activate_and_multiply,
          cpu::project,      cpu::route,  cpu::mix_experts};
}

void require_floats(std::string_view op, Views views) {
  for (const View* const view : views) {
    if (view == nullptr) continue;
    require(is_float(view->dtype()) && view->dtype() != DType::float64, op,
            "the views must be float16, bfloat16 or float32");
    require(view->rank() > 0 && view->element_count() > 0, op, "no view may be empty or 0-dim");
  }
}

void require_sizes(std::string_view op, Views views, const Dims& sizes) {
  for (const View* const view : views)
    require(view == nullptr || view->sizes() == sizes, op, "the views' sizes don't fit each other");
}

/// For operators that read a row before they write it, so that an output may be one of `rows`.
void check_row_operands(std::string_view op, Views rows, Views others, Views outputs) {
  for (const Views& each : {rows, others, outputs}) require_floats(op, each);
  for (const Views& each : {rows, outputs}) require_sizes(op, each, (*rows.begin())->sizes());
  check_operands(op, others, outputs);
  for (const View* const output : outputs) {
    for (const View* const input : rows) {
      if (input == nullptr || output == nullptr) continue;
      const bool is_same = input->data() == output->data() && input->dtype() == output->dtype() &&
                           input->strides() == output->strides() &&
                           input->device() == output->device();
      if (!is_same) check_operands(op, {input}, {output});
    }
  }
}

void require_known(std::string_view op, Activation activation) {
  require(activation <= Activation::gelu_tanh, op, "there is no such activation");
}

/// `dtype` is that of all the call's matrices.
void check_weights(std::string_view op, const Weights& weights, const Dims& sizes, DType dtype,
                   const View& output) {
  const View* const bias = pointer_to(weights.bias);
  const View* const scales = pointer_to(weights.scales);
  require_floats(op, {bias, scales});
  require(weights.matrix.element_count() > 0, op, "no view may be empty or 0-dim");
  require(weights.matrix.dtype() == dtype, op,
          "the matrices must all have the input's dtype, or all be int8");
  require(dtype == DType::int8 ? scales != nullptr && scales->dtype() == DType::float32
                               : scales == nullptr,
          op, "int8 matrices, and no others, have scales, of float32");
  require(dtype != DType::int8 || sizes[sizes.rank() - 1] <= kMostByteDepth, op,
          "an int8 matrix may have up to 2^20 inputs");
  require_sizes(op, {&weights.matrix}, sizes);
  require_sizes(op, {bias, scales}, sizes.rank() == 2 ? Dims{sizes[0]} : Dims{sizes[0], sizes[1]});
  check_operands(op, {&weights.matrix, bias, scales}, {&output});
}

DType matrix_dtype(const View& input, const Weights& first) {
  return first.matrix.dtype() == DType::int8 ? DType::int8 : input.dtype();
}

}  // namespace

View tokens_of(const View& heads, std::int64_t first, std::int64_t count) {
  Dims sizes = heads.sizes();
  sizes[2] = count;
  return {Matrix::of(heads).from(first, 0).data, heads.dtype(), sizes, heads.strides(),
          heads.device()};
}

void check_norm(std::string_view op, const View& input, const Norm& norm, const View& output,
                const ResidualOptions& options) {
  const Views vectors{pointer_to(norm.weight), pointer_to(norm.bias)};
  check_row_operands(op, {&input, pointer_to(options.residual)}, vectors,
                     {&output, pointer_to(options.sum)});
  require_sizes(op, vectors, {input.sizes()[input.rank() - 1]});
}

void add_and_norm(const View& input, const Norm& norm, const View& output,
                  const ResidualOptions& options, const Context& context) {
  constexpr std::string_view kOp = "add_and_norm";
  check_norm(kOp, input, norm, output, options);
  back_end_for(kOp, input).add_and_norm(input, norm, output, options, context);
}

void check_rotation(std::string_view op, const View& input, const View& cosines, const View& sines,
                    RotaryPairs pairs, const View& output) {
  check_row_operands(op, {&input}, {&cosines, &sines}, {&output});
  require(pairs <= RotaryPairs::neighbours, op, "there are no such pairs");
  const int last = input.rank() - 1;
  Dims sizes = input.sizes();
  sizes[last] = cosines.sizes()[cosines.rank() - 1];
  require_sizes(op, {&cosines, &sines}, sizes);
  require(sizes[last] % 2 == 0 && sizes[last] <= input.sizes()[last], op,
          "a row of cosines must be of even length, and no longer than the input's");
}

void rotate(const View& input, const View& cosines, const View& sines, RotaryPairs pairs,
            const View& output, const Context& context) {
  constexpr std::string_view kOp = "rotate";
  check_rotation(kOp, input, cosines, sines, pairs, output);
  back_end_for(kOp, input).rotate(input, cosines, sines, pairs, output, context);
}

void activate_and_multiply(const View& gates, const View& values, Activation activation,
                           const View& output, const Context& context) {
  constexpr std::string_view kOp = "activate_and_multiply";
  check_row_operands(kOp, {&gates, &values}, {}, {&output});
  require_known(kOp, activation);
  back_end_for(kOp, gates).activate_and_multiply(gates, values, activation, output, context);
}

void project(const View& input, std::span<const Projection> projections,
             const ProjectOptions& options, const Context& context) {
  norm_and_project(input, nullptr, input, projections, options, context);
}

void norm_and_project(const View& input, const Norm* norm, const View& spare,
                      std::span<const Projection> projections, const ProjectOptions& options,
                      const Context& context) {
  constexpr std::string_view kOp = "project";
  require_floats(kOp, {&input});
  require(input.rank() == 2 && !projections.empty(), kOp,
          "it takes an input of two dimensions, and at least one projection");
  const std::int64_t rows = input.sizes()[0];
  const std::int64_t depth = input.sizes()[1];
  const DType dtype = matrix_dtype(input, projections[0].weights);
  std::vector<ProjectionPart> parts;
  parts.reserve(projections.size());
  for (const Projection& each : projections) {
    const View* const addend = pointer_to(each.addend);
    const std::int64_t columns = each.weights.matrix.sizes()[0];
    require_known(kOp, each.activation);
    require_floats(kOp, {&each.output, addend});
    require_sizes(kOp, {&each.output, addend}, {rows, columns});
    for (const Projection& other : projections) {
      check_operands(kOp, {&input, addend, &other != &each ? &each.output : nullptr},
                     {&other.output});
      check_weights(kOp, each.weights, {columns, depth}, dtype, other.output);
      if (each.values) check_weights(kOp, *each.values, {columns, depth}, dtype, other.output);
    }
    parts.push_back({0, rows, columns, LinearMap::of(each.weights), Matrix::of(each.output),
                     each.activation, each.values ? LinearMap::of(*each.values) : LinearMap(),
                     each.scale, addend != nullptr ? Matrix::of(*addend) : Matrix()});
  }
  const BackEnd back_end = back_end_for(kOp, input);
  ProjectionProblem problem{input.device(), Matrix::of(input),   rows, depth,
                            parts,          options.is_invariant};
  if (norm != nullptr) {
    check_norm(kOp, input, *norm, spare);
    if (back_end.can_fold != nullptr && back_end.can_fold(*norm, problem)) {
      problem.norm = norm;
    } else {
      back_end.add_and_norm(input, *norm, spare, {}, context);
      problem.input = Matrix::of(spare);
    }
  }
  back_end.project(problem, context);
}

void check_room(std::string_view op, const KeyValueCache& cache, DType dtype, const Dims& key_sizes,
                const Dims& value_sizes) {
  for (const auto& [fresh, held] :
       {std::pair(&key_sizes, &cache.keys), {&value_sizes, &cache.values}}) {
    const Dims& room = held->sizes();
    require(held->rank() == 4 && held->dtype() == dtype, op,
            "the views must have four dimensions and one dtype");
    require(*fresh == Dims{room[0], room[1], key_sizes[2], room[3]}, op,
            "the views' sizes don't fit each other");
    require(cache.length >= 0 && cache.length <= room[2] - key_sizes[2], op,
            "the cache has no room for the new tokens");
  }
}

void append_and_attend(const View& queries, const View& keys, const View& values,
                       const KeyValueCache& cache, const View& output,
                       const AttentionOptions& options, const Context& context) {
  constexpr std::string_view kOp = "append_and_attend";
  require_floats(kOp, {&queries, &keys, &values, &cache.keys, &cache.values, &output});
  const std::int64_t count = queries.sizes()[2];
  require(keys.sizes()[2] == count, kOp, "the views' sizes don't fit each other");
  require(values.dtype() == keys.dtype(), kOp, "the views must have one dtype");
  check_room(kOp, cache, keys.dtype(), keys.sizes(), values.sizes());
  check_operands(kOp, {&queries, &keys, &values, pointer_to(options.mask)},
                 {&cache.keys, &cache.values, &output, pointer_to(options.log_sums)});
  AttentionProblem problem =
      attention_problem(kOp, queries, tokens_of(cache.keys, 0, cache.length + count),
                        tokens_of(cache.values, 0, cache.length + count), output, options);
  problem.earlier_keys = cache.length;
  // What no kernel takes is refused before the cache is written.
  find_variant(variants_for(problem), problem);
  Context for_copies = context;
  for_copies.overrides = nullptr;  // A variant that is forced is attention's.
  copy(keys, tokens_of(cache.keys, cache.length, count), for_copies);
  copy(values, tokens_of(cache.values, cache.length, count), for_copies);
  run_variant(problem, context);
}

void route(const View& logits, const View& choices, const View& shares, const RouteOptions& options,
           const Context& context) {
  constexpr std::string_view kOp = "route";
  const View* const bias = pointer_to(options.bias);
  require_floats(kOp, {&logits, &shares, bias});
  require(logits.rank() == 2 && choices.dtype() == DType::int64, kOp,
          "the logits must have two dimensions, and the choices must be int64");
  require(options.scoring <= Scoring::sigmoid, kOp, "there is no such scoring");
  const std::int64_t experts = logits.sizes()[1];
  const std::int64_t count = shares.sizes()[1];
  require_sizes(kOp, {&choices, &shares}, {logits.sizes()[0], count});
  require_sizes(kOp, {bias}, {experts});
  require(options.kept_groups >= 1 && options.kept_groups <= options.groups &&
              experts % options.groups == 0,
          kOp, "the groups must divide the experts, and from one to all of them must be kept");
  const std::int64_t size = experts / options.groups;
  require(options.group_leaders >= 1 && options.group_leaders <= size &&
              count <= options.kept_groups * size,
          kOp, "there are too few experts to choose from");
  check_operands(kOp, {&logits, bias}, {&choices, &shares});
  back_end_for(kOp, logits).route(logits, choices, shares, options, context);
}

void mix_experts(const View& input, const Experts& experts, const View& choices, const View& shares,
                 const View& output, const ProjectOptions& options, const Context& context) {
  constexpr std::string_view kOp = "mix_experts";
  require_floats(kOp, {&input, &shares, &output});
  require_known(kOp, experts.activation);
  require(input.rank() == 2 && choices.dtype() == DType::int64, kOp,
          "the input must have two dimensions, and the choices must be int64");
  const std::int64_t tokens = input.sizes()[0];
  const std::int64_t count = experts.gate.matrix.sizes()[0];
  const std::int64_t inner = experts.gate.matrix.sizes()[1];
  const DType dtype = matrix_dtype(input, experts.gate);
  require_sizes(kOp, {&choices, &shares}, {tokens, shares.sizes()[1]});
  require_sizes(kOp, {&output}, {tokens, output.sizes()[1]});
  check_weights(kOp, experts.gate, {count, inner, input.sizes()[1]}, dtype, output);
  check_weights(kOp, experts.up, {count, inner, input.sizes()[1]}, dtype, output);
  check_weights(kOp, experts.down, {count, output.sizes()[1], inner}, dtype, output);
  check_operands(kOp, {&input, &choices, &shares}, {&output});
  back_end_for(kOp, input)
      .mix_experts(input, experts, choices, shares, output, options.is_invariant, context);
}

}  // namespace gemcut
