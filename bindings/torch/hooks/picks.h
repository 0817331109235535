// The results of an operator that picks some elements from each row: values and indices that are
// contiguous, and that differ from the input's sizes in one dimension, which may also be dropped.
#pragma once

#include "job.h"
#include "tensors.h"

namespace gemcut::torch_adapter {

/// The tensor, or a copy of it, in a layout that the core can take as one row.
inline at::Tensor evenly_spaced(const at::Tensor& input) {
  return input.dim() == 1 || input.is_non_overlapping_and_dense() ? input : input.contiguous();
}

/// The core function to call, with the input, the axis, the values and the indices. Their views
/// keep the dimension.
using Pick = c10::function_ref<void(const View&, int, const View&, const View&, const Context&)>;

/// `dim` must be valid, and `count` 1 unless the dimension is kept.
inline Verdict take_picks(Job& job, const at::Tensor& input, std::int64_t dim, std::int64_t count,
                          bool keeps_dim, Pick pick) {
  const int axis = axis_of(input, dim);
  at::DimVector sizes(input.sizes());
  if (input.dim() > 0) {
    sizes[axis] = count;
    if (!keeps_dim) sizes.erase(sizes.begin() + axis);
  }
  return job.take(input.device(), {{sizes, input.scalar_type()}, {sizes, at::kLong}},
                  [&](const Context& context) {
                    const DimSet dropped = DimSet().set(axis);
                    pick(input_view(input), axis, output_view(job.result(0), input.dim(), dropped),
                         output_view(job.result(1), input.dim(), dropped), context);
                  });
}

}  // namespace gemcut::torch_adapter
