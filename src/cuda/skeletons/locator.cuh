// Finds a loop's places from element numbers, with multiplications in place of divisions.
#pragma once

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "core/loop.h"

namespace gemcut::cuda {

/// What 32-bit kernels may count up to. It leaves room for the numbers that a last block looks at
/// beyond the end.
inline constexpr std::int64_t kNarrowLimit = (std::int64_t{1} << 31) - (1 << 20);

/// `Index` is a signed type that holds every number and offset.
template <class Index>
class Divisor {
  using Unsigned = std::make_unsigned_t<Index>;

 public:
  Divisor() = default;
  GEMCUT_PORTABLE explicit Divisor(std::int64_t size)
      : size_(static_cast<Unsigned>(size)), reciprocal_(~Unsigned{0} / size_) {}

  __device__ Index size() const { return static_cast<Index>(size_); }

  /// Leaves the quotient in `number`, and returns the remainder.
  __device__ Index divide(Index& number) const {
    Unsigned quotient;
    if constexpr (sizeof(Index) == 4) {
      quotient = __umulhi(number, reciprocal_);
    } else {
      quotient = __umul64hi(number, reciprocal_);
    }
    const Unsigned rest = number - quotient * size_;
    number = static_cast<Index>(rest >= size_ ? quotient + 1 : quotient);
    return static_cast<Index>(rest >= size_ ? rest - size_ : rest);
  }

 private:
  Unsigned size_;
  Unsigned reciprocal_;  ///< Rounded down, so that a quotient is right or one too small.
};

template <class Index, int N>
Offsets<N, Index> narrowed(const Offsets<N>& wide) {
  Offsets<N, Index> narrow;
  for (int i = 0; i < N; ++i) narrow[i] = static_cast<Index>(wide[i]);
  return narrow;
}

template <int N, class Index>
class Locator {
 public:
  using Place = Offsets<N, Index>;

  explicit Locator(const Loop<N>& loop, const Offsets<N>& origin = {})
      : origin_(narrowed<Index>(origin)), rank_(loop.rank) {
    for (int i = 0; i < rank_; ++i) {
      axes_[i] = {Divisor<Index>(loop.axes[i].size), narrowed<Index>(loop.axes[i].step)};
    }
  }

  __device__ Place place_of(Index number) const {
    if (rank_ == 1) return origin_.moved(axes_[0].step, number);
    Place place = origin_.moved(axes_[0].step, axes_[0].size.divide(number));
#pragma unroll 1
    for (int i = 1; i < rank_ - 1; ++i) {
      place = place.moved(axes_[i].step, axes_[i].size.divide(number));
    }
    return place.moved(axes_[rank_ - 1].step, number);
  }

 private:
  struct Axis {
    Divisor<Index> size;
    Place step;
  };

  Place origin_;
  int rank_;
  Axis axes_[kMaxRank];
};

/// The greatest magnitude among a loop's count and offsets.
template <int N>
std::int64_t magnitude_of(const Loop<N>& loop) {
  std::int64_t most = loop.count;
  for (int operand = 0; operand < N; ++operand) most = std::max(most, loop.reach(operand).extent());
  return most;
}

}  // namespace gemcut::cuda
