#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace gemcut::cpu {

/// A prefetch never faults, so its index needs no check.
inline void prefetch_unchecked(const std::byte* table, std::uint64_t offset) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): adding to the pointer might overflow.
  __builtin_prefetch(reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(table) + offset));
}

/// Fetches the start of an item. The processor then sees for itself that the rest is wanted.
inline void prefetch_item(const std::byte* item, std::int64_t bytes) {
  constexpr std::int64_t kLine = 64;
  constexpr std::int64_t kMostBytes = 8 * kLine;
  const std::int64_t end = std::min(bytes, kMostBytes);
  for (std::int64_t at = 0; at < end; at += kLine) __builtin_prefetch(item + at);
  __builtin_prefetch(item + end - 1);
}

}  // namespace gemcut::cpu
