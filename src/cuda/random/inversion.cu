// Draws with replacement. Weights are scaled to whole numbers, whose running sums are exact in any
// order of addition: they never decrease, and a weight of zero leaves them unchanged.

#include <cub/device/device_scan.cuh>

#include "core/scratch.h"
#include "cuda/intrinsics.cuh"
#include "cuda/queue.cuh"
#include "cuda/random/bad_weights.cuh"
#include "cuda/random/variants.h"
#include "problems/sets.h"

namespace gemcut::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kItems = 8;

using Sum = unsigned long long;

/// Calls `use(row, index, weight)` for this thread's weights, which are neighbours.
template <class Use>
__device__ void for_each_weight(const MultinomialProblem& problem, const Use& use) {
  const Rows& weights = problem.weights;
  const std::int64_t first = thread_in_grid() * kItems;
  const std::int64_t end = min(first + kItems, weights.count * weights.length);
  for (std::int64_t i = first, row = first / weights.length; i < end; ++i) {
    row += i == (row + 1) * weights.length;
    use(row, i, double_at(weights.data, problem.dtype, i));
  }
}

/// Doubles that are not negative order as their bits do, with NaN last.
__global__ void find_peaks(const __grid_constant__ MultinomialProblem problem, double* peaks) {
  await_previous_kernel();
  for_each_weight(problem, [&](std::int64_t row, std::int64_t /*index*/, double weight) {
    const auto bits = same_bits<Sum>(is_weight(weight) ? fabs(weight) : double{NAN});
    Sum* const peak = reinterpret_cast<Sum*>(peaks + row);
    if (bits > *peak) atomicMax(peak, bits);
  });
}

__global__ void scale(const __grid_constant__ MultinomialProblem problem, const double* peaks,
                      double whole_peak, Sum* sums) {
  await_previous_kernel();
  for_each_weight(problem, [&](std::int64_t row, std::int64_t index, double weight) {
    sums[index] = peaks[row] > 0 ? static_cast<Sum>(weight / peaks[row] * whole_peak) : 0;
  });
}

/// The sums run on through all rows, and may wrap.
__global__ void draw(const __grid_constant__ MultinomialProblem problem,
                     const __grid_constant__ Fill fill, const double* peaks, const Sum* sums) {
  await_previous_kernel();
  const std::uint32_t thread = blockIdx.x * kThreads + threadIdx.x;
  const PhiloxBlock block = fill.draw(thread / fill.lanes, thread % fill.lanes);
  const Rows& indices = problem.indices;
  const std::int64_t length = problem.weights.length;
#pragma unroll
  for (int part = 0; part < 2; ++part) {
    const std::uint32_t element = fill.element(thread / fill.lanes, thread % fill.lanes, part);
    if (element >= fill.count) return;
    const std::int64_t row = (fill.first + element) / indices.length;
    const std::int64_t draw = fill.first + element - row * indices.length;
    const Sum* const own = sums + row * length;
    const Sum base = row == 0 ? 0 : own[-1];
    const Sum target = __umul64hi(Sum{block.words[2 * part]} << 32 | block.words[2 * part + 1],
                                  own[length - 1] - base);
    Bisection<std::int64_t> search{.start = 0, .left = length};
    while (search.left > 0) search.step(own[search.probe()] - base <= target);
    indices.elements<std::int64_t>()[indices.offset(row) + draw * indices.step] =
        accepts_row(problem, peaks[row]) ? search.start : -1;
  }
}

}  // namespace

void draw_by_inversion(const MultinomialProblem& problem, const Context& context) {
  Queue queue(problem.device.index, context);
  const std::int64_t rows = problem.weights.count;
  const std::int64_t size = rows * problem.weights.length;
  double* peaks = nullptr;
  Sum* sums = nullptr;
  std::byte* scan_memory = nullptr;
  std::size_t scan_bytes = 0;
  const auto scan = [&] {
    check(cub::DeviceScan::InclusiveSum(scan_memory, scan_bytes, sums, size, queue.stream()));
  };
  scan();
  const Scratch scratch(queue.allocator(), [&](Scratch::Cutter& cutter) {
    peaks = cutter.take<double>(rows);
    sums = cutter.take<Sum>(size);
    scan_memory = cutter.take<std::byte>(static_cast<std::int64_t>(scan_bytes));
  });
  const Grid grid{ceil_div(size, kThreads * kItems), kThreads};
  check(cudaMemsetAsync(peaks, 0, rows * sizeof(double), queue.stream()));
  queue.launch<find_peaks>(grid, problem, peaks);
  queue.launch<scale>(grid, problem, peaks, std::ldexp(1.0, 64 - bit_width(problem.weights.length)),
                      sums);
  scan();
  for (const Fill& fill : problem.fills) {
    queue.launch<draw>({std::int64_t{fill.blocks_per_lane()} * fill.lanes / kThreads, kThreads},
                       problem, fill, peaks, sums);
  }
}

}  // namespace gemcut::cuda
