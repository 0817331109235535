// From elements' numbers to their places in one operand, in three instructions for each axis. A
// map does so for nearly every element, and for narrow ones that is most of its work.
#pragma once

#include <bit>

#include "core/loop.h"

namespace gemcut::cuda {

/// For numbers and places below 2^31.
class Places {
 public:
  explicit Places(const Loop<1>& loop) : step_(static_cast<int>(loop.axes[0].step[0])) {
    for (int i = 0; i + 1 < loop.rank; ++i) {
      const auto& [size, step] = loop.axes[i];
      // A loop has no axis of one element, and the reciprocal of any other fits 32 bits.
      const int shift = std::bit_width(static_cast<std::uint64_t>(size - 1)) - 1;
      carries_[count_++] = {static_cast<unsigned>(ceil_div(std::int64_t{1} << (32 + shift), size)),
                            shift,
                            static_cast<unsigned>(loop.axes[i + 1].step[0] - size * step[0])};
    }
  }

  /// Along the first axis.
  __device__ int step() const { return step_; }

  /// Replaces each number by its place. Sums may wrap on the way.
  template <int Count>
  __device__ __forceinline__ void find(int (&numbers)[Count]) const {
    unsigned lines[Count];
#pragma unroll
    for (int k = 0; k < Count; ++k) {
      lines[k] = numbers[k];
      numbers[k] = static_cast<int>(lines[k] * step_);
    }
#pragma unroll 1
    for (int i = 0; i < count_; ++i) {
      const Carry carry = carries_[i];
#pragma unroll
      for (int k = 0; k < Count; ++k) {
        lines[k] = __umulhi(lines[k], carry.reciprocal) >> carry.shift;
        numbers[k] = static_cast<int>(numbers[k] + lines[k] * carry.jump);
      }
    }
  }

 private:
  /// At the end of an axis, the place jumps to the start of the next line.
  struct Carry {
    unsigned reciprocal;
    int shift;
    unsigned jump;
  };

  int step_;
  int count_ = 0;
  Carry carries_[kMaxRank - 1];
};

}  // namespace gemcut::cuda
