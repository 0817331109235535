#include "core/rows.h"

#include <algorithm>
#include <cstdlib>

namespace gemcut {

Rows Rows::along(const View& view, int axis, const MemoryOrder& order) {
  const std::int64_t length = view.rank() == 0 ? 1 : view.sizes()[axis];
  Rows rows = packed(view.data(), size_of(view.dtype()), 1, length);
  if (length > 1) rows.step = view.strides()[axis];
  for (const int dim : order) {
    if (dim != axis) rows.add(view.sizes()[dim], {view.strides()[dim]});
  }
  return rows;
}

void Rows::offsets(std::int64_t first, int number, std::int64_t* result) const {
  for_each_run(first, number, [result, stride = pitch()](auto done, auto start, std::int64_t run) {
    for (std::int64_t i = 0; i < run; ++i, start += stride) result[done + i] = start;
  });
}

bool Rows::is_interleaved() const { return count > 1 && std::abs(pitch()) < std::abs(step); }

bool Rows::starts_at_multiples_of(std::int64_t size, int first_axis) const {
  return std::all_of(axes + first_axis, axes + rank,
                     [&](const Axis& axis) { return axis.step[0] % size == 0; });
}

const char* Rows::layout_name() const {
  if (step == 1) return "contiguous";
  return is_interleaved() ? "interleaved" : "strided";
}

}  // namespace gemcut
