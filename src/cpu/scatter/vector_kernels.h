// The loops of the scatter family that are compiled once per instruction set.
#pragma once

#include <array>
#include <cstdint>

#include "cpu/isa.h"
#include "cpu/workers.h"
#include "problems/scatter.h"

namespace gemcut::cpu {

/// Updates whose indices have been read and checked, as offsets in bytes. It stays in the L1 cache,
/// and nobody else can change it.
struct Batch {
  static constexpr int kSize = 512;
  /// How far kernels prefetch, and more than a vector's excess.
  static constexpr int kAhead = 32;

  int size = 0;
  alignas(64) std::array<std::int64_t, kSize + kAhead> targets;
  std::array<std::int64_t, kSize + kAhead> sources;
};

/// Narrow items are read in bursts too short for the processor to see what comes next.
inline constexpr int kSourceAhead = 2048;

/// A batch and all else that its items need.
struct Updates {
  std::byte* output;
  const std::byte* source;
  const std::int64_t* targets;
  const std::int64_t* sources;
  int count;
  std::int64_t item_length;
  /// If so, `Batch::kAhead` more offsets can be read.
  bool prefetches_targets = false;
  bool prefetches_sources = false;
  double scale = 1;
  bool fuses_scale = false;
};

using Apply = void (*)(const Updates& updates);

struct ScatterKernels {
  static const ScatterKernels& of(Isa isa);

  /// Appends the first of `count` updates whose contiguous indices are in range, in whole vectors.
  /// `start` and `step` are for the output and the source.
  int (*append)(Batch& batch, const Lookup& lookup, const void* indices, int count,
                Offsets<2> start, Offsets<2> step);
  /// Copies the updates whose targets lie in the window, now counted from its start, and returns
  /// their number. It may write a vector more, and may copy onto the batch itself.
  int (*keep)(const Batch& batch, Range window, std::int64_t* targets, std::int64_t* sources);
  /// The two dtypes are the same, or else a 16-bit float and float32. Assignment is only for such a
  /// mixed pair.
  Apply (*combining)(Combine combine, bool scales, DType output, DType source);
};

}  // namespace gemcut::cpu
