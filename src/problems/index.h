#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "core/loop.h"
#include "core/shape_class.h"
#include "problems/lookup.h"

namespace gemcut {

/// Copy items, each from its place in the input plus what the lookups add for it. An item is an
/// element, or a run of them that is contiguous on both sides. There is at least one.
struct GatherProblem {
  /// The loop counts bytes in the first two, and then the elements of each lookup's indices.
  enum Operand : std::uint8_t { kOutput, kInput, kIndices };
  static constexpr int kOperands = kIndices + kMaxIndexedDims;

  Device device;
  const void* input = nullptr;
  void* output = nullptr;
  std::int64_t item_bytes = 0;
  bool is_boolean = false;  ///< Whether every byte that is not zero becomes one.
  int lookup_count = 0;
  Lookup lookups[kMaxIndexedDims];
  Loop<kOperands> loop;
  /// If no one stride leads from index to index, the only lookup's numbers an element of this loop,
  /// which counts bytes.
  const Loop<1>* unraveling = nullptr;

  /// The first axis along which no index changes, or -1.
  [[nodiscard]] int shared_axis() const {
    for (int axis = 0; axis < loop.rank && loop.count > 1; ++axis) {
      const std::int64_t* const steps = loop.axes[axis].step.of + kIndices;
      if (std::count(steps, steps + lookup_count, 0) == lookup_count) return axis;
    }
    return -1;
  }

  /// How much of the input the lookups of one place can reach.
  [[nodiscard]] std::int64_t table_bytes() const {
    if (unraveling != nullptr) return unraveling->reach(0).extent() - 1 + item_bytes;
    std::int64_t bytes = item_bytes;
    for (int i = 0; i < lookup_count; ++i)
      bytes += (lookups[i].bound - 1) * std::abs(lookups[i].stride);
    return bytes;
  }

  [[nodiscard]] ShapeClass shape_class() const {
    const int shared = shared_axis();
    const char* layout = shared == 0 ? "strided" : "shared-indices";
    if (shared < 0) layout = "own-indices";
    return ShapeClass::of(
        lookup_count > 1 ? "gather-several" : "gather", "bits", layout,
        {.bits = 8 * static_cast<int>(std::min<std::int64_t>(item_bytes & -item_bytes, 16)),
         .length = loop.axes[0].size,
         .rows = loop.count / loop.axes[0].size,
         .others = {{{"item-bytes", item_bytes}, {"table-bytes", table_bytes()}}}});
  }
};

/// The counts of `repeat_interleave`, in tiles. There is at least one.
struct Counts {
  static constexpr int kTile = 1024;
  /// Within these limits no sum of a tile, or of a tile of tiles, overflows.
  static constexpr std::int64_t kMaxCount = std::int64_t{1} << 40;
  static constexpr std::int64_t kMaxTotal = std::int64_t{1} << 56;

  const void* data;
  std::int64_t size;
  std::int64_t step;
  bool is_narrow;
  /// For each tile the sum of those before it, and then the total.
  std::int64_t* starts;

  [[nodiscard]] GEMCUT_PORTABLE std::int64_t tiles() const { return ceil_div(size, kTile); }

  [[nodiscard]] GEMCUT_PORTABLE std::int64_t at(std::int64_t i) const {
    return is_narrow ? static_cast<const std::int32_t*>(data)[i * step]
                     : static_cast<const std::int64_t*>(data)[i * step];
  }
};

/// Fill in `counts.starts`.
struct CountsProblem {
  Device device;
  Counts counts;
  /// On the host. If it is negative it gets the sum, or stays so if a count is bad. Otherwise it is
  /// what the sum must be: the CPU makes it negative if not, and a GPU asserts it.
  std::int64_t* total;
};

/// Write `length` of the repeated elements, at least one, from number `first` on.
struct RepeatProblem {
  Device device;
  Counts counts;
  std::int64_t total;
  std::int64_t first;
  std::int64_t length;
  const void* input;  ///< If null, an element is its own number.
  std::int64_t input_step;
  void* output;  ///< Contiguous.
  int width;

  template <class Bits>
  [[nodiscard]] GEMCUT_PORTABLE Bits element(std::int64_t i) const {
    return input != nullptr ? static_cast<const Bits*>(input)[i * input_step]
                            : static_cast<Bits>(i);
  }
};

}  // namespace gemcut
