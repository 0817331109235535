// In many virtual machines, a load must wait for every earlier store whose address is still
// unknown. A loop that loads the address of each store then takes twice as long as one that loads a
// few addresses first.
#pragma once

#include <array>

namespace gemcut::cpu {

/// Calls `use(place in its group, find(i))` for each `i` in order.
template <int Size = 4, class Number, class Find, class Use>
[[gnu::always_inline]] inline void in_groups(Number count, const Find& find, Use use) {
  Number first = 0;
  for (; first + Size <= count; first += Size) {
    std::array<decltype(find(first)), Size> found;
#pragma GCC unroll 8
    for (int i = 0; i < Size; ++i) found[i] = find(first + i);
#pragma GCC unroll 8
    for (int i = 0; i < Size; ++i) use(i, found[i]);
  }
  if constexpr (Size > 1) {
#pragma GCC unroll 1
    for (; first < count; ++first) use(0, find(first));
  }
}

}  // namespace gemcut::cpu
