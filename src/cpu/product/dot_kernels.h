// Products as dot products, for a second matrix whose columns are contiguous, as a linear layer's
// weights are. It is read where it lies, and widened in registers.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/isa.h"
#include "gemcut/dtype.h"

namespace gemcut::cpu {

inline constexpr int kDotColumns = 4;
/// A dot product is summed in stretches of this depth, which bounds its rounding error.
inline constexpr int kDotDepth = 1024;

struct DotBlock {
  const std::byte* packed;  ///< The first matrix.
  std::int64_t packed_pitch;
  const std::byte* second;
  std::int64_t second_pitch;  ///< Both pitches count bytes.
  std::int64_t ahead;         ///< From `second` to what should be prefetched.
  void* sums;                 ///< float32 or int32.
  std::int64_t sums_pitch;
  int rows;
  int columns;  ///< A multiple of `kDotColumns`.
  int depth;    ///< A multiple of the kernels' step.
  /// Whether a tile's columns are from four parts of the block, which makes four long streams.
  bool is_spread;
  bool adds;
};

struct DotKernels {
  static const DotKernels& of(DType dtype, Isa isa);

  int step;
  int packed_width;
  int tile_rows;
  void (*pack)(const void* row, int depth, std::byte* packed);
  void (*multiply)(const DotBlock& block);
};

}  // namespace gemcut::cpu
