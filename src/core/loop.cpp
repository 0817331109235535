#include "core/loop.h"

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

Loop<1> in_row_major_order(const View& view) {
  Loop<1> loop;
  for (int dim = view.rank() - 1; dim >= 0; --dim)
    loop.add(view.sizes()[dim], {view.strides()[dim]});
  return loop;
}

Loop<1> in_memory_order(const View& view) {
  return Loop<1>::over(view, [&](int dim) { return Offsets<1>{view.strides()[dim]}; });
}

}  // namespace gemcut
