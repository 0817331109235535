// Tensors whose elements are only moved, and the indices that say where.
#pragma once

#include "tensors.h"

namespace gemcut::torch_adapter {

/// Makes the views of one call. A 0-dim tensor is given one dimension, unless `least_rank` is 0. An
/// element of 16 bytes is seen as two halves, in an extra last dimension.
class Moves {
 public:
  /// With `rewrites_bools`, any true byte becomes 1. Stock does that only in CPU kernels that load
  /// elements as bools.
  Moves(const at::Tensor& moved, bool rewrites_bools)
      : dtype_(rewrites_bools && moved.is_cpu() && moved.scalar_type() == at::kBool
                   ? DType::boolean
                   : bits_for(moved)),
        parts_(moved.element_size() > 8 ? 2 : 1) {}

  /// For arithmetic, which sees every complex number as two reals.
  static Moves of_numbers(const at::Tensor& numbers) {
    return {dtype_for(c10::toRealValueType(numbers.scalar_type())).value(),
            numbers.is_complex() ? 2 : 1};
  }

  [[nodiscard]] bool has_parts() const { return parts_ > 1; }

  [[nodiscard]] View input(const at::Tensor& tensor, int least_rank = 1) const {
    return view(tensor.const_data_ptr(), dtype_, tensor, parts_, least_rank);
  }
  [[nodiscard]] View output(const at::Tensor& tensor, int least_rank = 1) const {
    return view(tensor.mutable_data_ptr(), dtype_, tensor, parts_, least_rank);
  }
  /// The elements in row-major order, as one dimension. The tensor is contiguous, or has just one.
  [[nodiscard]] View flat(const at::Tensor& tensor) const {
    if (tensor.dim() <= 1) return input(tensor);
    const std::int64_t count = tensor.numel();
    const Dims sizes = has_parts() ? dims_for({count, parts_}) : dims_for(count);
    return {tensor.const_data_ptr(), dtype_, sizes, View::row_major_strides(sizes),
            device_for(tensor)};
  }
  /// For indices or a mask with an entry for each element, which then serves both its parts.
  [[nodiscard]] View beside(const at::Tensor& indices) const {
    return view(indices.const_data_ptr(), dtype_for(indices.scalar_type()).value(), indices, 1, 1);
  }

 private:
  Moves(DType dtype, int parts) : dtype_(dtype), parts_(parts) {}

  template <class Pointer>
  View view(Pointer data, DType dtype, const at::Tensor& tensor, int parts, int least_rank) const {
    if (parts_ == 1 && tensor.dim() >= least_rank) {
      return {data, dtype, dims_for(tensor.sizes()), dims_for(tensor.strides()),
              device_for(tensor)};
    }
    at::DimVector sizes(tensor.dim() >= least_rank ? tensor.sizes() : at::IntArrayRef(kOne));
    at::DimVector strides(tensor.dim() >= least_rank ? tensor.strides() : at::IntArrayRef(kOne));
    if (parts_ > 1) {
      for (std::int64_t& stride : strides) stride *= parts;
      sizes.push_back(parts_);
      strides.push_back(parts - 1);
    }
    return {data, dtype, dims_for(sizes), dims_for(strides), device_for(tensor)};
  }

  static constexpr std::int64_t kOne = 1;

  DType dtype_;
  int parts_;
};

/// A tensor of up to one dimension, broadcast to `length`.
inline View row_of(const at::Tensor& tensor, std::int64_t length) {
  return {tensor.const_data_ptr(),
          dtype_for(tensor.scalar_type()).value(),
          {length},
          {tensor.numel() > 1 ? tensor.strides()[0] : 0},
          device_for(tensor)};
}

inline bool is_index_dtype(const at::Tensor& tensor) {
  return tensor.scalar_type() == at::kLong || tensor.scalar_type() == at::kInt;
}

/// Whether stock checks indices that select nothing depends on its path.
inline bool has_idle_indices(at::IntArrayRef sizes, const at::Tensor& indices) {
  return indices.numel() > 0 && std::ranges::count(sizes, 0) > 0;
}

/// For a call that moves `input` to a result of `rank` dimensions.
inline Verdict judge_move(const at::Tensor& input, const at::Tensor& indices, std::int64_t rank) {
  GEMCUT_REQUIRE(judge_movable(input));
  if (!is_index_dtype(indices)) return Verdict::dtype;
  if (indices.device() != input.device()) return Verdict::arguments;
  if (rank + (input.element_size() > 8 ? 1 : 0) > kMaxRank) return Verdict::dimensions;
  return judge_memory(indices);
}

}  // namespace gemcut::torch_adapter
