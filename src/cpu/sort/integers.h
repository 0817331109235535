// Sorts plain integers in place: vectorised quicksort, down to pieces that a network finishes.
#pragma once

#include <cstdint>
#include <span>

#include "cpu/isa.h"

namespace gemcut::cpu {

/// Rows that a network sorts at once, each in its own lane.
inline constexpr int kNetworkLaneBits = 4;
inline constexpr int kNetworkLanes = 1 << kNetworkLaneBits;

struct Comparator {
  std::uint16_t low;
  std::uint16_t high;
};

inline constexpr std::size_t kMaxPivotSubsample = 1024;

template <class Key>
struct IntegerKernels {
  static const IntegerKernels& of(Isa isa);

  void (*sort)(std::span<Key> keys);
  /// Moves the keys below `pivot` to the front, and returns their number.
  std::size_t (*partition)(std::span<Key> keys, Key pivot);
  /// A key that about `share` of them are below, judged by `subsample_size` of them.
  Key (*estimate)(std::span<const Key> keys, double share, std::size_t subsample_size);
  /// Each comparator orders two groups of `kNetworkLanes` keys, lane by lane.
  void (*run_network)(std::span<const Comparator> network, Key* keys);
};

}  // namespace gemcut::cpu
