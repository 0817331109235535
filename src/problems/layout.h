#pragma once

#include <cmath>
#include <cstdint>
#include <span>

#include "core/loop.h"
#include "gemcut/layout.h"

namespace gemcut {

/// Turns a coordinate of the output into one of the input.
struct Rule {
  std::int64_t size;
  std::int64_t stride;  ///< In bytes.
  Border border;
  float step = 0;  ///< For resizing, if it is not zero.

  /// Negative for a constant.
  template <class Index>
  [[nodiscard]] GEMCUT_PORTABLE Index source_of(Index own) const {
    const auto last = static_cast<Index>(size - 1);
    if (step != 0)
      own = static_cast<Index>(fminf(static_cast<float>(own) * step, static_cast<float>(size)));
    if (own >= 0 && own <= last) return own;
    if (border == Border::reflect) return own < 0 ? -own : last - (own - last);
    if (border == Border::wrap) return own < 0 ? own + last + 1 : own - last - 1;
    if (border == Border::constant) return -1;
    return own < 0 ? 0 : last;
  }
};

/// Each item of the output comes from the place that rules give, or is a constant. An item is an
/// element, or a run of them that is contiguous on both sides. There is at least one.
struct RemapProblem {
  static constexpr int kMaxRules = 3;
  /// The loop counts bytes in the first two, and then each rule's coordinate.
  enum Operand : std::uint8_t { kOutput, kInput, kCoordinates };
  static constexpr int kOperands = kCoordinates + kMaxRules;

  Device device;
  int width;
  const std::byte* input;
  std::byte* output;
  std::int64_t item_bytes;
  std::uint64_t constant;  ///< Repeated to fill the word.
  int rule_count = 0;
  /// Only the first one's coordinate may change along the first axis.
  Rule rules[kMaxRules];
  Offsets<kOperands> origin{};
  Loop<kOperands> loop;

  /// The longest axis after the first along which no rule's coordinate changes, or 0 for none.
  [[nodiscard]] int plane_axis() const {
    int longest = 0;
    for (int axis = 1; axis < loop.rank; ++axis) {
      const auto& [size, step] = loop.axes[axis];
      const bool is_free = std::count(step.of + kCoordinates, step.of + kOperands, 0) == kMaxRules;
      if (is_free && (longest == 0 || size > loop.axes[longest].size)) longest = axis;
    }
    return longest;
  }
};

/// Each row of the output is made of a contiguous run from each part. Sizes count bytes.
struct JoinProblem {
  struct Part {
    const std::byte* data;
    std::int64_t pitch;
    std::int64_t bytes;
  };

  Device device;
  std::span<const Part> parts;
  std::byte* output;
  std::int64_t pitch;
  std::int64_t rows;
};

/// There is a result.
struct PoolProblem {
  enum Operand : std::uint8_t { kOutput, kInput, kIndices, kRow, kColumn };

  Device device;
  DType dtype;
  const void* input;
  void* output;
  std::int64_t* indices;  ///< May be null.
  Window windows[2];
  std::int64_t sizes[2];  ///< Of an input image.
  std::int64_t strides[2];
  /// Steps in the output and the indices, with the number of results.
  Loop<5>::Axis rows;
  Loop<5>::Axis columns;
  Loop<5> images;
  /// Over all results, in the order of the output's memory.
  Loop<5> loop;

  /// Where a window's first element that is not padding lies.
  template <class Index>
  [[nodiscard]] GEMCUT_PORTABLE Index first_inside(int dim, Index result) const {
    const auto start = static_cast<Index>(result * windows[dim].stride - windows[dim].padding);
    return start >= 0 ? start : start + round_up(-start, static_cast<Index>(windows[dim].dilation));
  }
};

}  // namespace gemcut
