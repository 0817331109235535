// The float32 loops of the fused family that are compiled once per instruction set. Their lines
// have room for whole vectors, which they may read and write.
#pragma once

#include <cstdint>

#include "cpu/isa.h"
#include "gemcut/fused.h"

namespace gemcut::cpu {

struct NormLine {
  bool centers;
  float epsilon;
  float weight_offset;
  const float* weight;  ///< Either may be null.
  const float* bias;
};

struct FusedKernels {
  static const FusedKernels& of(Isa isa);

  void (*standardize)(const float* input, const NormLine& norm, std::int64_t count, float* output);
  /// Writes `count` elements and no more.
  void (*rotate)(const float* input, const float* cosines, const float* sines, RotaryPairs pairs,
                 std::int64_t count, float* output);
  /// `values` may be null.
  void (*activate)(const float* gates, const float* values, Activation activation,
                   std::int64_t count, float* output);
  /// Makes integers whose products with any int8 row add up within int32, and returns the value of
  /// their unit. The rest of their last vector is zeros.
  float (*quantize)(const float* input, std::int64_t count, std::int16_t* output);
  /// Turns int32 sums into floats, in place.
  void (*rescale)(float* sums, float unit, const float* scales, std::int64_t count);
};

}  // namespace gemcut::cpu
