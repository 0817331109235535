#include "tensors.h"

#include <ATen/EmptyTensor.h>
#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/empty_strided_ops.h>
#include <c10/util/strides.h>

#include <bit>

#include "gemcut/detail/layout.h"
#include "gemcut/detail/machine.h"
#include "gemcut/detail/streams.h"
#include "loans.h"

namespace gemcut::torch_adapter {
namespace {

template <class Pointer>
View view_at(Pointer data, const at::Tensor& tensor) {
  const std::optional<DType> dtype = dtype_for(tensor.scalar_type());
  if (tensor.element_size() <= 8) {
    return {data, dtype ? *dtype : bits_for(tensor), dims_for(tensor.sizes()),
            dims_for(tensor.strides()), device_for(tensor)};
  }
  at::DimVector sizes{2};
  at::DimVector strides{1};
  sizes.append(tensor.sizes().begin(), tensor.sizes().end());
  for (const std::int64_t stride : tensor.strides()) strides.push_back(2 * stride);
  return {data, bits_for(tensor), dims_for(sizes), dims_for(strides), device_for(tensor)};
}

template <class Tensor>
bool has_names(const Tensor& tensor) {
  if constexpr (requires { tensor.has_names(); }) {  // Gone from PyTorch 2.13.
    return tensor.has_names();
  } else {
    return false;
  }
}

/// Copying a zeroed `Dims` takes a third as long as the code that the compiler makes for clearing
/// one.
const auto kZerosByRank = [] {
  std::array<Dims, kMaxRank + 1> zeros;
  for (int rank = 0; rank <= kMaxRank; ++rank) zeros.at(rank) = detail::zeros(rank);
  return zeros;
}();

}  // namespace

Dims dims_for(at::IntArrayRef values) {
  Dims dims = kZerosByRank.at(values.size());
  for (int dim = 0; const std::int64_t value : values) dims[dim++] = value;
  return dims;
}

std::optional<DType> dtype_for(at::ScalarType type) {
  switch (type) {
    case at::kBool:
      return DType::boolean;
    case at::kChar:
      return DType::int8;
    case at::kByte:
      return DType::uint8;
    case at::kShort:
      return DType::int16;
    case at::kUInt16:
      return DType::uint16;
    case at::kInt:
      return DType::int32;
    case at::kUInt32:
      return DType::uint32;
    case at::kLong:
      return DType::int64;
    case at::kUInt64:
      return DType::uint64;
    case at::kHalf:
      return DType::float16;
    case at::kBFloat16:
      return DType::bfloat16;
    case at::kFloat:
      return DType::float32;
    case at::kDouble:
      return DType::float64;
    default:
      return std::nullopt;
  }
}

DType bits_for(const at::Tensor& tensor) {
  constexpr std::array kByWidth{DType::uint8, DType::uint16, DType::uint32, DType::uint64,
                                DType::uint64};
  return kByWidth.at(std::countr_zero(static_cast<unsigned>(tensor.element_size())));
}

// Asking for a mutable pointer would copy a lazily cloned tensor.
View input_view(const at::Tensor& tensor) { return view_at(tensor.const_data_ptr(), tensor); }
View output_view(const at::Tensor& tensor) { return view_at(tensor.mutable_data_ptr(), tensor); }

View output_view(const at::Tensor& result, std::int64_t rank, DimSet dropped) {
  if (result.dim() == rank) return output_view(result);
  std::array<std::int64_t, kMaxRank> sizes;
  std::array<std::int64_t, kMaxRank> strides;
  for (std::int64_t dim = 0, own = 0; dim < rank; own += dropped[dim++] ? 0 : 1) {
    sizes[dim] = dropped[dim] ? 1 : result.sizes()[own];
    strides[dim] = dropped[dim] ? 1 : result.strides()[own];
  }
  return {result.mutable_data_ptr(), dtype_for(result.scalar_type()).value(),
          Dims(std::span(sizes).first(rank)), Dims(std::span(strides).first(rank)),
          device_for(result)};
}

bool is_plain(const at::Tensor& tensor) {
  const c10::DispatchKey key =
      (tensor.key_set() - c10::autograd_dispatch_keyset_with_ADInplaceOrView -
       c10::autocast_dispatch_keyset)
          .highestPriorityTypeId();
  return (key == c10::DispatchKey::CPU || key == c10::DispatchKey::CUDA) &&
         !at::isTensorSubclassLike(tensor);
}

bool needs_gradient(const at::Tensor& tensor) {
  return (tensor.requires_grad() && at::GradMode::is_enabled()) || tensor._fw_grad(0).defined();
}

bool is_being_captured(const at::Tensor& tensor) {
  return tensor.is_cuda() &&
         !detail::can_wait_for(device_for(tensor), Loans(tensor.device()).context().stream);
}

Verdict judge_memory(const at::Tensor& tensor) {
  if (!can_run_on(tensor.device())) return Verdict::device;
  const std::int64_t width = tensor.element_size();
  if (tensor.dim() > (width > 8 ? kMaxRank - 1 : kMaxRank)) return Verdict::dimensions;
  // A few operators get their tensors with a sign or a conjugation still to be applied.
  const bool holds_its_values = !tensor.is_neg() && !tensor.is_conj() && !tensor._is_zerotensor();
  const bool is_aligned =
      (reinterpret_cast<std::uintptr_t>(tensor.const_data_ptr()) & (width - 1)) == 0;
  return holds_its_values && is_aligned && !has_names(tensor) ? Verdict::ours : Verdict::layout;
}

Verdict judge_movable(const at::Tensor& tensor) {
  const at::ScalarType type = tensor.scalar_type();
  return dtype_for(type) || at::isComplexType(type) || at::isFloat8Type(type) ? judge_memory(tensor)
                                                                              : Verdict::dtype;
}

at::Tensor new_tensor(at::IntArrayRef sizes, at::IntArrayRef strides, at::ScalarType dtype,
                      at::Device device) {
  if (device.is_cuda()) {
    return at::_ops::empty_strided::redispatch(
        c10::DispatchKeySet(c10::DispatchKey::CUDA), c10::fromIntArrayRefUnchecked(sizes),
        c10::fromIntArrayRefUnchecked(strides), dtype, at::kStrided, device, false);
  }
  at::Tensor tensor = at::detail::empty_strided_cpu(sizes, strides, dtype);
  prefer_huge_pages(tensor);
  return tensor;
}

at::Tensor new_contiguous(at::IntArrayRef sizes, at::ScalarType dtype, at::Device device) {
  if (device.is_cuda()) return new_tensor(sizes, c10::contiguous_strides(sizes), dtype, device);
  at::Tensor tensor = at::detail::empty_cpu(sizes, dtype);
  prefer_huge_pages(tensor);
  return tensor;
}

void prefer_huge_pages(const at::Tensor& result) {
  if (!result.is_cpu() || !result.is_non_overlapping_and_dense()) return;
  detail::prefer_huge_pages(result.mutable_data_ptr(), result.nbytes());
}

}  // namespace gemcut::torch_adapter
