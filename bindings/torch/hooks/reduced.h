// The shape of a reduction's results.
#pragma once

#include "tensors.h"

namespace gemcut::torch_adapter {

/// An input and the dimensions to reduce, which are all if none is named.
class Reduced {
 public:
  Reduced(const at::Tensor& input, at::IntArrayRef dims, bool keepdim) : rank_(input.dim()) {
    if (rank_ > kMaxRank) return;
    if (dims.empty()) is_reduced_.set();
    for (const std::int64_t dim : dims) {
      if (!has_dim(input, dim) || is_reduced_[axis_of(input, dim)]) return;
      is_reduced_.set(axis_of(input, dim));
    }
    for (std::size_t dim = 0; const std::int64_t size : input.sizes()) {
      const bool is_reduced = is_reduced_[dim++];
      has_empty_rows_ |= is_reduced && size == 0;
      if (!is_reduced || keepdim) sizes_.push_back(is_reduced ? 1 : size);
    }
    is_valid_ = true;
  }

  static Reduced over(const at::Tensor& input, std::optional<std::int64_t> dim, bool keepdim) {
    return {input, dim ? at::IntArrayRef(*dim) : at::IntArrayRef(), keepdim};
  }

  /// False if stock raises an error for these dimensions.
  [[nodiscard]] bool is_valid() const { return is_valid_; }
  [[nodiscard]] bool has_empty_rows() const { return has_empty_rows_; }
  [[nodiscard]] at::IntArrayRef sizes() const { return sizes_; }

  /// The result's view, in which the reduced dimensions have size 1.
  [[nodiscard]] View view(const at::Tensor& result) const {
    return output_view(result, rank_, is_reduced_);
  }

 private:
  std::int64_t rank_;
  bool is_valid_ = false;
  bool has_empty_rows_ = false;
  DimSet is_reduced_;
  at::DimVector sizes_;
};

}  // namespace gemcut::torch_adapter
