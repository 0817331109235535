#pragma once

#include "cuda/intrinsics.cuh"
#include "problems/select.h"

namespace gemcut::cuda {

/// A warp holds a contiguous row in its registers, and takes out the best element k times.
template <class Bits, int Items>
__device__ __forceinline__ void extract_from_row(const SelectProblem& problem, std::int64_t row) {
  const Rows& input = problem.keys;
  const Bits* const elements = input.elements<Bits>() + input.offset(row);
  const auto length = static_cast<int>(input.length);

  // An empty place has the last key and the last position, so a real element always beats it.
  std::int32_t keys[Items];
  std::int32_t positions[Items];
  Bits loaded[Items];
#pragma unroll
  for (int i = 0; i < Items; ++i)
    loaded[i] = elements[min(i * kWarpSize + lane_index(), length - 1)];
#pragma unroll
  for (int i = 0; i < Items; ++i) {
    const int position = i * kWarpSize + lane_index();
    keys[i] = position < length ? problem.codec.encode(loaded[i]) : INT32_MAX;
    positions[i] = position < length ? position : INT32_MAX;
  }

  const auto k = static_cast<int>(problem.question.answers);
  int own_answer = 0;
  for (int rank = 0; rank < k; ++rank) {
    std::int32_t best = keys[0];
#pragma unroll
    for (int i = 1; i < Items; ++i) best = min(best, keys[i]);
    best = warp_min(best);
    std::int32_t first = INT32_MAX;
#pragma unroll
    for (int i = 0; i < Items; ++i) {
      if (keys[i] == best) first = min(first, positions[i]);
    }
    first = warp_min(first);
    if (lane_index() == rank) own_answer = first;
#pragma unroll
    for (int i = 0; i < Items; ++i) {
      if (positions[i] == first) keys[i] = positions[i] = INT32_MAX;
    }
  }
  if (lane_index() < k)
    Answers<Bits>(problem, row).write(lane_index(), {elements[own_answer], own_answer});
}

}  // namespace gemcut::cuda
