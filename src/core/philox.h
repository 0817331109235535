// Philox4x32-10 (Salmon et al., 2011), with the layout of counters that cuRAND gives it.
#pragma once

#include <cstdint>

#include "core/portable.h"

namespace gemcut {

struct PhiloxBlock {
  std::uint32_t words[4];
};

/// The four words at place `counter` of the subsequence `lane`.
GEMCUT_PORTABLE PhiloxBlock philox(std::uint64_t seed, std::uint64_t counter, std::uint64_t lane) {
  const auto low = [](std::uint64_t pair) { return static_cast<std::uint32_t>(pair); };
  const auto high = [](std::uint64_t pair) { return static_cast<std::uint32_t>(pair >> 32); };
  std::uint32_t a = low(counter);
  std::uint32_t b = high(counter);
  std::uint32_t c = low(lane);
  std::uint32_t d = high(lane);
  for (std::uint32_t round = 0; round < 10; ++round) {
    const std::uint64_t first = std::uint64_t{0xD2511F53} * a;
    const std::uint64_t second = std::uint64_t{0xCD9E8D57} * c;
    a = high(second) ^ b ^ (low(seed) + round * 0x9E3779B9);
    b = low(second);
    c = high(first) ^ d ^ (high(seed) + round * 0xBB67AE85);
    d = low(first);
  }
  return {{a, b, c, d}};
}

}  // namespace gemcut
