// Small helpers that host and device code share.
#pragma once

#include <bit>
#include <cstdint>

#ifdef __CUDACC__
#define GEMCUT_PORTABLE __host__ __device__ __forceinline__
#else
#define GEMCUT_PORTABLE inline
#endif

/// Put this before a loop in which no step reads what an earlier one wrote. The compiler may then
/// use vectors, even if an output is the same array as an input.
#ifdef __clang__
#define GEMCUT_INDEPENDENT_STEPS _Pragma("clang loop vectorize(assume_safety)")
#else
#define GEMCUT_INDEPENDENT_STEPS _Pragma("GCC ivdep")
#endif

namespace gemcut {

template <class T>
GEMCUT_PORTABLE constexpr T ceil_div(T dividend, std::type_identity_t<T> divisor) {
  return (dividend + divisor - 1) / divisor;
}

template <class T>
GEMCUT_PORTABLE constexpr T round_up(T value, std::type_identity_t<T> multiple) {
  return ceil_div(value, multiple) * multiple;
}

/// Bits needed to write a value that is not negative.
template <class T>
GEMCUT_PORTABLE int bit_width(T value) {
#ifdef __CUDA_ARCH__
  return sizeof(T) == 8 ? 64 - __clzll(static_cast<long long>(value))
                        : 32 - __clz(static_cast<int>(value));
#else
  return static_cast<int>(std::bit_width(static_cast<std::uint64_t>(value)));
#endif
}

/// Calls `function` with a zero of the unsigned type that is `width` bytes wide.
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
template <class Function>
GEMCUT_PORTABLE decltype(auto) with_width(int width, Function&& function) {
  switch (width) {
    case 1:
      return function(std::uint8_t{});
    case 2:
      return function(std::uint16_t{});
    case 4:
      return function(std::uint32_t{});
    default:
      return function(std::uint64_t{});
  }
}

/// 16 bytes that move together: a complex128, or the widest access of a GPU's thread.
struct alignas(16) WideElement {
  std::uint64_t halves[2];
};

/// `with_width`, also for 16 bytes.
template <class Function>
void with_any_width(int width, const Function& function) {
  if (width == sizeof(WideElement)) return function(WideElement{});
  with_width(width, function);
}

}  // namespace gemcut
