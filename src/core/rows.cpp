#include "core/rows.h"

#include <algorithm>
#include <cstdlib>

namespace gemcut {

MemoryOrder::MemoryOrder(const View& view) {
  const auto stride = [&](int dim) { return std::abs(view.strides()[dim]); };
  for (int dim = view.rank() - 1; dim >= 0; --dim) {
    if (view.sizes()[dim] <= 1) continue;
    int slot = count_++;
    for (; slot > 0 && stride(dims_[slot - 1]) > stride(dim); --slot) dims_[slot] = dims_[slot - 1];
    dims_[slot] = dim;
  }
}

Rows Rows::along(const View& view, int axis, const MemoryOrder& order) {
  const std::int64_t length = view.rank() == 0 || axis == kNoAxis ? 1 : view.sizes()[axis];
  Rows rows = packed(view.data(), size_of(view.dtype()), 1, length);
  if (length > 1) rows.step = view.strides()[axis];
  for (const int dim : order) {
    if (dim != axis) rows.add_batch({.size = view.sizes()[dim], .stride = view.strides()[dim]});
  }
  return rows;
}

void Rows::add_batch(Batch next) {
  Batch& last = batches[batch_rank - 1];
  if (count == 1) {
    last = next;
  } else if (last.size * last.stride == next.stride) {
    last.size *= next.size;
  } else {
    batches[batch_rank++] = next;
  }
  count *= next.size;
}

void Rows::offsets(std::int64_t first, int number, std::int64_t* result) const {
  for_each_run(first, number,
               [result, stride = batches[0].stride](auto done, auto start, std::int64_t run) {
                 for (std::int64_t i = 0; i < run; ++i, start += stride) result[done + i] = start;
               });
}

bool Rows::is_interleaved() const {
  return count > 1 && std::abs(batches[0].stride) < std::abs(step);
}

}  // namespace gemcut
