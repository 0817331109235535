// The loops of the random family that are compiled once per instruction set.
#pragma once

#include <cmath>
#include <cstdint>
#include <span>

#include "cpu/isa.h"
#include "gemcut/detail/draws.h"

namespace gemcut::cpu {

/// Numbers that are made at once. They and their words stay in the L1 cache.
inline constexpr int kDrawBlock = 512;

/// The uniform number in [0, 1) that two words stand for.
inline double uniform_from(const std::uint32_t* pair) {
  const std::uint64_t bits = (std::uint64_t{pair[0]} << 32 | pair[1]) & ((1ULL << 53) - 1);
  return static_cast<double>(static_cast<std::int64_t>(bits)) * 0x1p-53;
}

inline double exponential_from(const std::uint32_t* pair) {
  return -std::log1p(-uniform_from(pair));
}

/// No `count` here exceeds `kDrawBlock`, unless it is 64 bits wide.
struct RandomKernels {
  static const RandomKernels& of(Isa isa);

  /// Replaces the twister's words by the next ones.
  void (*twist)(std::uint32_t* state);
  void (*temper)(const std::uint32_t* state, std::int64_t count, std::uint32_t* words);
  /// Blocks of four words, along a counter of lane 0.
  void (*run_philox)(std::uint64_t seed, std::uint64_t counter, int count, std::uint32_t* words);

  /// Word i becomes its remainder by `divisor - i`, which is at least 2.
  void (*take_remainders)(std::uint32_t* words, int count, std::uint32_t divisor);
  /// `exponential_from` each pair of words, times `scale` and rounded to float.
  void (*make_exponentials)(const std::uint32_t* pairs, int count, double scale,
                            float* exponentials);

  /// Whether all are finite, and none is below zero.
  bool (*are_weights)(const void* weights, DType dtype, std::int64_t count);
  /// For the two 16-bit dtypes.
  void (*widen)(const std::uint16_t* weights, DType dtype, int count, float* floats);
  /// Lists at least those positive weights whose key, before its last rounding, is above `bar`.
  /// Returns their number.
  int (*filter_floats)(const float* weights, const std::uint32_t* pairs, int count, float bar,
                       int* passed);
  int (*filter_doubles)(const double* weights, const std::uint32_t* pairs, int count, double bar,
                        int* passed);
};

}  // namespace gemcut::cpu
