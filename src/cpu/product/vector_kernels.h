// The float32 loops of the product family that are compiled once per instruction set.
#pragma once

#include <cstdint>

#include "cpu/isa.h"
#include "problems/product.h"

namespace gemcut::cpu {

/// The widest vector has this many lanes. The kernels' rows have room for whole vectors.
inline constexpr int kWidestLanes = 16;

/// Each sum takes its terms one by one, in order of depth.
struct OuterBlock {
  const float* first;
  std::int64_t first_pitch;
  const float* second;
  std::int64_t second_pitch;
  float* sums;
  std::int64_t sums_pitch;
  int rows;
  int columns;
  int depth;
  bool continues;  ///< From the sums as they are, and not from zero.
  bool adds;       ///< Its own sums to those, at the end.
};

struct Scores {
  float* numbers;
  std::int64_t count;
  float scale;
  const float* mask;  ///< May be null.
  bool is_mask_boolean;
};

struct Denominator {
  float center;
  float sum;
};

struct Filter {
  const float* taps;
  std::int64_t count;
  std::int64_t dilation;
  float bias;
};

struct ProductKernels {
  static const ProductKernels& of(Isa isa);

  void (*pair_up)(Pairing pairing, const OuterBlock& block);
  /// For row-major matrices whose every element is `lanes` numbers, one from each of a batch.
  void (*multiply_lanes)(const ProductProblem& problem, int lanes, const float* first,
                         const float* second, float* sums);
  /// `sums = scale * sums + addend_scale * addend`. The addend may be null.
  void (*blend)(float* sums, float scale, const float* addend, float addend_scale,
                std::int64_t count);
  /// `scores = tanh(scale * scores)`
  void (*squash)(float* scores, float scale, std::int64_t count);
  /// Replaces scores by their exponentials about the greatest, and the rest of their last vector by
  /// zeros.
  Denominator (*exponentiate)(const Scores& scores);
  void (*convolve)(const float* input, const Filter& filter, std::int64_t count, float* output);
};

}  // namespace gemcut::cpu
