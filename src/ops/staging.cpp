#include "ops/staging.h"

#include "core/rows.h"
#include "cpu/copy_rows.h"
#include "cuda/memory.h"
#include "ops/devices.h"

namespace gemcut {

namespace {

/// The same elements in the same order, with neighbouring dimensions joined where one stride
/// serves.
View with_fewest_dims(const View& view) {
  std::array<std::int64_t, kMaxRank> sizes;
  std::array<std::int64_t, kMaxRank> strides;
  std::size_t rank = 0;
  for (int dim = 0; dim < view.rank(); ++dim) {
    const std::int64_t size = view.sizes()[dim];
    if (size == 1) continue;
    if (rank == 0 || strides[rank - 1] != size * view.strides()[dim]) sizes[rank++] = 1;
    sizes[rank - 1] *= size;
    strides[rank - 1] = view.strides()[dim];
  }
  return {view.data(), view.dtype(), Dims(std::span(sizes).first(rank)),
          Dims(std::span(strides).first(rank)), view.device()};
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
    : context_(context), data_(view.data()) {
  if (is_row_major(view)) return;
  view_ = with_fewest_dims(view);
  scratch_.emplace(static_cast<Allocator&>(*this), [&](Scratch::Cutter& cutter) {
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

void* Staged::allocate(std::size_t bytes) {
  if constexpr (kHasCuda) {
    if (view_->device().kind == Device::Kind::cuda) {
      return cuda::allocate(bytes, view_->device().index, context_);
    }
  }
  return cpu::Workers(context_).allocator().allocate(bytes);
}

void Staged::deallocate(void* block, std::size_t bytes) noexcept {
  if constexpr (kHasCuda) {
    if (view_->device().kind == Device::Kind::cuda) return cuda::deallocate(block, bytes, context_);
  }
  cpu::Workers(context_).allocator().deallocate(block, bytes);
}

}  // namespace gemcut
