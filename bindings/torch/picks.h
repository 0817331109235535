// The results of an operator that picks some elements from each row: contiguous, with the input's
// sizes but for one dimension, which may also be dropped.
#pragma once

#include "tensors.h"

namespace gemcut::torch_adapter {

inline std::int64_t length_along(const at::Tensor& input, std::int64_t dim) {
  return input.dim() == 0 ? 1 : input.size(dim);
}

/// The tensor, or a copy of it, in a layout that the core can take as one row.
inline at::Tensor evenly_spaced(const at::Tensor& input) {
  return input.dim() == 1 || input.is_non_overlapping_and_dense() ? input : input.contiguous();
}

class Picks {
 public:
  /// `dim` must be valid, and `count` 1 unless the dimension is kept.
  Picks(const at::Tensor& input, std::int64_t dim, std::int64_t count, bool keeps_dim)
      : input_(input),
        sizes_(input.sizes()),
        count_(count),
        dim_(static_cast<int>(dim < 0 ? dim + std::max<std::int64_t>(input.dim(), 1) : dim)) {
    if (input.dim() == 0) return;
    sizes_[dim_] = count;
    if (!keeps_dim) sizes_.erase(sizes_.begin() + dim_);
  }

  [[nodiscard]] const at::Tensor& input() const { return input_; }
  [[nodiscard]] std::int64_t count() const { return count_; }
  [[nodiscard]] int dim() const { return dim_; }

  [[nodiscard]] at::Tensor make(at::ScalarType dtype) const {
    return new_contiguous(sizes_, dtype, input_.device());
  }

  [[nodiscard]] Verdict judge(const at::Tensor& values, const at::Tensor& indices) const {
    return judge_outs(input_, {out(values, input_.scalar_type()), out(indices, at::kLong)});
  }

  void resize(const at::Tensor& values, const at::Tensor& indices) const {
    at::native::resize_output(values, sizes_);
    at::native::resize_output(indices, sizes_);
  }

  /// A result as the core wants it, with the dimension kept.
  [[nodiscard]] View view(const at::Tensor& result) const {
    return output_view(result, input_.dim(), DimSet().set(dim_));
  }

 private:
  [[nodiscard]] Out out(const at::Tensor& tensor, at::ScalarType dtype) const {
    return {.tensor = tensor, .sizes = sizes_, .dtype = dtype};
  }

  const at::Tensor& input_;
  at::DimVector sizes_;
  std::int64_t count_;
  int dim_;
};

}  // namespace gemcut::torch_adapter
