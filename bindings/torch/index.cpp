// x[indices], index_select, embedding, gather, take, take_along_dim and repeat_interleave.

#include "gemcut/detail/index.h"

#include <ATen/core/Tensor.h>
#include <ATen/ops/embedding_ops.h>
#include <ATen/ops/gather_ops.h>
#include <ATen/ops/index_ops.h>
#include <ATen/ops/index_select_ops.h>
#include <ATen/ops/repeat_interleave_ops.h>
#include <ATen/ops/take_along_dim_ops.h>
#include <ATen/ops/take_ops.h>

#include "hooks/hook.h"
#include "hooks/subscript.h"

namespace gemcut::torch_adapter::index_family {
namespace {

using OptionalDim = std::optional<std::int64_t>;
using OptionalSize = std::optional<c10::SymInt>;

/// A new result is thrown away after a bad index, so only a call with `out=` must check its indices
/// first.
IndexOptions options_for(const Job& job, IndexWrap wrap) {
  return {.wrap = wrap, .checks_first = job.has_targets()};
}

Verdict plan_index(Job& job, const at::Tensor& input, const Subscript::List& list) {
  const Subscript subscript(input, list);
  GEMCUT_REQUIRE(subscript.verdict());
  return job.take(input.device(), {{subscript.sizes(), input.scalar_type(), subscript.strides()}},
                  [&](const Context& context) {
                    const Moves moves(input, true);
                    index(moves.input(input), subscript.views(), moves.output(job.result(), 0),
                          options_for(job, IndexWrap::negative), context);
                  });
}

Verdict take_slices(Job& job, const at::Tensor& input, int axis, const at::Tensor& indices,
                    const View& index_view, at::IntArrayRef sizes) {
  if (has_idle_indices(sizes, indices)) return Verdict::arguments;
  return job.take(input.device(), {{sizes, input.scalar_type()}}, [&](const Context& context) {
    const Moves moves(input, !input.is_contiguous());
    index_select(moves.input(input), axis, index_view, moves.output(job.result()),
                 options_for(job, IndexWrap::none), context);
  });
}

Verdict plan_index_select(Job& job, const at::Tensor& input, std::int64_t dim,
                          const at::Tensor& indices) {
  GEMCUT_REQUIRE(judge_move(input, indices, input.dim()));
  if (!has_dim(input, dim) || indices.dim() > 1 || (input.dim() == 0 && indices.numel() != 1)) {
    return Verdict::arguments;
  }
  const int axis = axis_of(input, dim);
  at::DimVector sizes(input.sizes());
  if (input.dim() > 0) sizes[axis] = indices.numel();
  return take_slices(job, input, axis, indices, row_of(indices, indices.numel()), sizes);
}

Verdict plan_embedding(Job& job, const at::Tensor& weight, const at::Tensor& indices) {
  GEMCUT_REQUIRE(judge_move(weight, indices, indices.dim() + 1));
  if (weight.dim() != 2) return Verdict::arguments;
  at::DimVector sizes(indices.sizes());
  sizes.push_back(weight.size(1));
  return take_slices(job, weight, 0, indices, input_view(indices), sizes);
}

Verdict take_elements(Job& job, const at::Tensor& input, int axis, const at::Tensor& indices,
                      at::IntArrayRef sizes, IndexWrap wrap) {
  // On some of its paths, stock takes these through float32 and loses a NaN's payload.
  if (input.is_cpu() && input.is_floating_point() && input.element_size() == 2) {
    job.ties = Ties::bits;
  }
  return job.take(input.device(), {{sizes, input.scalar_type()}}, [&](const Context& context) {
    const Moves moves(input, true);
    gather(moves.input(input), axis, moves.beside(indices), moves.output(job.result()),
           options_for(job, wrap), context);
  });
}

Verdict plan_gather(Job& job, const at::Tensor& input, std::int64_t dim,
                    const at::Tensor& indices) {
  GEMCUT_REQUIRE(judge_move(input, indices, indices.dim()));
  const std::int64_t rank = std::max<std::int64_t>(input.dim(), 1);
  if (!has_dim(input, dim) || std::max<std::int64_t>(indices.dim(), 1) != rank)
    return Verdict::arguments;
  const int axis = axis_of(input, dim);
  for (int other = 0; other < rank; ++other) {
    if (other != axis && indices.sizes()[other] > input.sizes()[other]) return Verdict::arguments;
  }
  return take_elements(job, input, axis, indices, indices.sizes(), IndexWrap::none);
}

Verdict plan_take(Job& job, const at::Tensor& input, const at::Tensor& indices) {
  if (indices.scalar_type() != at::kLong) return Verdict::dtype;
  GEMCUT_REQUIRE(judge_move(input, indices, indices.dim()));
  // Only a resized `out=` follows the indices' layout.
  at::DimVector strides;
  if (job.has_targets())
    strides = strides_following(indices.sizes(), at::DimVector(indices.strides()));
  return job.take(input.device(), {{indices.sizes(), input.scalar_type(), strides}},
                  [&](const Context& context) {
                    const Moves moves(input, true);
                    take(moves.input(input), input_view(indices), moves.output(job.result(), 0),
                         options_for(job, IndexWrap::negative), context);
                  });
}

/// Unlike stock, this doesn't store the wrapped indices. With no dim it is a plain `gather`.
Verdict plan_take_along_dim(Job& job, const at::Tensor& input, const at::Tensor& indices,
                            OptionalDim dim) {
  if (!dim || !is_plain(input) || !is_plain(indices) || needs_gradient(input))
    return Verdict::layout;
  if (indices.scalar_type() != at::kLong) return Verdict::dtype;
  GEMCUT_REQUIRE(judge_move(input, indices, input.dim()));
  if (input.dim() == 0 || indices.dim() != input.dim() || !has_dim(input, *dim))
    return Verdict::arguments;
  const int axis = axis_of(input, *dim);
  at::DimVector sizes(input.sizes());
  sizes[axis] = indices.sizes()[axis];
  if (!at::are_expandable(sizes, indices.sizes())) return Verdict::arguments;
  return take_elements(job, input, axis, indices, at::infer_size_dimvector(sizes, indices.sizes()),
                       IndexWrap::modulo);
}

/// `make_output` gets the sum of the counts, and gives the job its result.
Verdict take_repeats(Job& job, const View* input, int axis, const at::Tensor& counts,
                     std::int64_t length, const OptionalSize& output_size,
                     const std::function<View(std::int64_t)>& make_output) {
  const std::optional<std::int64_t> total =
      output_size ? output_size->maybe_as_int() : std::nullopt;
  if (output_size && total.value_or(-1) < 0) return Verdict::arguments;
  if (!total && is_being_captured(counts)) return Verdict::capture;
  return job.take(counts.device(), {}, [&](const Context& context) {
    detail::repeat(input, axis, row_of(counts, length), total, make_output, context);
  });
}

Verdict plan_repeated_numbers(Job& job, const at::Tensor& counts, const OptionalSize& output_size) {
  GEMCUT_REQUIRE(judge_move(counts, counts, 1));
  if (counts.dim() != 1) return Verdict::arguments;
  return take_repeats(
      job, nullptr, 0, counts, counts.numel(), output_size, [&](std::int64_t total) {
        return output_view(job.give(new_contiguous(total, counts.scalar_type(), counts.device())));
      });
}

/// Unlike stock, this stores no indices unless a gradient needs them.
Verdict plan_repeat_interleave(Job& job, const at::Tensor& given, const at::Tensor& counts,
                               OptionalDim dim, const OptionalSize& output_size) {
  if (!is_plain(given) || !is_plain(counts) || needs_gradient(given)) return Verdict::layout;
  GEMCUT_REQUIRE(judge_move(given, counts, given.dim()));
  if (dim && (given.dim() == 0 || !has_dim(given, *dim))) return Verdict::arguments;
  const std::int64_t length = dim ? given.size(*dim) : given.numel();
  if (counts.dim() > 1 || (counts.numel() != 1 && counts.numel() != length))
    return Verdict::arguments;
  const at::Tensor input = dim || given.dim() == 1 ? given : given.flatten();
  const int axis = axis_of(input, dim.value_or(0));
  const Moves moves(input, !input.is_contiguous());
  const View view = moves.input(input);
  return take_repeats(job, &view, axis, counts, length, output_size, [&](std::int64_t total) {
    at::DimVector sizes(input.sizes());
    sizes[axis] = total;
    return moves.output(job.give(new_contiguous(sizes, input.scalar_type(), input.device())));
  });
}

}  // namespace

GEMCUT_BIND(index, bindings) {
  bindings.on_devices<ops::index_Tensor, ops::index_Tensor_out>(plan_index);
  bindings.on_devices<ops::index_select, ops::index_select_out>(plan_index_select);
  bindings.on_devices<ops::embedding>(plan_embedding);
  bindings.on_devices<ops::gather, ops::gather_out>(plan_gather);
  bindings.on_devices<ops::take, ops::take_out>(plan_take);
  bindings.as_composite<ops::take_along_dim, ops::take_along_dim_out>(plan_take_along_dim,
                                                                      {"gather"});
  bindings.on_devices<ops::repeat_interleave_Tensor>(plan_repeated_numbers);
  bindings.as_composite<ops::repeat_interleave_self_Tensor>(plan_repeat_interleave, {});
}

}  // namespace gemcut::torch_adapter::index_family
