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

void copy_elements(const View& from, const View& to, const Context& context) {
  constexpr std::int64_t kLeastRowLength = 32;
  // Rows along one side's fastest dimension, numbered along the other's, suit both, if they are
  // long.
  const bool leads_from = is_row_major(from);
  const Dims& sizes = to.sizes();
  const MemoryOrder first_order(leads_from ? from : to);
  const MemoryOrder other_order(leads_from ? to : from);
  int axis = *first_order.begin();
  if (sizes[axis] < kLeastRowLength) axis = *other_order.begin();
  if (sizes[axis] < kLeastRowLength)
    axis = std::ranges::max(other_order, {}, [&](int dim) { return sizes[dim]; });
  const MemoryOrder& order = axis == *other_order.begin() ? first_order : other_order;
  const Rows from_rows = Rows::along(from, axis, order);
  const Rows to_rows = Rows::along(to, axis, order);
  if constexpr (kHasCuda) {
    if (to.device().kind == Device::Kind::cuda) {
      return cuda::copy_rows(from_rows, to_rows, to.device().index, context);
    }
  }
  cpu::copy_rows(from_rows, to_rows, cpu::Workers(context));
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
  const View packed = row_major_like(*view_, data_);
  is_inward ? copy_elements(*view_, packed, context_) : copy_elements(packed, *view_, context_);
}

}  // namespace gemcut
