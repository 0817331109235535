#include "gemcut/detail/layout.h"

#include <cstdlib>

#include "core/loop.h"

namespace gemcut::detail {
namespace {

struct ByteRange {
  std::uintptr_t begin;
  std::uintptr_t end;
};

ByteRange bytes_of(const View& view) {
  const auto start = reinterpret_cast<std::uintptr_t>(view.data());
  const int width = size_of(view.dtype());
  ByteRange range{.begin = start, .end = start + width};
  for (int dim = 0; dim < view.rank(); ++dim) {
    const std::int64_t reach = (view.sizes()[dim] - 1) * view.strides()[dim] * width;
    (reach < 0 ? range.begin : range.end) += reach;
  }
  return range;
}

}  // namespace

bool may_overlap(const View& first, const View& second) {
  if (first.element_count() == 0 || second.element_count() == 0) return false;
  const ByteRange a = bytes_of(first);
  const ByteRange b = bytes_of(second);
  return a.begin < b.end && b.begin < a.end;
}

bool may_overlap_itself(const View& view) {
  if (view.element_count() == 0) return false;
  std::int64_t reach = 0;
  for (const int dim : MemoryOrder(view)) {
    const std::int64_t stride = std::abs(view.strides()[dim]);
    if (stride <= reach) return true;
    reach += (view.sizes()[dim] - 1) * stride;
  }
  return false;
}

std::optional<std::int64_t> even_spacing(const View& view) {
  if (view.element_count() <= 1) return 1;
  const Loop<1> loop = in_memory_order(view);
  return loop.rank == 1 ? std::optional(loop.axes[0].step[0]) : std::nullopt;
}

}  // namespace gemcut::detail
