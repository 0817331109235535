// Tensors as views, and the reasons that any operator has for leaving one to stock.
#pragma once

#include <ATen/core/Tensor.h>

#include <bitset>
#include <optional>

#include "gemcut/view.h"
#include "operator.h"

namespace gemcut::torch_adapter {

std::optional<DType> dtype_for(at::ScalarType type);
/// The unsigned integer that moves an element, or half of one of 16 bytes.
DType bits_for(const at::Tensor& tensor);

inline bool is_half(at::ScalarType dtype) { return dtype == at::kHalf || dtype == at::kBFloat16; }

inline Device device_for(const at::Tensor& tensor) {
  return tensor.is_cuda() ? Device::cuda(tensor.device().index()) : Device::cpu();
}

Dims dims_for(at::IntArrayRef values);

/// A dtype that we lack is seen as integers of its width, or as two of them in a new first
/// dimension.
View input_view(const at::Tensor& tensor);
View output_view(const at::Tensor& tensor);

using DimSet = std::bitset<kMaxRank>;

/// A result as the core wants it: with `rank` dimensions, of which those that it drops have size 1.
View output_view(const at::Tensor& result, std::int64_t rank, DimSet dropped);

/// Whether a composite operator may read the tensor's memory, which then holds just its values: it
/// is dense, on the CPU or CUDA, with no names or lazy negation, and no subclass or mode is
/// watching.
bool is_plain(const at::Tensor& tensor);
bool needs_gradient(const at::Tensor& tensor);
bool is_being_captured(const at::Tensor& tensor);

/// Whether the tensor can be a view, whatever its dtype.
Verdict judge_memory(const at::Tensor& tensor);
/// For operators that only move elements, which may then be complex or float8 too.
Verdict judge_movable(const at::Tensor& tensor);

inline Verdict judge_tensor(const at::Tensor& tensor) {
  return dtype_for(tensor.scalar_type()) ? judge_memory(tensor) : Verdict::dtype;
}

/// Stock refuses the wide unsigned types in most operators, and so must we.
inline Verdict judge_common_dtype(const at::Tensor& tensor) {
  return c10::isBarebonesUnsignedType(tensor.scalar_type()) ? Verdict::dtype : judge_tensor(tensor);
}

/// Leaves a plan unless the verdict is `ours`.
#define GEMCUT_REQUIRE(verdict) \
  if (const Verdict own = (verdict); own != Verdict::ours) return own

/// For results without indices: equal integers can't be told apart, but zeros and NaNs can.
inline Ties ties_among_values(const at::Tensor& input) {
  return input.is_floating_point() ? Ties::bits : Ties::fixed;
}

inline bool has_dim(const at::Tensor& tensor, std::int64_t dim) {
  const std::int64_t rank = std::max<std::int64_t>(tensor.dim(), 1);
  return -rank <= dim && dim < rank;
}

/// For a `dim` that the tensor has.
inline int axis_of(const at::Tensor& tensor, std::int64_t dim) {
  return static_cast<int>(dim < 0 ? dim + std::max<std::int64_t>(tensor.dim(), 1) : dim);
}

inline std::int64_t length_along(const at::Tensor& input, std::int64_t dim) {
  return input.dim() == 0 ? 1 : input.size(dim);
}

/// These go straight to the device's kernel, so that no active mode or transform wraps the result.
at::Tensor new_tensor(at::IntArrayRef sizes, at::IntArrayRef strides, at::ScalarType dtype,
                      at::Device device);
at::Tensor new_contiguous(at::IntArrayRef sizes, at::ScalarType dtype, at::Device device);

/// Only the GPU's allocator has a type of error for it.
inline bool is_out_of_memory(const c10::Error& error) {
  return dynamic_cast<const c10::OutOfMemoryError*>(&error) != nullptr ||
         error.msg().find("DefaultCPUAllocator") != std::string::npos;
}

/// For a result whose pages may not have been touched yet.
void prefer_huge_pages(const at::Tensor& result);

}  // namespace gemcut::torch_adapter
