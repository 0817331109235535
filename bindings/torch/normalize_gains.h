// Which softmaxes, norms and losses gain from our kernels. Stock keeps those that it does as
// quickly.
#pragma once

#include <ATen/Version.h>

#include "gemcut/detail/activation.h"
#include "gemcut/detail/machine.h"
#include "gemcut/detail/short_sums.h"
#include "hooks/fast.h"

namespace gemcut::torch_adapter::normalize_family {

/// Stock gives a row to one block of threads, which leaves most of a GPU idle.
inline bool has_few_long_rows(const at::Tensor& input, std::int64_t length) {
  return length >= 1 << 16 && input.numel() <= 32 * length;
}

/// Stock's CPU kernels are many times slower for such rows.
inline bool is_shorter_than_vector(const at::Tensor& input, std::int64_t length) {
  static const int bytes = at::get_cpu_capability() == "AVX512" ? 64 : detail::kSumVectorBytes;
  return length * input.element_size() < bytes;
}

inline bool last_softmax_gains_on_cpu(const at::Tensor& input, std::int64_t length,
                                      bool takes_log) {
  const std::int64_t count = input.numel();
  const bool has_halves = is_half(input.scalar_type());
  if (length < 32 && input.scalar_type() == at::kDouble) return count >= 1 << 15;
  if (is_shorter_than_vector(input, length)) return count >= 256;
  if (length < 32) return has_halves ? count >= 1 << 15 : !takes_log && count >= 1 << 17;
  // Stock gives a row to one thread, and is otherwise as quick while the cache holds the input.
  if (count == length) return count >= 1 << 17;
  if (count < 1 << 19) return false;
  if (takes_log) return length >= 128 || input.scalar_type() == at::kBFloat16;
  return length <= 4096 && (has_halves || length >= 256);
}

template <bool TakesLog>
bool softmax_gains(const at::Tensor& input, std::int64_t dim, bool /*widens*/) {
  if (takes_every_call()) return true;
  if (input.dim() == 0 || !has_dim(input, dim)) return false;
  const std::int64_t length = input.size(dim);
  const std::int64_t count = input.numel();
  const bool is_last = input.stride(dim) == 1;
  const bool has_halves = is_half(input.scalar_type());
  // The result is contiguous, so we would read and write in different orders.
  const bool crosses = !input.is_contiguous() && (!is_last || input.stride(-1) != 1);
  if (crosses && (input.is_cpu() ? !has_halves || is_last : !is_last && length < 64)) return false;
  if (input.is_cuda()) {
    // Stock copies such an input first, and then has contiguous rows.
    if (!is_last && dim == (dim < 0 ? -1 : input.dim() - 1))
      return has_few_long_rows(input, length);
    const bool streams = input.scalar_type() != at::kDouble;
    if (has_few_long_rows(input, length)) return true;
    // A few long rows side by side fill neither our packs nor our warps.
    if (!is_last) return length >= (streams ? 16 : 64) && (length < 4096 || input.stride(dim) >= 8);
    if (streams && length >= 30'000 && count <= 128 * length && input.is_contiguous() &&
        detail::has_clusters(device_for(input)))
      return true;
    return has_halves ? length >= 16 && count >= 1 << 23 : length >= 4096 && count >= 1 << 22;
  }
  if (!is_last)
    return has_halves ? length >= 1 << 14
                      : length >= 8 && count >= (length < 16 ? 1 << 17 : 1 << 14);
  return last_softmax_gains_on_cpu(input, length, TakesLog);
}

inline bool softmax_gradient_gains(const at::Tensor& gradient, const at::Tensor& /*output*/,
                                   std::int64_t dim, at::ScalarType /*input_dtype*/) {
  return gradient.dim() > 0 && (dim == -1 || dim == gradient.dim() - 1) &&
         gradient.size(-1) <= detail::kLongestGradientRow && gradient.scalar_type() == at::kFloat &&
         (takes_every_call() || (is_shorter_than_vector(gradient, gradient.size(-1)) &&
                                 gradient.numel() >= 32 * gradient.size(-1)));
}

inline bool gains_on_gpu(const at::Tensor& input, std::int64_t length) {
  if (length <= 128 || length >= 1 << 18 || has_few_long_rows(input, length)) return true;
  // Our streaming kernel needs rows of whole packs. Stock is as quick for a few of middling length.
  return length % 8 == 0 && input.scalar_type() != at::kDouble && input.numel() >= 1 << 21 &&
         (length <= 512 || length >= 8192 || input.numel() >= 1 << 23);
}

inline std::int64_t size_of_rows(at::SymIntArrayRef shape) {
  std::uint64_t size = 1;  // It wraps for bad sizes, which the plan then finds.
  for (const std::int64_t each : c10::asIntArrayRefUnchecked(shape)) size *= each;
  return static_cast<std::int64_t>(size);
}

inline bool layer_norm_gains(const at::Tensor& input, at::SymIntArrayRef shape,
                             const OptionalTensor& /*weight*/, const OptionalTensor& /*bias*/,
                             double /*epsilon*/) {
  if (takes_every_call()) return true;
  const std::int64_t length = size_of_rows(shape);
  if (input.is_cuda()) return gains_on_gpu(input, length);
  return input.element_size() <= 4 && length <= 128 && input.is_contiguous() &&
         input.numel() >= (length < 32 ? 256 : 1 << 19);
}

inline bool rms_norm_gains(const at::Tensor& input, at::SymIntArrayRef shape) {
  if (takes_every_call()) return true;
  const std::int64_t length = size_of_rows(shape);
  if (input.is_cpu()) return length >= 32 || (length > 1 && input.is_contiguous());
  return input.numel() <= 1 << 18 || gains_on_gpu(input, length);
}

inline bool group_norm_gains(const at::Tensor& input, const OptionalTensor& /*weight*/,
                             const OptionalTensor& /*bias*/, const c10::SymInt& batch,
                             const c10::SymInt& /*channels*/, const c10::SymInt& plane,
                             std::int64_t groups, double /*epsilon*/) {
  if (takes_every_call()) return true;
  if (input.is_cpu() || !input.is_contiguous()) return false;
  return !is_half(input.scalar_type()) || plane <= 4096 || plane.expect_int() % 8 == 0 ||
         (batch <= 256 && groups <= 256 && batch * groups <= 256);
}

inline bool instance_norm_gains(const at::Tensor& input) {
  return takes_every_call() || input.is_cuda() ||
         (input.dim() > 2 && input.numel() >= 64 * input.size(0) * input.size(1));
}

/// With few classes, finding each target's score in an image is most of the work.
inline bool cross_entropy_gains(const at::Tensor& logits) {
  if (takes_every_call() || logits.dim() == 2 || logits.size(1) >= 16) return true;
  // On a GPU, stock is slow for small images, since each takes a block of threads.
  return logits.is_cuda() && (logits.size(1) > 4 || logits.numel() < 1 << 20 ||
                              logits.numel() < 1024 * logits.size(0) * logits.size(1));
}

/// On a GPU, stock adds all the losses up in one warp.
inline bool nll_loss_gains(const at::Tensor& scores, const at::Tensor& targets,
                           const OptionalTensor& /*weights*/, std::int64_t reduction,
                           const c10::SymInt& /*ignored*/) {
  return takes_every_call() ||
         (scores.is_cuda() && scores.dim() == 2 && reduction != 0 && targets.numel() >= 1 << 16);
}

}  // namespace gemcut::torch_adapter::normalize_family
