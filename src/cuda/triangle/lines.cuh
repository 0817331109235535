// Finds the elements of a triangle's lines.
#pragma once

#include <cstdlib>

#include "cuda/skeletons/locator.cuh"
#include "problems/triangle.h"

namespace gemcut::cuda {

using enum TriangleProblem::Operand;

template <class Index>
class Lines {
 public:
  using Spot = Offsets<3, Index>;

  explicit Lines(const TriangleProblem& problem)
      : length_(problem.line.size),
        step_(narrowed<Index>(problem.line.step)),
        starts_(problem.lines, problem.origin) {}

  __device__ Index line_length() const { return length_.size(); }
  __device__ const Spot& step() const { return step_; }
  /// Turns an element's number into its line's, and returns its column.
  __device__ Index take_column(Index& number) const { return length_.divide(number); }
  __device__ Spot start_of(Index line) const { return starts_.place_of(line); }

 private:
  Divisor<Index> length_;
  Spot step_;
  Locator<3, Index> starts_;
};

/// Whether 32 bits hold every number, offset and depth, also one step past a line's end.
inline bool is_narrow(const TriangleProblem& problem) {
  Loop<3> all = problem.lines;
  all.add(problem.line.size + 1, problem.line.step);
  all.count = problem.count();
  return magnitude_of(all) + std::abs(problem.origin[kDepth]) < kNarrowLimit;
}

template <class Function>
void with_lines(const TriangleProblem& problem, const Function& function) {
  if (is_narrow(problem)) return function(Lines<std::int32_t>(problem));
  function(Lines<std::int64_t>(problem));
}

}  // namespace gemcut::cuda
