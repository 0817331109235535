#pragma once

#include <cstdint>
#include <type_traits>

namespace gemcut {

enum class DType : std::uint8_t {
  boolean,
  int8,
  uint8,
  int16,
  uint16,
  int32,
  uint32,
  int64,
  uint64,
  float16,
  bfloat16,
  float32,
  float64,
};

/// Bytes per element.
constexpr int size_of(DType dtype) {
  switch (dtype) {
    case DType::boolean:
    case DType::int8:
    case DType::uint8:
      return 1;
    case DType::int16:
    case DType::uint16:
    case DType::float16:
    case DType::bfloat16:
      return 2;
    case DType::int32:
    case DType::uint32:
    case DType::float32:
      return 4;
    case DType::int64:
    case DType::uint64:
    case DType::float64:
      break;
  }
  return 8;
}

/// The dtype of a built-in arithmetic type.
template <class T>
  requires std::is_arithmetic_v<T> && (sizeof(T) <= 8)
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<std::remove_cv_t<T>, bool>) {
    return DType::boolean;
  } else if constexpr (std::is_floating_point_v<T>) {
    return sizeof(T) == 4 ? DType::float32 : DType::float64;
  } else if constexpr (sizeof(T) == 1) {
    return std::is_signed_v<T> ? DType::int8 : DType::uint8;
  } else if constexpr (sizeof(T) == 2) {
    return std::is_signed_v<T> ? DType::int16 : DType::uint16;
  } else if constexpr (sizeof(T) == 4) {
    return std::is_signed_v<T> ? DType::int32 : DType::uint32;
  } else {
    return std::is_signed_v<T> ? DType::int64 : DType::uint64;
  }
}

}  // namespace gemcut
