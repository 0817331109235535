// Top-k for a small k of short rows, as in routing tokens to experts. A warp holds a row in its
// registers and takes out the best element k times, so the cost grows with k, not as a sort's does.

#include "cuda/intrinsics.cuh"
#include "cuda/queue.cuh"
#include "cuda/select/variants.h"

namespace gemcut::cuda {
namespace {

constexpr int kRowsPerBlock = 4;
constexpr int kMaxItems = 32;

template <class Bits, int Items>
__global__ __launch_bounds__(kRowsPerBlock* kWarpSize) void extract_leading(
    const __grid_constant__ SelectProblem problem) {
  await_previous_kernel();
  const Rows& input = problem.keys;
  const std::int64_t row = std::int64_t{blockIdx.x} * kRowsPerBlock + warp_index();
  if (row >= input.count) return;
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

template <class Bits, int Items = 4>
void launch_smallest(const SelectProblem& problem, Queue& queue) {
  if constexpr (Items < kMaxItems) {
    if (problem.keys.length > Items * kWarpSize)
      return launch_smallest<Bits, 2 * Items>(problem, queue);
  }
  queue.launch<extract_leading<Bits, Items>>(
      {ceil_div(problem.keys.count, kRowsPerBlock), kRowsPerBlock * kWarpSize}, problem);
}

}  // namespace

bool fits_extraction(const SelectProblem& problem) {
  const Rows& keys = problem.keys;
  return problem.question.kind == Question::Kind::leading &&
         problem.question.answers <= kWarpSize && keys.length <= kMaxItems * kWarpSize &&
         keys.step == 1 && keys.width <= 4;
}

void select_by_extraction(const SelectProblem& problem, const Context& context) {
  Queue queue(problem.device.index, context);
  with_width(problem.keys.width, [&]<class Bits>(Bits) {
    if constexpr (sizeof(Bits) <= 4) launch_smallest<Bits>(problem, queue);
  });
}

}  // namespace gemcut::cuda
