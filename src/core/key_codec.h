// The one definition of order: an element's bits become a signed integer that compares as the
// element should. Dtype and direction are masks, so kernels are compiled once per width.
#pragma once

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "core/portable.h"
#include "gemcut/dtype.h"

namespace gemcut {

/// The key of an element whose bits are held in the unsigned type `Bits`.
template <class Bits>
using KeyOf = std::conditional_t<sizeof(Bits) == 8, std::int64_t, std::int32_t>;

/// The masks apply to the element's bits once they are sign-extended to the key's width.
struct KeyCodec {
  std::int64_t magnitude_mask;
  std::int64_t negative_mask;  ///< The sign of a float; zero for integers, which need no negation.
  std::int64_t max_magnitude;  ///< Anything above it is a NaN.
  std::int64_t nan_key;
  std::int64_t flip;  ///< Complements for descending order, and centres unsigned numbers on zero.
  int bits;           ///< How many low bits of a key can differ from those of another.

  static KeyCodec of(DType dtype, bool descending);
  /// Orders by the low `bits` bits, read as unsigned.
  static KeyCodec of_low_bits(int width, int bits, bool descending);

  template <class Bits>
  [[nodiscard]] GEMCUT_PORTABLE KeyOf<Bits> encode(Bits element) const {
    using Key = KeyOf<Bits>;
    const auto extended = static_cast<Key>(static_cast<std::make_signed_t<Bits>>(element));
    const Key magnitude = extended & static_cast<Key>(magnitude_mask);
    const Key number = (extended & static_cast<Key>(negative_mask)) != 0 ? -magnitude : magnitude;
    const bool is_nan = magnitude > static_cast<Key>(max_magnitude);
    return (is_nan ? static_cast<Key>(nan_key) : number) ^ static_cast<Key>(flip);
  }

  template <class Bits>
  [[nodiscard]] GEMCUT_PORTABLE bool is_nan(Bits element) const {
    using Key = KeyOf<Bits>;
    return is_float() && static_cast<Key>(element & static_cast<Bits>(magnitude_mask)) >
                             static_cast<Key>(max_magnitude);
  }

  /// An element that no other sorts after.
  template <class Bits>
  [[nodiscard]] Bits last_element() const {
    constexpr Bits kSign = Bits{1} << (8 * sizeof(Bits) - 1);
    const auto minus_infinity = static_cast<Bits>(max_magnitude | negative_mask);
    return std::ranges::max(
        {Bits{0}, kSign, static_cast<Bits>(kSign - 1), static_cast<Bits>(-1), minus_infinity}, {},
        [this](Bits element) { return encode(element); });
  }

  /// The key as an unsigned number in the low `bits` bits, for radix digits.
  template <class Bits>
  [[nodiscard]] GEMCUT_PORTABLE auto encode_unsigned(Bits element) const {
    using Unsigned = std::make_unsigned_t<KeyOf<Bits>>;
    return static_cast<Unsigned>(encode(element)) ^ (Unsigned{1} << (8 * sizeof(Bits) - 1));
  }

  [[nodiscard]] GEMCUT_PORTABLE bool is_float() const { return negative_mask != 0; }

  bool operator==(const KeyCodec&) const = default;
};

}  // namespace gemcut
