// Tensors as views, and the reasons that any operator has for leaving one to stock.
#pragma once

#include <ATen/EmptyTensor.h>
#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/core/Tensor.h>
#include <ATen/native/Resize.h>
#include <c10/util/strides.h>

#include <bit>
#include <bitset>
#include <initializer_list>
#include <optional>

#include "gemcut/detail/machine.h"
#include "gemcut/detail/overlap.h"
#include "gemcut/detail/streams.h"
#include "gemcut/view.h"
#include "loans.h"
#include "operator.h"

namespace gemcut::torch_adapter {

inline std::optional<DType> dtype_for(at::ScalarType type) {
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

inline Device device_for(const at::Tensor& tensor) {
  return tensor.is_cuda() ? Device::cuda(tensor.device().index()) : Device::cpu();
}

inline Dims dims_for(at::IntArrayRef values) {
  return Dims(std::span(values.data(), values.size()));
}

/// A dtype that we lack is seen as integers of its width, or as two of them in a new first
/// dimension.
template <class Pointer>
View bits_at(Pointer data, const at::Tensor& tensor) {
  at::DimVector sizes(tensor.sizes());
  at::DimVector strides(tensor.strides());
  const std::int64_t width = tensor.element_size();
  if (width > 8) {
    for (std::int64_t& stride : strides) stride *= 2;
    sizes.insert(sizes.begin(), 2);
    strides.insert(strides.begin(), 1);
  }
  constexpr std::array kByWidth{DType::uint8, DType::uint16, DType::uint32, DType::uint64,
                                DType::uint64};
  return {data, kByWidth.at(std::countr_zero(static_cast<unsigned>(width))), dims_for(sizes),
          dims_for(strides), device_for(tensor)};
}

template <class Pointer>
View view_at(Pointer data, const at::Tensor& tensor) {
  const std::optional<DType> dtype = dtype_for(tensor.scalar_type());
  if (!dtype) return bits_at(data, tensor);
  return {data, *dtype, dims_for(tensor.sizes()), dims_for(tensor.strides()), device_for(tensor)};
}

// Asking for a mutable pointer would copy a lazily cloned tensor.
inline View input_view(const at::Tensor& tensor) {
  return view_at(tensor.const_data_ptr(), tensor);
}
inline View output_view(const at::Tensor& tensor) {
  return view_at(tensor.mutable_data_ptr(), tensor);
}

/// Whether a composite operator may read the tensor's memory, which then holds just its values: it
/// is dense, on the CPU or CUDA, with no names or lazy negation, and no subclass or mode is
/// watching.
inline bool is_plain(const at::Tensor& tensor) {
  const c10::DispatchKey key =
      (tensor.key_set() - c10::autograd_dispatch_keyset_with_ADInplaceOrView -
       c10::autocast_dispatch_keyset)
          .highestPriorityTypeId();
  return (key == c10::DispatchKey::CPU || key == c10::DispatchKey::CUDA) &&
         !at::isTensorSubclassLike(tensor);
}

inline bool needs_gradient(const at::Tensor& tensor) {
  return (tensor.requires_grad() && at::GradMode::is_enabled()) || tensor._fw_grad(0).defined();
}

template <class Tensor>
bool has_names(const Tensor& tensor) {
  if constexpr (requires { tensor.has_names(); }) {  // Gone from PyTorch 2.13.
    return tensor.has_names();
  } else {
    return false;
  }
}

/// Whether the tensor can be a view, whatever its dtype.
inline Verdict judge_memory(const at::Tensor& tensor) {
  if (tensor.is_cuda() && !(torch_has_cuda() && detail::can_run_on(device_for(tensor)))) {
    return Verdict::device;
  }
  if (tensor.dim() > (tensor.element_size() > 8 ? kMaxRank - 1 : kMaxRank))
    return Verdict::dimensions;
  const bool is_aligned =
      reinterpret_cast<std::uintptr_t>(tensor.const_data_ptr()) % tensor.element_size() == 0;
  return is_aligned && !has_names(tensor) ? Verdict::ours : Verdict::layout;
}

inline Verdict judge_tensor(const at::Tensor& tensor) {
  return dtype_for(tensor.scalar_type()) ? judge_memory(tensor) : Verdict::dtype;
}

/// Stock refuses the wide unsigned types in most operators, and so must we.
inline Verdict judge_common_dtype(const at::Tensor& tensor) {
  return c10::isBarebonesUnsignedType(tensor.scalar_type()) ? Verdict::dtype : judge_tensor(tensor);
}

inline bool is_being_captured(const at::Tensor& tensor) {
  return tensor.is_cuda() &&
         !detail::can_wait_for(device_for(tensor), Loans(tensor.device()).context().stream);
}

/// For results without indices: equal integers can't be told apart, but zeros and NaNs can.
inline Ties ties_among_values(const at::Tensor& input) {
  return input.is_floating_point() ? Ties::bits : Ties::fixed;
}

inline at::Tensor new_contiguous(at::IntArrayRef sizes, at::ScalarType dtype, at::Device device) {
  if (device.is_cuda()) return new_tensor(sizes, c10::contiguous_strides(sizes), dtype, device);
  at::Tensor tensor = at::detail::empty_cpu(sizes, dtype);
  detail::prefer_huge_pages(tensor.mutable_data_ptr(), tensor.nbytes());
  return tensor;
}

using DimSet = std::bitset<kMaxRank>;

/// A result as the core wants it: with `rank` dimensions, of which those that it drops have size 1.
inline View output_view(const at::Tensor& result, std::int64_t rank, DimSet dropped) {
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

inline bool has_dim(const at::Tensor& tensor, std::int64_t dim) {
  const std::int64_t rank = std::max<std::int64_t>(tensor.dim(), 1);
  return -rank <= dim && dim < rank;
}

/// A quick first test, which spares most calls the making of views.
inline bool storages_meet(const at::Tensor& first, const at::Tensor& second) {
  const auto starts_before_end = [](const c10::Storage& one, const c10::Storage& other) {
    return reinterpret_cast<std::uintptr_t>(one.data()) <
           reinterpret_cast<std::uintptr_t>(other.data()) + other.nbytes();
  };
  return starts_before_end(first.storage(), second.storage()) &&
         starts_before_end(second.storage(), first.storage());
}

/// An `out=` argument, and what the operator will put in it.
struct Out {
  const at::Tensor& tensor;
  at::IntArrayRef sizes;
  at::ScalarType dtype;

  [[nodiscard]] bool needs_resize() const { return tensor.sizes() != sizes; }

  /// Resizing may spread the tensor over its whole storage, or move that.
  [[nodiscard]] bool collides_with(const at::Tensor& other) const {
    if (needs_resize()) return tensor.is_alias_of(other);
    return storages_meet(tensor, other) &&
           detail::may_overlap(input_view(tensor), input_view(other));
  }

  /// As stock does: only a tensor of the wrong shape gets the operator's own strides.
  void resize(at::IntArrayRef strides) const {
    if (at::native::resize_output(tensor, sizes)) tensor.as_strided_(sizes, strides);
  }
};

inline Verdict judge_outs(const at::Tensor& input, std::initializer_list<Out> outs) {
  for (const Out& out : outs) {
    if (out.tensor.scalar_type() != out.dtype || out.tensor.device() != input.device()) {
      return Verdict::arguments;
    }
    if (const Verdict verdict = judge_memory(out.tensor); verdict != Verdict::ours) return verdict;
  }
  for (const Out& out : outs) {
    const bool overlaps = out.collides_with(input) ||
                          (!out.needs_resize() && !out.tensor.is_contiguous() &&
                           detail::may_overlap_itself(input_view(out.tensor))) ||
                          std::ranges::any_of(outs, [&](const Out& other) {
                            return &other != &out && out.collides_with(other.tensor);
                          });
    if (overlaps) return Verdict::overlap;
  }
  return Verdict::ours;
}

}  // namespace gemcut::torch_adapter
