#pragma once

#include "core/portable.h"

namespace gemcut {

/// Calls `visit(low, high)` for each comparator of Batcher's merge exchange, which sorts any number
/// of wires (Knuth's algorithm 5.2.2M).
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
template <class Visit>
GEMCUT_PORTABLE constexpr void for_each_comparator(int wires, Visit&& visit) {
  int top = 1;
  while (2 * top < wires) top *= 2;
  for (int bit = top; bit > 0; bit /= 2) {
    for (int reach = 2 * top; reach > bit; reach /= 2) {
      const bool is_first = reach == 2 * top;
      const int distance = is_first ? bit : reach - bit;
      for (int low = 0; low + distance < wires; ++low) {
        if (((low & bit) == 0) == is_first) visit(low, low + distance);
      }
    }
  }
}

}  // namespace gemcut
