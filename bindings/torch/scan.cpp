// cumsum and cumprod, in stock's order of operations.

#include "gemcut/scan.h"

#include <ATen/Parallel.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/cumprod_ops.h>
#include <ATen/ops/cumsum_ops.h>

#include <bit>

#include "hooks/hook.h"
#include "hooks/probe.h"
#include "hooks/runs.h"
#include "hooks/tensors.h"

namespace gemcut::torch_adapter::scan_family {
namespace {

using OptionalType = std::optional<at::ScalarType>;

bool is_stock_as_quick(const at::Tensor& input, std::int64_t dim, OptionalType dtype) {
  const std::int64_t length = input.size(dim);
  const std::int64_t rows = input.numel() / length;
  const bool is_wide = input.element_size() == 8 && !dtype;  // Then nothing needs converting.
  if (input.is_cuda()) {
    // Many short columns are only a copy's work, and a small call only a launch's.
    if (length <= 4 && input.stride(dim) >= kLeastForGpu) return is_wide;
    const std::int64_t longest = input.is_floating_point() ? 64 : 2048;
    return is_wide && length <= longest && input.numel() < kLeastForGpu;
  }
  // We would copy it first, which pays only where stock's own walk misses the cache.
  if (!input.is_contiguous()) return input.stride(dim) < 256 || length < 256;
  if (input.stride(dim) != 1) return false;
  // Each thread then has one chain of floats, whose latency is the limit.
  if (input.is_floating_point() && length >= 4096 && rows <= at::get_num_threads()) return true;
  // The processor overlaps stock's chains for short rows, and a few long ones leave us no trick.
  return is_wide && ((length >= 8 && length <= 256) || (rows == 1 && length <= 4096));
}

/// A single row of floats can't be scanned in parallel on the CPU, and on a GPU stock's order
/// varies between runs. On a GPU, stock also reads any single row once, where we read it twice.
bool gains(const at::Tensor& input, std::int64_t dim, OptionalType dtype) {
  if (input.numel() == 0 || input.dim() == 0 || !has_dim(input, dim)) return false;
  if (!takes_small_calls() && is_stock_as_quick(input, dim, dtype)) return false;
  if (input.numel() > input.size(dim)) return true;
  return !at::isFloatingType(dtype.value_or(input.scalar_type())) &&
         (input.is_cpu() || input.scalar_type() != dtype.value_or(at::kLong));
}

/// Stock's CUDA kernel shapes its blocks of threads like the input. Until 2.16, its formula wraps
/// around if the difference below is negative.
int tree_block_for(std::int64_t rows, std::int64_t length) {
  const auto log_of = [](std::int64_t count) {
    return static_cast<int>(std::bit_width(static_cast<std::uint64_t>(count - 1)));
  };
  const int twice = 9 + log_of(length) - log_of(rows);
  return 2 << (twice < 0 && kTorchVersion < 216 ? 9 : std::clamp(twice / 2, 4, 9));
}

std::vector<at::Tensor> try_scans(at::TensorOptions options, const at::Generator& generator) {
  std::vector<at::Tensor> results;
  for (const auto& [rows, length] : {std::pair(3, 2500), {70, 300}, {600, 130}, {40'000, 40}}) {
    const at::Tensor x = trial_numbers({rows, length}, options, generator);
    results.insert(results.end(), {x.cumsum(1), x.cumsum(0), x.div(64).add(1).cumprod(1)});
  }
  return results;
}

template <auto Scan>
Verdict plan(Job& job, const at::Tensor& given, std::int64_t dim, OptionalType wanted) {
  GEMCUT_REQUIRE(judge_common_dtype(given));
  const at::ScalarType dtype = wanted.value_or(
      given.is_floating_point() || job.is_in_place() ? given.scalar_type() : at::kLong);
  if (!dtype_for(dtype) || dtype == at::kBool || c10::isBarebonesUnsignedType(dtype))
    return Verdict::dtype;
  const bool is_float = at::isFloatingType(dtype);
  const at::Tensor input = given.scalar_type() == dtype || (!is_float && !given.is_floating_point())
                               ? given
                               : given.to(dtype);
  if (is_float) {
    static Probe probe;
    GEMCUT_REQUIRE(probe.judge_if_unseen(input, try_scans));
    if (input.is_cpu()) job.ties = Ties::nans;
    // Once the input is overwritten, stock could not redo the call.
    if (job.must_match_stock() && job.is_in_place()) return Verdict::strict;
  }
  const std::int64_t length = input.size(dim);
  const RunningOptions options{
      .tree_block = input.is_cuda() ? tree_block_for(input.numel() / length, length) : 0};
  return job.take(input.device(), {{input.sizes(), dtype}}, [&](const Context& context) {
    Scan(input_view(input), axis_of(input, dim), output_view(job.result()), options, context);
  });
}

}  // namespace

GEMCUT_BIND(scan, bindings) {
  bindings.where_it_gains<ops::cumsum, ops::cumsum_, ops::cumsum_out>(gains, plan<cumsum>);
  bindings.where_it_gains<ops::cumprod, ops::cumprod_, ops::cumprod_out>(gains, plan<cumprod>);
}

}  // namespace gemcut::torch_adapter::scan_family
