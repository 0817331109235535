// randperm and multinomial, from the very numbers that stock would draw.

#include <ATen/core/Tensor.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/multinomial_ops.h>
#include <ATen/ops/randperm_ops.h>
#include <ATen/ops/topk_cpu_dispatch.h>
#include <ATen/ops/topk_ops.h>

#include "hooks/generators.h"
#include "hooks/hook.h"
#include "hooks/probe.h"

namespace gemcut::torch_adapter::random_family {
namespace {

constexpr std::int64_t kMaxStockCategories = 1 << 24;
constexpr bool kWidensNoise = kTorchVersion >= 216;

/// The greatest n that stock takes. It doesn't check bfloat16, which only its CPU kernel has.
std::int64_t longest_for(at::ScalarType dtype) {
  switch (dtype) {
    case at::kChar:
      return 1 << 7;
    case at::kByte:
      return 1 << 8;
    case at::kShort:
      return 1 << 15;
    case at::kInt:
      return std::int64_t{1} << 31;
    case at::kHalf:
      return (1 << 11) + 1;
    case at::kFloat:
      return (1 << 24) + 1;
    case at::kDouble:
      return (std::int64_t{1} << 53) + 1;
    case at::kLong:
    case at::kBFloat16:
      return INT64_MAX;
    default:
      return 0;
  }
}

std::vector<at::Tensor> try_permutations(at::TensorOptions options,
                                         const at::Generator& generator) {
  std::vector<at::Tensor> results;
  for (const std::int64_t length : {100, 50'000}) {
    ops::randperm_generator_out::call(
        length, generator,
        results.emplace_back(new_contiguous(length, at::kLong, options.device())));
  }
  return results;
}

std::vector<at::Tensor> try_draws(at::TensorOptions options, const at::Generator& generator) {
  const at::Tensor weights = trial_numbers({300, 200}, options, generator).abs();
  return {weights.multinomial(1, false, generator), weights.multinomial(50, false, generator),
          weights.multinomial(5, true, generator)};
}

Verdict plan_randperm(Job& job, const c10::SymInt& n, const OptionalGenerator& generator,
                      const at::Tensor& result) {
  const at::ScalarType dtype = result.scalar_type();
  if (longest_for(dtype) == 0 || (result.is_cuda() && dtype == at::kBFloat16))
    return Verdict::dtype;
  const std::int64_t length = n.expect_int();
  if (length < 0 || length > longest_for(dtype)) return Verdict::arguments;
  GEMCUT_REQUIRE(judge_memory(result));
  GEMCUT_REQUIRE(judge_draw(result, generator));
  static Probe probe;
  GEMCUT_REQUIRE(probe.judge_if_unseen(result, try_permutations));
  return job.take(result.device(), {{.sizes = length, .dtype = dtype, .warns_of_resizing = false}},
                  [&](const Context& context) {
                    prefer_huge_pages(result);
                    with_state(generator, result.device(), [&](detail::TorchState state, Release) {
                      detail::randperm(output_view(result), state, context);
                    });
                  });
}

at::Tensor tensor_over(const View& matrix) {
  constexpr std::array kTypes{at::kLong, at::kHalf, at::kBFloat16, at::kFloat, at::kDouble};
  const at::ScalarType type = *std::ranges::find(kTypes, matrix.dtype(), dtype_for);
  const at::Device device =
      matrix.device().kind == Device::Kind::cuda
          ? at::Device(at::kCUDA, static_cast<at::DeviceIndex>(matrix.device().index))
          : at::Device(at::kCPU);
  const std::array sizes{matrix.sizes()[0], matrix.sizes()[1]};
  const std::array strides{matrix.strides()[0], matrix.strides()[1]};
  return at::for_blob(matrix.data(), sizes)
      .strides(at::IntArrayRef(strides))
      .options(at::device(device).dtype(type))
      .target_device(device)
      .make_tensor();
}

/// The dispatcher may lead to a kernel in Python, and whoever holds the GIL may be waiting for the
/// generator. On a GPU all numbers have been drawn by now, so the generator is free. On the CPU it
/// is still locked, so this calls ATen's own kernel directly.
void stocks_topk(const View& keys, const View& positions, Release release) {
  const at::Tensor input = tensor_over(keys);
  at::Tensor indices = tensor_over(positions);
  at::Tensor values = new_contiguous(indices.sizes(), input.scalar_type(), input.device());
  if (input.is_cpu()) {
    at::cpu::topk_outf(input, indices.size(1), 1, true, true, values, indices);
    return;
  }
  release();
  at::_ops::topk_values::call(input, indices.size(1), 1, true, true, values, indices);
}

void draw(const at::Tensor& weights, std::int64_t count, bool replacement,
          const OptionalGenerator& generator, const at::Tensor& result, const Context& context) {
  // A clone has the layout of stock's noise, where it makes any.
  const bool has_noise = !replacement || count == 1;
  const at::Tensor dense =
      !has_noise || weights.is_non_overlapping_and_dense() ? weights : weights.clone();
  try {
    with_state(generator, weights.device(), [&](detail::TorchState state, Release release) {
      const auto topk = [&](const View& keys, const View& positions) {
        stocks_topk(keys, positions, release);
      };
      detail::multinomial(input_view(dense), output_view(result), state,
                          {.replacement = replacement}, topk, context, kWidensNoise);
    });
  } catch (const Error& error) {
    // Bad weights go to stock, so that the error has its wording.
    if (error.kind() == Error::Kind::invalid_argument && weights.size(-1) <= kMaxStockCategories) {
      ops::multinomial::call(weights, count, replacement, generator);
    }
    throw;
  }
}

Verdict plan_multinomial(Job& job, const at::Tensor& weights, const c10::SymInt& count,
                         bool replacement, const OptionalGenerator& generator) {
  GEMCUT_REQUIRE(weights.is_floating_point() ? judge_tensor(weights) : Verdict::dtype);
  if (weights.dim() != 1 && weights.dim() != 2) return Verdict::arguments;
  const std::int64_t draws = count.expect_int();
  const std::int64_t categories = weights.size(-1);
  // On a GPU, stock's draws with replacement depend on the order in which it adds weights.
  const bool needs_stocks_sums =
      weights.is_cuda() && replacement && draws > 1 && categories <= kMaxStockCategories;
  // From 2.16 on, its GPU kernels make float32 noise by another formula.
  const bool needs_stocks_noise = kWidensNoise && weights.is_cuda() && weights.element_size() < 8 &&
                                  categories <= kMaxStockCategories;
  if (needs_stocks_noise || draws <= 0 || categories == 0 || (!replacement && draws > categories) ||
      needs_stocks_sums) {
    return Verdict::arguments;
  }
  GEMCUT_REQUIRE(judge_draw(weights, generator));
  static Probe probe;
  if (categories <= kMaxStockCategories) GEMCUT_REQUIRE(probe.judge_if_unseen(weights, try_draws));
  at::DimVector sizes(weights.sizes());
  sizes.back() = draws;
  return job.take(weights.device(),
                  {{.sizes = sizes, .dtype = at::kLong, .warns_of_resizing = false}},
                  [&](const Context& context) {
                    draw(weights, draws, replacement, generator, job.result(), context);
                  });
}

}  // namespace

GEMCUT_BIND(random, bindings) {
  bindings.on_devices<ops::randperm_generator_out>(plan_randperm);
  bindings.on_devices<ops::multinomial, ops::multinomial_out>(plan_multinomial);
}

}  // namespace gemcut::torch_adapter::random_family
