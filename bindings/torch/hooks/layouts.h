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
  // That is no total order, so the result depends on this very insertion sort.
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

}  // namespace gemcut::torch_adapter
