#pragma once

#include <cmath>
#include <cstdint>
#include <cstdlib>

#include "core/floats.h"
#include "core/loop.h"
#include "gemcut/scatter.h"
#include "problems/lookup.h"

namespace gemcut {

constexpr bool is_half(DType dtype) { return dtype == DType::float16 || dtype == DType::bfloat16; }

constexpr bool is_signed_integer(DType dtype) {
  return dtype == DType::int8 || dtype == DType::int16 || dtype == DType::int32 ||
         dtype == DType::int64;
}

/// A number as an element. That of an integer must be whole, and within int64.
inline std::uint64_t bits_of_number(DType dtype, double number) {
  if (dtype == DType::float64) return same_bits<std::uint64_t>(number);
  if (is_float(dtype)) return bits_from(dtype, static_cast<float>(number));
  return static_cast<std::int64_t>(number);
}

/// The element that leaves every other as it is.
inline std::uint64_t identity_of(Combine combine, DType dtype) {
  if (combine != Combine::max && combine != Combine::min) {
    return bits_of_number(dtype, combine == Combine::product ? 1 : 0);
  }
  if (is_float(dtype)) return bits_of_number(dtype, combine == Combine::max ? -HUGE_VAL : HUGE_VAL);
  const std::uint64_t lowest =
      is_signed_integer(dtype) ? std::uint64_t{1} << (8 * size_of(dtype) - 1) : 0;
  if (combine == Combine::max) return lowest;
  return dtype == DType::boolean ? 1 : ~lowest;
}

/// The orders in which PyTorch's CUDA kernels add up a place's updates.
enum class SumOrder : std::uint8_t {
  any,
  each,    ///< One at a time onto the output, rounding each sum.
  apart,   ///< One at a time from zero, and then that sum onto the output.
  lanes,   ///< Like `apart`, but whole groups of 32 first go to 32 sums, which are folded.
  tens,    ///< Each ten from zero, and then those sums.
  blocks,  ///< Those among each 32 positions from zero, and then each sum as `each` does.
};

/// Give a dense output its first contents.
struct StartProblem {
  Device device;
  const std::byte* input;  ///< Null for zeros.
  std::byte* output;
  std::int64_t bytes;
};

/// What stays in a GPU's L2 cache while indices and values stream past.
inline constexpr std::int64_t kGpuCachedBytes = 22 << 20;

/// Combine items of the source with the output, each at its place there plus what the lookups add
/// for it. An item is an element, or a run of them that is contiguous on both sides. There is at
/// least one. Axes with no step in the output are in the order in which updates must come.
struct ScatterProblem {
  /// The loop counts bytes in the output and the source, and elements in each lookup's indices.
  enum Operand : std::uint8_t { kOutput, kSource, kIndices };
  static constexpr int kOperands = kIndices + kMaxIndexedDims;

  Device device;
  DType dtype;
  Combine combine;
  std::optional<StartProblem> start;  ///< What is still to be done before the first update.
  std::byte* output = nullptr;
  std::int64_t dense_bytes = 0;  ///< The output's size if it has no gaps and no negative strides.
  const std::byte* source = nullptr;
  /// Whether the source is one element for all updates. If `source` is null, `constant` has its
  /// bits.
  bool has_one_value = false;
  std::uint64_t constant = 0;
  std::int64_t item_length = 1;
  int lookup_count = 0;
  Lookup lookups[kMaxIndexedDims];
  Loop<kOperands> loop;

  double scale = 1;
  bool fuses_scale = false;
  bool rounds_once = false;  ///< Only for sums and products of halves on the host.
  SumOrder order = SumOrder::any;
  /// With one lookup, whether indices out of range are skipped, and `padding` too.
  bool skips = false;
  std::int64_t padding = -1;
  bool scales_by_frequency = false;
  int threads = 1;  ///< On the host.

  [[nodiscard]] std::int64_t item_bytes() const { return item_length * size_of(dtype); }

  /// The offsets in the output at which items can start, leaving out one of the loop's axes.
  [[nodiscard]] Reach reach(int left_out = -1) const {
    Reach reach;
    const auto include = [&](std::int64_t distance) {
      (distance < 0 ? reach.least : reach.greatest) += distance;
    };
    for (int axis = 0; axis < loop.rank; ++axis) {
      if (axis != left_out) include((loop.axes[axis].size - 1) * loop.axes[axis].step[kOutput]);
    }
    for (int i = 0; i < lookup_count; ++i) include((lookups[i].bound - 1) * lookups[i].stride);
    return reach;
  }

  /// How much of the output the lookups of one place can reach.
  [[nodiscard]] std::int64_t table_bytes() const {
    std::int64_t bytes = item_bytes();
    for (int i = 0; i < lookup_count; ++i)
      bytes += (lookups[i].bound - 1) * std::abs(lookups[i].stride);
    return bytes;
  }
};

/// Combine runs of rows, in each of some sheets. All three arrays are contiguous, and there is a
/// result.
struct SegmentProblem {
  Device device;
  DType dtype;
  SegmentOptions options;
  const void* input;
  void* output;
  const void* segments;
  bool is_narrow;  ///< Whether those are int32.
  std::int64_t sheets;
  std::int64_t rows;   ///< In each sheet of the input.
  std::int64_t count;  ///< Of its segments.
  std::int64_t columns;

  [[nodiscard]] GEMCUT_PORTABLE std::int64_t entry(std::int64_t i) const {
    return is_narrow ? static_cast<const std::int32_t*>(segments)[i]
                     : static_cast<const std::int64_t*>(segments)[i];
  }

  /// The dtype in which a result is kept until it is complete. `initial_bits` has it too.
  [[nodiscard]] DType running_dtype() const { return options.rounds_once ? DType::float32 : dtype; }

  [[nodiscard]] std::uint64_t initial_bits() const {
    return options.initial ? bits_of_number(running_dtype(), *options.initial)
                           : identity_of(options.combine, running_dtype());
  }
};

/// Both arrays are contiguous, and not empty.
struct OneHotProblem {
  Device device;
  const std::int64_t* indices;
  std::int64_t count;
  std::int64_t classes;
  std::int64_t* output;
};

}  // namespace gemcut
