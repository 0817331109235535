// The strides that stock gives a result when it leaves them to TensorIterator.
#pragma once

#include <ATen/core/Tensor.h>

#include <numeric>

namespace gemcut::torch_adapter {

/// Whether the strides are those of a new contiguous tensor, also where a size is one.
inline bool has_plain_strides(const at::Tensor& tensor) {
  std::int64_t stride = 1;
  for (std::int64_t dim = tensor.dim() - 1; dim >= 0; stride *= tensor.sizes()[dim--]) {
    if (tensor.strides()[dim] != stride) return false;
  }
  return true;
}

/// Dense strides, with the dimensions in the order that the operands suggest. Each operand has a
/// stride for every dimension, which is zero where it is broadcast.
inline at::DimVector strides_following(at::IntArrayRef sizes,
                                       c10::ArrayRef<at::DimVector> operands) {
  // The first operand that tells two dimensions apart decides which is the inner one.
  const auto compare = [&](std::size_t inner, std::size_t outer) {
    for (const at::DimVector& strides : operands) {
      if (strides[inner] == 0 || strides[outer] == 0) continue;
      if (strides[inner] != strides[outer]) return strides[inner] > strides[outer] ? 1 : -1;
      if (sizes[inner] > sizes[outer]) return 1;
    }
    return 0;
  };
  // That comparison is not a total order, so matching stock takes exactly this insertion sort.
  at::DimVector order(sizes.size());
  std::iota(order.rbegin(), order.rend(), 0);  // NOLINT(modernize-use-ranges): that is C++23.
  for (std::size_t next = 1; next < order.size(); ++next) {
    for (std::size_t moving = next, other = next; other-- > 0;) {
      const int comparison = compare(order[other], order[moving]);
      if (comparison < 0) break;
      if (comparison > 0) std::swap(order[other], order[std::exchange(moving, other)]);
    }
  }
  at::DimVector strides(sizes.size());
  for (std::int64_t stride = 1; const std::int64_t dim : order) {
    strides[dim] = std::exchange(stride, stride * sizes[dim]);
  }
  return strides;
}

/// Empty for the contiguous format.
inline at::DimVector strides_in(at::MemoryFormat format, at::IntArrayRef sizes) {
  if (format == at::MemoryFormat::Contiguous) return {};
  return at::DimVector(sizes.size() == 4 ? c10::get_channels_last_strides_2d(sizes)
                                         : c10::get_channels_last_strides_3d(sizes));
}

/// The strides of an elementwise operator's result. Empty means contiguous.
inline at::DimVector strides_of_elementwise(at::IntArrayRef sizes,
                                            c10::ArrayRef<const at::Tensor*> inputs) {
  const auto all = [&](const auto& holds) {
    return std::ranges::all_of(inputs, [&](const at::Tensor* each) { return holds(*each); });
  };
  if (all(has_plain_strides) &&
      all([&](const at::Tensor& each) { return each.dim() == 0 || each.sizes() == sizes; }))
    return {};
  if (all([&](const at::Tensor& each) { return each.sizes() == sizes; })) {
    if (all([](const at::Tensor& each) { return each.is_contiguous(); })) return {};
    if (all([](const at::Tensor& each) {
          return each.is_contiguous(at::MemoryFormat::ChannelsLast);
        })) {
      return at::DimVector(c10::get_channels_last_strides_2d(sizes));
    }
    const at::IntArrayRef first = (*inputs.begin())->strides();
    if (all([&](const at::Tensor& each) {
          return each.is_non_overlapping_and_dense() && each.strides() == first;
        })) {
      return at::DimVector(first);
    }
  }
  c10::SmallVector<at::DimVector, 3> operands;
  for (const at::Tensor* const each : inputs) {
    at::DimVector& strides = operands.emplace_back(sizes.size(), 0);
    for (std::size_t dim = sizes.size() - each->dim(), own = 0; dim < sizes.size(); ++dim, ++own) {
      if (each->sizes()[own] == sizes[dim]) strides[dim] = each->strides()[own];
    }
  }
  return strides_following(sizes, operands);
}

}  // namespace gemcut::torch_adapter
