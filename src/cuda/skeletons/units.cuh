// A unit is what one thread moves at once: the most bytes, up to 16, that every address allows.
#pragma once

#include <cstdint>
#include <type_traits>

#include "core/portable.h"

namespace gemcut::cuda {

/// Collects addresses, strides and sizes, all in bytes.
class UnitFinder {
 public:
  void include(std::int64_t bytes) { bits_ |= bytes; }
  void include(const void* address) { include(reinterpret_cast<std::intptr_t>(address)); }

  [[nodiscard]] int bytes() const { return static_cast<int>(bits_ & -bits_); }

 private:
  std::int64_t bits_ = sizeof(uint4);
};

/// `with_width`, with a type that CUDA's loads and stores know for 16 bytes.
template <class Function>
void with_unit(int bytes, const Function& function) {
  if (bytes == sizeof(uint4)) return function(uint4{});
  with_width(bytes, function);
}

/// Turns every byte that is not zero into one.
template <class Unit>
__device__ __forceinline__ Unit as_booleans(Unit unit) {
  std::uint32_t words[ceil_div(sizeof(Unit), 4)]{};
  memcpy(words, &unit, sizeof(Unit));
#pragma unroll
  for (std::uint32_t& word : words) word = __vsetne4(word, 0);
  memcpy(&unit, words, sizeof(Unit));
  return unit;
}

}  // namespace gemcut::cuda
