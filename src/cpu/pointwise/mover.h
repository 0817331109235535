// Copies a block of elements from one layout to another, a sheet of two axes at a time.
#pragma once

#include "core/loop.h"
#include "cpu/isa.h"

namespace gemcut::cpu {

struct Sheet {
  enum Operand : std::uint8_t { kTo, kFrom };

  std::int64_t length;
  Offsets<2> along;
  std::int64_t lines;
  Offsets<2> across;
};

using MoveSheet = void (*)(const Sheet& sheet, void* to, const void* from);

/// May swap the sheet's axes.
MoveSheet kernel_for(Sheet& sheet, int width, Isa isa);

class Mover {
 public:
  void prepare(const Loop<2>& loop, int width, Isa isa) {
    const auto& first = loop.axes[0];
    // The second axis is the one along which the source is contiguous, or else a long one.
    int second = std::min(1, loop.rank - 1);
    for (int axis = 2; axis < loop.rank; ++axis) {
      const bool is_crosswise = std::abs(first.step[Sheet::kFrom]) > 1;
      if (is_crosswise && loop.axes[second].step[Sheet::kFrom] == 1 &&
          first.size * loop.axes[second].size >= 16)
        break;
      if ((is_crosswise && loop.axes[axis].step[Sheet::kFrom] == 1) ||
          (first.size * loop.axes[second].size < 32 &&
           loop.axes[axis].size > loop.axes[second].size))
        second = axis;
    }
    sheet_ = {first.size, first.step, second > 0 ? loop.axes[second].size : 1,
              loop.axes[second].step};
    sheets_.count = sheets_.rank = 1;
    for (int axis = 1; axis < loop.rank; ++axis) {
      if (axis != second)
        sheets_.add(loop.axes[axis].size, Offsets<2>{}.moved(loop.axes[axis].step, width));
    }
    kernel_ = kernel_for(sheet_, width, isa);
  }

  void move(std::byte* to, const std::byte* from) const {
    if (sheets_.count == 1) return kernel_(sheet_, to, from);
    sheets_.for_each_line(0, sheets_.count, [&](auto, Offsets<2> at, std::int64_t length) {
      for (; length > 0; --length, at = at.moved(sheets_.axes[0].step, 1))
        kernel_(sheet_, to + at[Sheet::kTo], from + at[Sheet::kFrom]);
    });
  }

 private:
  Sheet sheet_;
  Loop<2> sheets_;  ///< In bytes.
  MoveSheet kernel_;
};

}  // namespace gemcut::cpu
