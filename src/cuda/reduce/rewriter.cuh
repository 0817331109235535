// Rewrites a row's elements with its outcome.
#pragma once

#include "cuda/numbers.cuh"
#include "problems/reduce.h"

namespace gemcut::cuda {

/// The accuracy rule allows a float32 result two roundings where stock happens to be exact, and a
/// norm's weight takes one. So what the scale and the distance from the center lose to rounding is
/// added back.
template <class T>
class Rewriter {
  using Real = SumOf<T>;
  static constexpr bool kMakesUp = std::is_same_v<T, float>;

 public:
  template <class Wide>
  __device__ explicit Rewriter(const Outcome<Wide>& outcome)
      : center_(static_cast<Real>(outcome.center)),
        scale_(static_cast<Real>(outcome.scale)),
        scale_rest_(isfinite(scale_) ? static_cast<Real>(outcome.scale - scale_) : 0),
        shift_(static_cast<Real>(outcome.shift)) {}

  __device__ Real gap_of(T element) const { return static_cast<Real>(element) - center_; }

  __device__ Real scaled(Real number) const {
    return kMakesUp ? fma(number, scale_, number * scale_rest_) : number * scale_;
  }

  __device__ Real shifted(T element) const { return gap_of(element) + shift_; }

  /// Without `HasCenter`, the center must be zero.
  template <bool HasCenter>
  __device__ Real standardized(T element) const {
    const Real gap = gap_of(element);
    if constexpr (kMakesUp) {
      const Real taken = gap - element;
      const Real lost = HasCenter ? element - (gap - taken) - (center_ + taken) : 0;
      const Real rest = fma(gap, scale_rest_, shift_);
      return fma(gap, scale_, lost != 0 ? fma(lost, scale_, rest) : rest);
    } else {
      return fma(gap, scale_, shift_);
    }
  }

 private:
  Real center_;
  Real scale_;
  Real scale_rest_;
  Real shift_;
};

}  // namespace gemcut::cuda
