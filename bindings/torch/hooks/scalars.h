// Python's numbers as elements of a tensor.
#pragma once

#include <ATen/core/Tensor.h>

#include "tensors.h"

namespace gemcut::torch_adapter {

/// Accepts the dtypes that all of stock's indexed and masked writes support, on every device.
inline Verdict judge_writable(const at::Tensor& tensor) {
  const at::ScalarType type = tensor.scalar_type();
  return type == at::kComplexFloat || type == at::kComplexDouble ? judge_memory(tensor)
                                                                 : judge_common_dtype(tensor);
}

/// A 0-dim tensor of the target's dtype, which is writable. It is on the host unless it is complex,
/// and undefined if stock finds that the value overflows.
inline at::Tensor element_for(const at::Scalar& value, const at::Tensor& target) {
  const auto element = [&]<class T>(T number) {
    if (target.is_complex()) return target.new_full({}, value);
    at::Tensor made = new_contiguous({}, target.scalar_type(), at::kCPU);
    *static_cast<T*>(made.mutable_data_ptr()) = number;
    return made;
  };
  if (value.isComplex() && !target.is_complex()) return {};
  try {
    switch (target.scalar_type()) {
      case at::kBool:
        return element(value.toBool());
      case at::kByte:
        return element(value.toByte());
      case at::kChar:
        return element(value.toChar());
      case at::kShort:
        return element(value.toShort());
      case at::kInt:
        return element(value.toInt());
      case at::kLong:
        return element(value.toLong());
      case at::kHalf:
        return element(value.toHalf());
      case at::kBFloat16:
        return element(value.toBFloat16());
      case at::kFloat:
        return element(value.toFloat());
      case at::kDouble:
        return element(value.toDouble());
      case at::kComplexFloat:
        return element(value.toComplexFloat());
      default:
        return element(value.toComplexDouble());
    }
  } catch (const std::exception&) {
    return {};
  }
}

}  // namespace gemcut::torch_adapter
