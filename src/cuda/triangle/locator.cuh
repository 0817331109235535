// Finds an element's place from its number, with multiplications in place of divisions.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <type_traits>

#include "problems/triangle.h"

namespace gemcut::cuda {

/// `Index` is a signed type that holds every number, offset and depth of the problem.
template <class Index>
class Locator {
  using Unsigned = std::make_unsigned_t<Index>;

 public:
  struct Spot {
    Index input;
    Index output;
    Index depth;

    __device__ Spot moved(const Spot& step, Index times) const {
      return {input + step.input * times, output + step.output * times, depth + step.depth * times};
    }
  };

  explicit Locator(const TriangleProblem& problem)
      : origin_(narrowed(problem.origin)), rank_(problem.rank) {
    for (int i = 0; i < rank_; ++i) {
      const auto size = static_cast<Unsigned>(problem.axes[i].size);
      axes_[i] = {size, ~Unsigned{0} / size, narrowed(problem.axes[i].step)};
    }
  }

  __device__ Index line_length() const { return static_cast<Index>(axes_[0].size); }
  __device__ const Spot& step() const { return axes_[0].step; }

  /// Turns an element's number into its line's, and returns its column.
  __device__ Index take_column(Index& number) const { return axes_[0].divide(number); }

  __device__ Spot start_of(Index line) const {
    if (rank_ == 2) return origin_.moved(axes_[1].step, line);
    Spot spot = origin_.moved(axes_[1].step, axes_[1].divide(line));
#pragma unroll 1
    for (int i = 2; i < rank_ - 1; ++i) spot = spot.moved(axes_[i].step, axes_[i].divide(line));
    return spot.moved(axes_[rank_ - 1].step, line);
  }

 private:
  struct Axis {
    Unsigned size;
    Unsigned reciprocal;  ///< Rounded down, so that a quotient is right or one too small.
    Spot step;

    /// Leaves the quotient in `number`, and returns the remainder.
    __device__ Index divide(Index& number) const {
      Unsigned quotient;
      if constexpr (sizeof(Index) == 4) {
        quotient = __umulhi(number, reciprocal);
      } else {
        quotient = __umul64hi(number, reciprocal);
      }
      const Unsigned rest = number - quotient * size;
      number = static_cast<Index>(rest >= size ? quotient + 1 : quotient);
      return static_cast<Index>(rest >= size ? rest - size : rest);
    }
  };

  static Spot narrowed(const Place& place) {
    return {static_cast<Index>(place.input), static_cast<Index>(place.output),
            static_cast<Index>(place.depth)};
  }

  Spot origin_;
  int rank_;
  Axis axes_[kMaxRank];
};

/// Calls `function` with the cheapest locator for the problem.
template <class Function>
void with_locator(const TriangleProblem& problem, const Function& function) {
  // Leaves room for the numbers that the last block looks at beyond the end.
  constexpr std::int64_t kNarrowLimit = (std::int64_t{1} << 31) - (1 << 20);
  Place reach{.depth = std::abs(problem.origin.depth)};
  for (int i = 0; i < problem.rank; ++i) {
    const auto& [size, step] = problem.axes[i];
    reach = reach.moved({std::abs(step.input), std::abs(step.output), std::abs(step.depth)}, size);
  }
  if (std::max({problem.count, reach.input, reach.output, reach.depth}) < kNarrowLimit) {
    return function(Locator<std::int32_t>(problem));
  }
  function(Locator<std::int64_t>(problem));
}

}  // namespace gemcut::cuda
