// x[mask] and x[mask] = v, for a subscript of one mask after any number of whole slices.
#pragma once

#include <ATen/ExpandUtils.h>

#include "gemcut/mask.h"
#include "hooks/hook.h"
#include "hooks/layouts.h"
#include "hooks/moves.h"
#include "hooks/scalars.h"

namespace gemcut::torch_adapter::mask_family {

class MaskSubscript {
 public:
  MaskSubscript(const at::Tensor& input, const IndexList& list)
      : input_(input), verdict_(read(list)) {}

  /// The other functions may be called only if this is `ours`.
  [[nodiscard]] Verdict verdict() const { return verdict_; }
  [[nodiscard]] const at::Tensor& mask() const { return mask_; }
  [[nodiscard]] int dim() const { return dim_; }

  [[nodiscard]] at::DimVector sizes_for(std::int64_t count) const {
    return packed(input_.sizes(), count);
  }

  /// The strides of stock's result. Empty means contiguous.
  [[nodiscard]] at::DimVector strides_for(at::IntArrayRef sizes) const {
    if (has_plain_strides(input_)) return {};
    at::DimVector of_indices(sizes.size(), 0);
    for (int dim = 0; dim < std::ssize(sizes); ++dim) {
      if (dim == dim_ || sizes[dim] == 1) of_indices[dim] = dim < dim_ ? sizes[dim_] : 1;
    }
    return strides_following(sizes, {packed(input_.strides(), 0), of_indices});
  }

  /// The mask, with a dimension of size 1 for each of the input's that comes after it.
  [[nodiscard]] at::Tensor mask_to_broadcast() const {
    at::Tensor mask = mask_;
    while (dim_ + mask.dim() < input_.dim()) mask = mask.unsqueeze(-1);
    return mask;
  }

 private:
  Verdict read(const IndexList& list) {
    GEMCUT_REQUIRE(judge_movable(input_));
    for (std::size_t place = 0; place < list.size(); ++place) {
      std::optional<at::Tensor> entry = list.get(place);
      if (!entry || !entry->defined()) continue;
      // Masks among other indices must become coordinates. Stock asks `nonzero` for those.
      if (mask_.defined()) return Verdict::dimensions;
      mask_ = *std::move(entry);
      dim_ = static_cast<int>(place);
    }
    if (mask_.dim() == 0 ||
        static_cast<std::int64_t>(list.size()) - 1 + mask_.dim() > input_.dim() ||
        mask_.sizes() != input_.sizes().slice(dim_, mask_.dim()) ||
        mask_.device() != input_.device()) {
      return Verdict::arguments;
    }
    return judge_memory(mask_);
  }

  [[nodiscard]] at::DimVector packed(at::IntArrayRef numbers, std::int64_t for_mask) const {
    at::DimVector own(numbers);
    own.erase(own.begin() + dim_ + 1, own.begin() + dim_ + mask_.dim());
    own[dim_] = for_mask;
    return own;
  }

  const at::Tensor& input_;
  at::Tensor mask_;
  int dim_ = 0;
  Verdict verdict_;
};

inline Verdict plan_index(Job& job, const at::Tensor& input, const IndexList& list) {
  const MaskSubscript subscript(input, list);
  GEMCUT_REQUIRE(subscript.verdict());
  if (is_being_captured(input)) return Verdict::capture;
  return job.take(
      input.device(), {Form::sized_late(input.scalar_type())}, [&](const Context& context) {
        const Moves moves(input, true);
        const auto make_output = [&](std::int64_t count) {
          const at::DimVector sizes = subscript.sizes_for(count);
          return moves.output(job.size_result(
              input.device(), {sizes, input.scalar_type(), subscript.strides_for(sizes)}));
        };
        masked_select(moves.input(input), subscript.dim(), input_view(subscript.mask()),
                      std::ref(make_output), context);
      });
}

/// `value` is one element, on the host or on the input's device.
inline Verdict take_fill(Job& job, const at::Tensor& input, const at::Tensor& mask,
                         const at::Tensor& value, at::IntArrayRef sizes) {
  if (!value.defined()) return Verdict::arguments;
  return job.take(input.device(), {{sizes, input.scalar_type()}}, [&](const Context& context) {
    const Moves moves(input, !job.is_in_place());
    const View output = moves.output(job.result());
    where(moves.beside(mask), moves.input(value), job.is_in_place() ? output : moves.input(input),
          output, context);
  });
}

/// A mask names no place twice, so the order of additions doesn't matter.
inline void add_where_true(const at::Tensor& input, const MaskSubscript& subscript,
                           const at::Tensor& values, const Context& context) {
  const Moves moves(input, true);
  at::Tensor sums;
  const auto make_output = [&](std::int64_t count) {
    const at::DimVector sizes = subscript.sizes_for(count);
    if (!at::is_expandable_to(values.sizes(), sizes))
      throw Error(Error::Kind::out_of_range, "the values don't fit the mask");
    return moves.output(sums = new_contiguous(sizes, input.scalar_type(), input.device()));
  };
  const View mask = input_view(subscript.mask());
  masked_select(moves.input(input), subscript.dim(), mask, std::ref(make_output), context);
  // For narrow slices, stock's CUDA kernel first adds the update to zero.
  const bool starts_at_zero = input.is_cuda() && input.is_floating_point() &&
                              c10::multiply_integers(sums.sizes().slice(subscript.dim() + 1)) <= 32;
  sums.add_(starts_at_zero ? values.add(0) : values);
  masked_assign(moves.output(input), subscript.dim(), mask, moves.input(sums),
                {.allows_spare_values = true}, context);
}

inline Verdict plan_index_put(Job& job, const at::Tensor& input, const IndexList& list,
                              const at::Tensor& values, bool accumulates) {
  const MaskSubscript subscript(input, list);
  GEMCUT_REQUIRE(subscript.verdict());
  GEMCUT_REQUIRE(judge_writable(input));
  GEMCUT_REQUIRE(judge_writable(values));
  if (!accumulates && values.numel() == 1 && values.is_cpu()) {
    return take_fill(job, input, subscript.mask_to_broadcast(), element_for(values.item(), input),
                     input.sizes());
  }
  if (accumulates && input.is_complex()) return Verdict::dtype;
  const std::int64_t own_dim =
      values.dim() - (input.dim() - subscript.mask().dim() + 1 - subscript.dim());
  const std::int64_t given = own_dim < 0 ? 1 : values.size(own_dim);
  const at::DimVector sizes = subscript.sizes_for(given);
  if (values.scalar_type() != input.scalar_type() || values.device() != input.device() ||
      !at::is_expandable_to(values.sizes(), sizes)) {
    return Verdict::arguments;
  }
  if ((accumulates || given != 1) && is_being_captured(input)) return Verdict::capture;
  return job.take(
      input.device(), {{input.sizes(), input.scalar_type()}}, [&](const Context& context) {
        if (accumulates) return add_where_true(input, subscript, values, context);
        const Moves moves(input, true);
        masked_assign(
            moves.output(input), subscript.dim(), input_view(subscript.mask()),
            moves.input(values.sizes() == at::IntArrayRef(sizes) ? values : values.expand(sizes)),
            {}, context);
      });
}

}  // namespace gemcut::torch_adapter::mask_family
