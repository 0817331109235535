// What the plans of the fast tier share.
#pragma once

#include <optional>

#include "hook.h"
#include "tensors.h"

namespace gemcut::torch_adapter {

using OptionalTensor = std::optional<at::Tensor>;

inline bool is_given(const OptionalTensor& tensor) { return tensor && tensor->defined(); }

inline bool is_invariant() { return settings.is_invariant.load(std::memory_order_relaxed); }

/// Whether we run calls even where stock is quicker.
inline bool takes_every_call() { return is_invariant() || takes_small_calls(); }

inline bool is_real(at::ScalarType dtype) {
  return is_half(dtype) || dtype == at::kFloat || dtype == at::kDouble;
}

/// Empty tensors are left to stock, since their results need no arithmetic.
inline Verdict judge_real(const at::Tensor& tensor) {
  GEMCUT_REQUIRE(is_real(tensor.scalar_type()) ? judge_memory(tensor) : Verdict::dtype);
  return tensor.numel() > 0 ? Verdict::ours : Verdict::arguments;
}

/// Checks a further operand, which stock requires to have the first one's device and dtype.
inline Verdict judge_like(const at::Tensor& first, const at::Tensor& other) {
  if (other.device() != first.device()) return Verdict::arguments;
  return other.scalar_type() == first.scalar_type() ? judge_real(other) : Verdict::dtype;
}

/// Whether a composite may take its short cut.
inline bool is_bare(const at::Tensor& tensor) {
  return is_plain(tensor) && !needs_gradient(tensor);
}
inline bool is_bare(const OptionalTensor& tensor) { return !is_given(tensor) || is_bare(*tensor); }

/// The tensor's memory, with other sizes and strides.
inline View viewed_as(const at::Tensor& tensor, const Dims& sizes, const Dims& strides) {
  return {const_cast<void*>(tensor.const_data_ptr()), *dtype_for(tensor.scalar_type()), sizes,
          strides, device_for(tensor)};
}

/// A contiguous tensor's memory, with other sizes.
inline View viewed_as(const at::Tensor& tensor, const Dims& sizes) {
  return viewed_as(tensor, sizes, View::row_major_strides(sizes));
}

/// Absent if the tensor can't be broadcast to those sizes.
inline std::optional<View> broadcast_to(const at::Tensor& tensor, at::IntArrayRef sizes) {
  const auto skipped = static_cast<int>(std::ssize(sizes) - tensor.dim());
  if (skipped < 0 || sizes.size() > kMaxRank) return {};
  Dims strides = dims_for(sizes);
  for (int dim = 0; dim < strides.rank(); ++dim) {
    const std::int64_t own = dim < skipped ? 1 : tensor.sizes()[dim - skipped];
    if (own != 1 && own != sizes[dim]) return {};
    strides[dim] = own == 1 ? 0 : tensor.strides()[dim - skipped];
  }
  return viewed_as(tensor, dims_for(sizes), strides);
}

inline Verdict take_rounded(Job& job, at::Device device, std::initializer_list<Form> forms,
                            Job::Work work) {
  job.ties = Ties::rounding;
  return job.take(device, forms, work);
}

}  // namespace gemcut::torch_adapter
