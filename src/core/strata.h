// Random subsamples that come in the order of their row.
#pragma once

#include <chrono>
#include <cstdint>

#include "core/portable.h"

namespace gemcut {

/// Differs from call to call, so that no input is a bad one for a subsample. Results never depend
/// on it.
inline std::uint32_t fresh_seed() {
  return static_cast<std::uint32_t>(std::chrono::steady_clock::now().time_since_epoch().count());
}

/// One place at random from each of `count` equal parts of `length` places. The parts end between
/// places where they must, so that every place is equally likely: with parts of whole places,
/// ordered or periodic data would bias every subsample alike. Two neighbouring parts may give the
/// same place.
class Strata {
 public:
  GEMCUT_PORTABLE Strata(std::uint32_t length, std::uint32_t count, std::uint32_t seed)
      : size_((std::uint64_t{length} << 32) / count), seed_(seed) {}

  [[nodiscard]] GEMCUT_PORTABLE std::uint32_t position(std::uint32_t stratum) const {
    std::uint32_t hash = (seed_ + stratum) * 0x9E3779B1U;
    hash = (hash ^ hash >> 15) * 0x85EBCA6BU;
    hash = (hash ^ hash >> 13) * 0xC2B2AE35U;
    const std::uint64_t within = (size_ >> 32) * hash + ((size_ & UINT32_MAX) * hash >> 32);
    return static_cast<std::uint32_t>((stratum * size_ + within) >> 32);
  }

 private:
  std::uint64_t size_;  ///< With 32 fractional bits.
  std::uint32_t seed_;
};

}  // namespace gemcut
