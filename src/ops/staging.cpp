#include "ops/staging.h"

#include "core/rows.h"
#include "cpu/copy_rows.h"
#include "cuda/memory.h"
#include "gemcut/detail/layout.h"

namespace gemcut {

namespace {

/// The same elements in the same order, with neighbouring dimensions joined where one stride
/// serves.
View with_fewest_dims(const View& view) {
  const Loop<1> loop = in_row_major_order(view);
  Dims sizes = detail::zeros(loop.rank);
  Dims strides = sizes;
  for (int axis = 0; axis < loop.rank; ++axis) {
    sizes[loop.rank - 1 - axis] = loop.axes[axis].size;
    strides[loop.rank - 1 - axis] = loop.axes[axis].step[0];
  }
  return {view.data(), view.dtype(), sizes, strides, view.device()};
}

}  // namespace

bool is_row_major(const View& view) {
  std::int64_t stride = 1;
  for (int dim = view.rank() - 1; dim >= 0 && view.element_count() > 0; --dim) {
    if (view.sizes()[dim] > 1 && view.strides()[dim] != stride) return false;
    stride *= view.sizes()[dim];
  }
  return true;
}

View with_axis_first(const View& view, int axis) {
  Dims sizes = view.sizes();
  Dims strides = view.strides();
  for (int dim = axis; dim > 0; --dim) {
    std::swap(sizes[dim], sizes[dim - 1]);
    std::swap(strides[dim], strides[dim - 1]);
  }
  return {view.data(), view.dtype(), sizes, strides, view.device()};
}

Staged::Staged(const View& view, Use use, const Context& context)
    : context_(context), allocator_(view.device(), context), data_(view.data()) {
  if (is_row_major(view)) return;
  view_ = with_fewest_dims(view);
  scratch_.emplace(allocator_, [&](Scratch::Cutter& cutter) {
    data_ = cutter.take<std::byte>(view.element_count() * size_of(view.dtype()));
  });
  if (use == Use::input) copy(true);
}

void Staged::write_back() const {
  if (scratch_) copy(false);
}

void Staged::copy(bool is_inward) const {
  constexpr std::int64_t kLeastRowLength = 32;
  const View packed(data_, view_->dtype(), view_->sizes(), View::row_major_strides(view_->sizes()),
                    view_->device());
  // Rows along one side's fastest dimension, numbered along the other's, suit both, if they are
  // long.
  const Dims& sizes = view_->sizes();
  const MemoryOrder packed_order(packed);
  const MemoryOrder own_order(*view_);
  int axis = *packed_order.begin();
  if (sizes[axis] < kLeastRowLength) axis = *own_order.begin();
  if (sizes[axis] < kLeastRowLength)
    axis = std::ranges::max(own_order, {}, [&](int dim) { return sizes[dim]; });
  const MemoryOrder& order = axis == *own_order.begin() ? packed_order : own_order;
  const Rows from = Rows::along(is_inward ? *view_ : packed, axis, order);
  const Rows to = Rows::along(is_inward ? packed : *view_, axis, order);
  if constexpr (kHasCuda) {
    if (view_->device().kind == Device::Kind::cuda) {
      return cuda::copy_rows(from, to, view_->device().index, context_);
    }
  }
  cpu::copy_rows(from, to, cpu::Workers(context_));
}

}  // namespace gemcut
