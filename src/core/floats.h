// Reads and writes the four floating-point dtypes, on the host and on a GPU.
#pragma once

#include <cstdint>
#include <cstring>

#include "core/portable.h"
#include "gemcut/dtype.h"

namespace gemcut {

template <class To, class From>
GEMCUT_PORTABLE To same_bits(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

constexpr bool is_float(DType dtype) { return dtype >= DType::float16; }

/// Exact, for the three dtypes that a float holds.
GEMCUT_PORTABLE float float_from(DType dtype, std::uint32_t bits) {
  if (dtype == DType::float32) return same_bits<float>(bits);
  if (dtype == DType::bfloat16) return same_bits<float>(bits << 16);
  const std::uint32_t magnitude = bits & 0x7FFF;
  const std::uint32_t rebias = magnitude >= 0x7C00 ? 224U << 23 : 112U << 23;
  const float size = magnitude < 0x400 ? static_cast<float>(magnitude) * 0x1p-24F
                                       : same_bits<float>((magnitude << 13) + rebias);
  return same_bits<float>(same_bits<std::uint32_t>(size) | (bits & 0x8000) << 16);
}

/// Rounds to the nearest, and a tie to even.
GEMCUT_PORTABLE std::uint32_t bits_from(DType dtype, float number) {
  const auto bits = same_bits<std::uint32_t>(number);
  if (dtype == DType::float32) return bits;
  const std::uint32_t magnitude = bits & 0x7FFFFFFF;
  if (magnitude > 0x7F800000) return 0x7FFF;  // A NaN in both.
  const auto drop = [](std::uint32_t value, int count) {
    return (value + (1U << (count - 1)) - 1 + (value >> count & 1)) >> count;
  };
  if (dtype == DType::bfloat16) return drop(bits, 16);
  const std::uint32_t sign = bits >> 16 & 0x8000;
  if (magnitude >= 143U << 23) return sign | 0x7C00;
  if (magnitude >= 113U << 23) return sign | drop(magnitude - (112U << 23), 13);
  // Near 0.5, a float's last place is worth as much as a subnormal float16's. So this addition does
  // the rounding.
  return sign | (same_bits<std::uint32_t>(same_bits<float>(magnitude) + 0.5F) - 0x3F000000);
}

GEMCUT_PORTABLE double double_at(const void* array, DType dtype, std::int64_t index) {
  if (dtype == DType::float64) return static_cast<const double*>(array)[index];
  if (dtype == DType::float32) return static_cast<const float*>(array)[index];
  return float_from(dtype, static_cast<const std::uint16_t*>(array)[index]);
}

}  // namespace gemcut
