// Top-k for a small k of short rows, at a cost that grows with k, not as a sort's does.

#include "cuda/select/extraction.cuh"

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
  const std::int64_t row = std::int64_t{blockIdx.x} * kRowsPerBlock + warp_index();
  if (row >= problem.keys.count) return;
  extract_from_row<Bits, Items>(problem, row);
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
