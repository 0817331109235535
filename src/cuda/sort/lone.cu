// Rows of one element, which are in order already.

#include "cuda/intrinsics.cuh"
#include "cuda/queue.cuh"
#include "cuda/sort/variants.h"

namespace gemcut::cuda {
namespace {

constexpr int kThreads = 256;

/// An absent `from` stands for zeros.
__device__ __forceinline__ void copy_element(const Rows& from, const Rows& to, std::int64_t row) {
  if (!to) return;
  with_width(to.width, [&]<class Bits>(Bits) {
    to.elements<Bits>()[to.offset(row)] = from ? from.elements<Bits>()[from.offset(row)] : Bits{0};
  });
}

__global__ __launch_bounds__(kThreads) void copy_elements(
    const __grid_constant__ SortProblem problem) {
  await_previous_kernel();
  const std::int64_t row = thread_in_grid();
  if (row >= problem.keys.count) return;
  copy_element(problem.keys, problem.sorted_keys, row);
  copy_element(problem.payload, problem.sorted_payload, row);
}

}  // namespace

void copy_lone_elements(const SortProblem& problem, const Context& context) {
  Queue queue(problem.device.index, context);
  queue.launch<copy_elements>({ceil_div(problem.keys.count, kThreads), kThreads}, problem);
}

}  // namespace gemcut::cuda
