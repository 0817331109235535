// Compares elements at their own width.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "problems/extrema.h"

namespace gemcut::cpu {

/// Stands for float16 and bfloat16, which are compared as integers.
struct Half {};

/// A key is an element with its bits flipped, read as a `Number`. For a `Half`, the key is its
/// signed magnitude, and a NaN has the greatest key.
template <class Number>
struct Ranking {
  static constexpr bool kIsHalf = std::is_same_v<Number, Half>;
  static constexpr bool kIsFloat = std::is_floating_point_v<Number>;
  using Key = std::conditional_t<kIsHalf, std::int16_t, Number>;
  using Element = std::make_unsigned_t<std::conditional_t<
      kIsFloat, std::conditional_t<sizeof(Key) == 4, std::int32_t, std::int64_t>, Key>>;
  static constexpr Key kTop = std::numeric_limits<Key>::max();

  Element flip;
  Element infinity;  ///< Of a Half.

  static Ranking of(const Extreme& extreme) {
    return {.flip = static_cast<Element>(extreme.flip()),
            .infinity = static_cast<Element>(KeyCodec::of(extreme.dtype, false).max_magnitude)};
  }

  [[nodiscard]] Key key(Element element) const {
    const auto flipped = std::bit_cast<Key>(static_cast<Element>(element ^ flip));
    if constexpr (kIsHalf) {
      const int magnitude = element & kTop;
      const int sign = flipped >> 15;
      return magnitude > infinity ? kTop : static_cast<Key>((magnitude ^ sign) - sign);
    } else {
      return flipped;
    }
  }

  /// The element that has this key. All NaNs come back as the same NaN.
  [[nodiscard]] Element element(Key key) const {
    if constexpr (kIsHalf) {
      return static_cast<Element>((key < 0 ? 0x8000 - key : key) ^ flip);
    } else if constexpr (kIsFloat) {
      return std::bit_cast<Element>(std::isnan(key) ? std::numeric_limits<Key>::quiet_NaN() : key) ^
             flip;
    } else {
      return std::bit_cast<Element>(key) ^ flip;
    }
  }

  /// The key of an element that beats no other.
  [[nodiscard]] Key lowest() const {
    if constexpr (kIsHalf) {
      return static_cast<Key>(-infinity);
    } else if constexpr (kIsFloat) {
      return -std::numeric_limits<Key>::infinity();
    } else {
      return std::numeric_limits<Key>::min();
    }
  }

  /// A NaN beats every number, and no other NaN.
  static bool beats(Key key, Key other) {
    if constexpr (kIsFloat) {
      return !(key <= other) && !std::isnan(other);
    } else {
      return key > other;
    }
  }

  static Key better(Key key, Key other) { return beats(key, other) ? key : other; }

  /// The better key, with +0 above -0, so that the order of merging doesn't show.
  static Key merged(Key key, Key other) {
    if constexpr (kIsFloat) {
      if (key == other) {
        return std::bit_cast<Key>(std::bit_cast<Element>(key) & std::bit_cast<Element>(other));
      }
    }
    return better(key, other);
  }
};

template <class Function>
void with_ranking(const Extreme& extreme, const Function& function) {
  switch (extreme.dtype) {
    case DType::float16:
    case DType::bfloat16:
      return function(Ranking<Half>::of(extreme));
    case DType::float32:
      return function(Ranking<float>::of(extreme));
    case DType::float64:
      return function(Ranking<double>::of(extreme));
    default:
      with_width(size_of(extreme.dtype), [&]<class Bits>(Bits) {
        function(Ranking<std::make_signed_t<Bits>>::of(extreme));
      });
  }
}

}  // namespace gemcut::cpu
