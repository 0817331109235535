#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace gemcut::cpu {

/// For one of many runs that follow each other in memory. `memcpy` may start at such a run's end,
/// and the processor then stops prefetching.
inline void copy_forwards(std::byte* to, const std::byte* from, std::int64_t bytes) {
  constexpr std::int64_t kLine = 64;
  constexpr std::int64_t kLongest = 16 << 10;
  if (bytes < kLine || bytes > kLongest) return static_cast<void>(std::memcpy(to, from, bytes));
  for (std::int64_t at = 0; at + kLine < bytes; at += kLine) {
    std::memcpy(to + at, from + at, kLine);
    asm volatile("");  // Or the compiler would make this loop a call of `memcpy`.
  }
  std::memcpy(to + bytes - kLine, from + bytes - kLine, kLine);
}

}  // namespace gemcut::cpu
