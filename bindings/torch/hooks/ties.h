// Strict mode on the CPU: finds the rows whose result depends on the order of ties, and has stock
// do those again.
#pragma once

#include <ATen/TensorIndexing.h>

#include "compare.h"
#include "gemcut/detail/ties.h"
#include "job.h"
#include "tensors.h"

namespace gemcut::torch_adapter {

/// The input's sizes with `length` along the axis, in scratch.
class Columns {
 public:
  Columns(const View& input, int axis, std::int64_t length, DType dtype, const Context& context)
      : allocator_(*context.allocator), view_(input) {
    Dims sizes = input.sizes();
    sizes[axis] = length;
    const Dims strides = View::row_major_strides(sizes);
    bytes_ = size_of(dtype);
    for (int dim = 0; dim < sizes.rank(); ++dim) bytes_ *= sizes[dim];
    view_ = {allocator_.allocate(bytes_), dtype, sizes, strides};
  }
  Columns(const Columns&) = delete;
  Columns& operator=(const Columns&) = delete;
  ~Columns() { allocator_.deallocate(view_.data(), bytes_); }

  [[nodiscard]] const View& view() const { return view_; }

 private:
  Allocator& allocator_;
  View view_;
  std::size_t bytes_;
};

class TiedRows {
 public:
  /// Stock's results for the rows of a matrix, each with a row's dimension kept.
  using ByStock = c10::function_ref<Results(const at::Tensor& matrix)>;

  TiedRows(Job& job, const at::Tensor& input, int axis) : job_(job), input_(input), axis_(axis) {}

  /// A row is tied if two neighbours in `sorted` are equal.
  TiedRows(Job& job, const at::Tensor& input, const View& sorted, int axis, bool any_nan_ties,
           const Context& context)
      : TiedRows(job, input, axis) {
    set_count(detail::count_tied_rows(sorted, axis, any_nan_ties, nullptr, context));
    if (job.stocks_share != Share::some_rows) return;
    const View flags = new_flags();
    detail::count_tied_rows(sorted, axis, any_nan_ties, &flags, context);
  }

  /// One for each row, for the caller to fill.
  View new_flags() {
    at::DimVector sizes(input_.sizes());
    sizes[axis_] = 1;
    flags_ = new_contiguous(sizes, at::kBool, at::kCPU);
    return output_view(flags_);
  }

  /// If most rows are tied, the call is left to stock.
  void set_count(std::int64_t count) {
    if (count == 0) return;
    const bool is_most = 2 * count > input_.numel() / input_.size(axis_);
    job_.stocks_share = is_most ? Share::all : Share::some_rows;
  }

  /// Overwrites those rows of the job's results.
  void redo(ByStock by_stock) const {
    if (job_.stocks_share != Share::some_rows) return;
    const at::Tensor mask = flags_.squeeze(axis_);
    const auto rows_of = [&](const at::Tensor& tensor) {
      const at::Tensor bits = bits_of(tensor.tensor_data());
      return (tensor.dim() < input_.dim() ? bits.unsqueeze(axis_) : bits).movedim(axis_, -1);
    };
    const Results stocks = by_stock(rows_of(input_).index({mask}).view(input_.scalar_type()));
    for (std::size_t i = 0; i < stocks.size(); ++i) {
      rows_of(job_.result(i)).index_put_({mask}, bits_of(stocks[i]));
    }
  }

 private:
  Job& job_;
  const at::Tensor& input_;
  int axis_;
  at::Tensor flags_;
};

inline Results both(const std::tuple<at::Tensor, at::Tensor>& pair) {
  return {std::get<0>(pair), std::get<1>(pair)};
}

/// For operators whose positions stock leaves open. A row of one element has no ties.
inline void expect_ties(Job& job, const at::Tensor& input, std::int64_t dim, Ties ties) {
  job.ties = length_along(input, dim) > 1 && input.numel() > 0 ? ties : Ties::fixed;
  job.finds_ties = true;
}

}  // namespace gemcut::torch_adapter
