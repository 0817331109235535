// Squeezes the keys of one row into a few bits, in order: a smaller key never has a larger prefix.
//
// A key is split into a sign and a magnitude, and only the row's own range of non-zero magnitudes
// is scaled. That skips the exponents between a row's smallest floats and zero, which are half of
// all keys, and it leaves zero, the commonest tie, a prefix to itself.
#pragma once

#include <cstdint>
#include <type_traits>

#include "core/portable.h"

namespace gemcut {

template <class Key>
struct MagnitudeRange {
  static constexpr Key kLargest = static_cast<Key>(~std::make_unsigned_t<Key>{0} >> 1);

  Key below_lowest = kLargest;  ///< The lowest non-zero magnitude, less one.
  Key highest = 0;

  /// Zero for the keys 0 and -1, which is where a float's zero goes in the two directions.
  GEMCUT_PORTABLE static Key magnitude(Key key) { return key ^ (key >> (8 * sizeof(Key) - 1)); }

  GEMCUT_PORTABLE void include(Key key) {
    const Key size = magnitude(key);
    include({.below_lowest = (size - 1) & kLargest, .highest = size});
  }

  GEMCUT_PORTABLE void include(const MagnitudeRange& other) {
    below_lowest = other.below_lowest < below_lowest ? other.below_lowest : below_lowest;
    highest = other.highest > highest ? other.highest : highest;
  }
};

template <class Key>
struct KeyPrefix {
  Key lowest;
  int shift;
  std::int32_t limit;  ///< Prefixes lie in [-limit, limit).

  /// The finest scale whose prefixes fit a signed number of `bits` bits, from 3 to 31.
  GEMCUT_PORTABLE static KeyPrefix fit(const MagnitudeRange<Key>& range, int bits) {
    const Key lowest = range.highest == 0 ? 1 : range.below_lowest + 1;
    const Key span = range.highest == 0 ? 0 : range.highest - lowest;
    const int excess = bit_width(span) - (bits - 1);
    int shift = excess > 0 ? excess : 0;
    if ((span >> shift) + 2 > Key{1} << (bits - 1)) ++shift;
    return {
        .lowest = lowest, .shift = shift, .limit = static_cast<std::int32_t>(span >> shift) + 2};
  }

  /// Whether different keys always have different prefixes.
  [[nodiscard]] GEMCUT_PORTABLE bool is_exact() const { return shift == 0; }

  GEMCUT_PORTABLE std::int32_t operator()(Key key) const {
    const Key scaled = (MagnitudeRange<Key>::magnitude(key) - lowest) >> shift;
    const auto size = static_cast<std::int32_t>(scaled < 0 ? 0 : scaled + 1);
    return size ^ static_cast<std::int32_t>(key >> (8 * sizeof(Key) - 1));
  }
};

}  // namespace gemcut
