// A thread to two neighbouring elements of the output, so that each is written once.

#include "cuda/intrinsics.cuh"
#include "cuda/pack.cuh"
#include "cuda/queue.cuh"
#include "cuda/scatter/variants.h"
#include "cuda/skeletons/locator.cuh"
#include "cuda/skeletons/lookups.cuh"

namespace gemcut::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kItems = 4;

__global__ __launch_bounds__(kThreads) void write_pairs(Lookup lookup,
                                                        Divisor<std::int64_t> classes,
                                                        std::int64_t size, std::int64_t* output) {
  await_previous_kernel();
  const std::int64_t first = 2 * (std::int64_t{blockIdx.x} * (kItems * kThreads) + thread_index());
  std::int64_t columns[kItems][2];
  std::int64_t indices[kItems][2];
#pragma unroll
  for (int item = 0; item < kItems; ++item) {
    const std::int64_t number = min(first + 2 * item * kThreads, size - 1);
    std::int64_t row = number;
    columns[item][0] = classes.divide(row);
    const bool wraps = columns[item][0] + 1 == classes.size() && number + 1 < size;
    columns[item][1] = wraps ? 0 : columns[item][0] + 1;
    indices[item][0] = load_index<false>(lookup, row);
    indices[item][1] = load_index<false>(lookup, row + wraps);
  }
#pragma unroll
  for (int item = 0; item < kItems; ++item) {
    const std::int64_t number = first + 2 * item * kThreads;
    const longlong2 pair{position_of(indices[item][0], lookup) == columns[item][0],
                         position_of(indices[item][1], lookup) == columns[item][1]};
    if (number + 1 < size && bytes_past_pack(output) == 0) {
      __stcs(reinterpret_cast<longlong2*>(output + number), pair);
    } else {
      if (number < size) output[number] = pair.x;
      if (number + 1 < size) output[number + 1] = pair.y;
    }
  }
}

}  // namespace

void write_one_hot(const OneHotProblem& problem, const Context& context) {
  Queue queue(problem.device.index, context);
  const std::int64_t size = problem.count * problem.classes;
  queue.launch<write_pairs>({ceil_div(size, 2 * kItems * kThreads), kThreads},
                            Lookup{.indices = problem.indices, .bound = problem.classes},
                            Divisor<std::int64_t>(problem.classes), size, problem.output);
}

}  // namespace gemcut::cuda
