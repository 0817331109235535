// The integer tensors between the brackets of `x[...]`, and the shape that they select.
#pragma once

#include <ATen/ExpandUtils.h>
#include <ATen/TensorUtils.h>
#include <c10/util/strides.h>

#include "gemcut/index.h"
#include "layouts.h"
#include "moves.h"

namespace gemcut::torch_adapter {

class Subscript {
 public:
  using List = c10::List<std::optional<at::Tensor>>;

  Subscript(const at::Tensor& input, const List& list) : input_(input), verdict_(read(list)) {}

  /// The other functions may be called only if this is `ours`.
  [[nodiscard]] Verdict verdict() const { return verdict_; }
  [[nodiscard]] at::IntArrayRef sizes() const { return sizes_; }

  /// The strides of stock's result. Empty means contiguous.
  [[nodiscard]] at::DimVector strides() const {
    if (has_plain_strides(input_) && std::ranges::all_of(tensors_, has_plain_strides)) return {};
    c10::SmallVector<at::DimVector, 3> operands = operands_of_stock();
    // Stock's CUDA kernel wants all indices alike.
    const auto indices = c10::ArrayRef<at::DimVector>(operands).slice(1);
    if (input_.is_cuda() && std::ranges::count(indices, indices[0]) < std::ssize(indices)) {
      operands.resize(1);
      operands.push_back(among_all_dims(c10::contiguous_strides(shape_)));
    }
    return strides_following(sizes_, operands);
  }

  [[nodiscard]] at::IntArrayRef shape() const { return shape_; }

  /// How many different places the indices can name.
  [[nodiscard]] std::int64_t places() const {
    std::int64_t places = 1;
    for (const int dim : dims_) places *= input_.sizes()[dim];
    return places;
  }

  [[nodiscard]] DimSet indexed_dims() const {
    DimSet indexed;
    for (const int dim : dims_) indexed.set(dim);
    return indexed;
  }

  /// Stock's CPU kernel assigns in the order of its operands' memory. This permutes the indices so
  /// that it is row-major order, and returns the values permuted likewise.
  [[nodiscard]] at::Tensor follow_memory(const at::Tensor& values) {
    if (shape_.size() < 2) return values;
    const at::Tensor expanded = values.expand(sizes_);
    c10::SmallVector<at::DimVector, 3> operands = operands_of_stock();
    operands.insert(operands.begin() + 1, at::DimVector(expanded.strides()));
    const at::DimVector strides = strides_following(sizes_, operands);
    at::DimVector order(sizes_.size());
    std::iota(order.begin(), order.end(), 0);  // NOLINT(modernize-use-ranges): that is C++23.
    const std::span own = std::span(order).subspan(first_, shape_.size());
    std::ranges::sort(own, {}, [&](std::int64_t dim) { return std::pair(-strides[dim], dim); });
    if (std::ranges::is_sorted(own)) return values;
    at::DimVector among_indices(own.begin(), own.end());
    for (std::int64_t& dim : among_indices) dim -= first_;
    for (at::Tensor& each : tensors_) each = each.expand(shape_).permute(among_indices);
    return expanded.permute(order);
  }

  [[nodiscard]] c10::SmallVector<IndexedDim, 2> views() const {
    c10::SmallVector<IndexedDim, 2> views;
    for (std::size_t i = 0; i < dims_.size(); ++i)
      views.push_back({dims_[i], input_view(tensors_[i])});
    return views;
  }

 private:
  Verdict read(const List& list) {
    if (list.size() > static_cast<std::size_t>(input_.dim())) return Verdict::arguments;
    for (std::size_t dim = 0; dim < list.size(); ++dim) {
      std::optional<at::Tensor> entry = list.get(dim);
      if (!entry || !entry->defined()) continue;
      if (!is_index_dtype(*entry)) return Verdict::dtype;
      if (!tensors_.empty() && !at::are_expandable(shape_, entry->sizes()))
        return Verdict::arguments;
      shape_ = tensors_.empty() ? at::DimVector(entry->sizes())
                                : at::infer_size_dimvector(shape_, entry->sizes());
      dims_.push_back(static_cast<int>(dim));
      tensors_.push_back(*std::move(entry));
    }
    if (tensors_.empty()) return Verdict::arguments;
    if (tensors_.size() > kMaxIndexedDims) return Verdict::dimensions;

    first_ = dims_.back() - dims_.front() + 1 == std::ssize(dims_) ? dims_.front() : 0;
    for (int dim = 0; dim < input_.dim(); ++dim) {
      if (std::ranges::count(dims_, dim) == 0) sizes_.push_back(input_.sizes()[dim]);
    }
    // Whether stock checks indices that select nothing depends on its version.
    if (std::ranges::count(sizes_, 0) > 0 && std::ranges::count(shape_, 0) == 0)
      return Verdict::arguments;
    sizes_.insert(sizes_.begin() + first_, shape_.begin(), shape_.end());
    for (at::Tensor& each : tensors_) {
      if (each.is_cpu() && input_.is_cuda()) each = each.to(input_.device());
      GEMCUT_REQUIRE(judge_move(input_, each, std::ssize(sizes_)));
    }
    return Verdict::ours;
  }

  /// The strides of the input, and then of each index tensor, along the result's dimensions.
  [[nodiscard]] c10::SmallVector<at::DimVector, 3> operands_of_stock() const {
    c10::SmallVector<at::DimVector, 3> operands(1);
    for (int dim = 0; dim < input_.dim(); ++dim) {
      if (std::ranges::count(dims_, dim) == 0) operands[0].push_back(input_.stride(dim));
    }
    operands[0].insert(operands[0].begin() + first_, shape_.size(), 0);
    for (const at::Tensor& each : tensors_) operands.push_back(strides_as_stock_reads(each));
    return operands;
  }

  /// Stock broadcasts the indices, and widens int32 in a dense copy.
  [[nodiscard]] at::DimVector strides_as_stock_reads(const at::Tensor& indices) const {
    at::DimVector strides(indices.strides());
    const bool is_broadcast = indices.sizes() != at::IntArrayRef(shape_);
    if (is_broadcast)
      strides = at::inferExpandGeometry_dimvector(indices.sizes(), strides, shape_).strides;
    if (indices.scalar_type() == at::kInt && (c10::multiply_integers(shape_) > indices.numel() ||
                                              !indices.is_non_overlapping_and_dense())) {
      strides = at::DimVector(at::infer_dense_strides(shape_, strides));
    }
    return among_all_dims(strides);
  }

  /// Strides for the indices' shape, once that is reshaped to the result's rank and broadcast.
  [[nodiscard]] at::DimVector among_all_dims(at::IntArrayRef own) const {
    at::DimVector padded(sizes_.size(), 1);
    std::ranges::copy(shape_, padded.begin() + first_);
    at::DimVector strides = at::detail::computeStride(shape_, own, padded).value();
    for (std::size_t dim = 0; dim < sizes_.size(); ++dim) {
      if (padded[dim] != sizes_[dim]) strides[dim] = 0;
    }
    return strides;
  }

  const at::Tensor& input_;
  c10::SmallVector<int, kMaxIndexedDims> dims_;
  c10::SmallVector<at::Tensor, 2> tensors_;
  at::DimVector shape_;  ///< That the indices are broadcast to.
  int first_ = 0;        ///< Where that stands in the result.
  at::DimVector sizes_;
  Verdict verdict_;
};

}  // namespace gemcut::torch_adapter
