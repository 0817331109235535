// Random samples that come in the order of their row.
#pragma once

#include <chrono>
#include <cstdint>

#include "core/portable.h"

namespace gemcut {

/// Differs from call to call, so that no input is a bad one for a sample. Results never depend on
/// it.
inline std::uint32_t fresh_seed() {
  return static_cast<std::uint32_t>(std::chrono::steady_clock::now().time_since_epoch().count());
}

/// One place at random from each of `count` equal parts of `length` places.
class Strata {
 public:
  GEMCUT_PORTABLE Strata(std::uint32_t length, std::uint32_t count, std::uint32_t seed)
      : size_(length / count), longer_(length % count), seed_(seed) {}

  [[nodiscard]] GEMCUT_PORTABLE std::uint32_t position(std::uint32_t stratum) const {
    std::uint32_t hash = (seed_ + stratum) * 0x9E3779B1U;
    hash = (hash ^ hash >> 15) * 0x85EBCA6BU;
    hash = (hash ^ hash >> 13) * 0xC2B2AE35U;
    const bool is_longer = stratum < longer_;
    const std::uint64_t scaled = std::uint64_t{hash} * (size_ + (is_longer ? 1 : 0));
    return stratum * size_ + (is_longer ? stratum : longer_) +
           static_cast<std::uint32_t>(scaled >> 32);
  }

 private:
  std::uint32_t size_;
  std::uint32_t longer_;
  std::uint32_t seed_;
};

}  // namespace gemcut
