// Random words to numbers, compiled once per instruction set. A float takes one word, and a double
// two.
#pragma once

#include <cstdint>

#include "cpu/isa.h"
#include "gemcut/noise.h"

namespace gemcut::cpu {

template <class Real>
struct RealKernels {
  void (*uniforms)(const std::uint32_t* words, int count, Real low, Real span, Real* numbers);
  /// In whole groups of 16.
  void (*normals)(const std::uint32_t* words, int count, Real mean, Real deviation, Real* numbers);
  /// The probabilities are `step` apart, which is 0 or 1. Returns whether all are from 0 to 1.
  bool (*trials)(const std::uint32_t* words, int count, const Real* probabilities, int step,
                 std::uint8_t* outcomes);
};

struct NoiseKernels {
  static const NoiseKernels& of(Isa isa);

  RealKernels<float> floats;
  RealKernels<double> doubles;
  void (*integers)(const std::uint32_t* words, int count, Integers integers, std::int64_t* numbers);
};

}  // namespace gemcut::cpu
