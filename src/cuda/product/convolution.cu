// A team of lanes takes a stretch of one channel. Each lane keeps several sums, so that it has
// loads in flight and reads each tap once.

#include "cuda/product/results.cuh"
#include "cuda/product/variants.h"

namespace gemcut::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kItems = 8;

template <class T>
__global__ __launch_bounds__(kThreads) void convolve(
    const __grid_constant__ ConvolutionProblem problem, int team_bits,
    Divisor<std::int64_t> stretches, Divisor<std::int64_t> channels) {
  std::int64_t batch = thread_in_grid() >> team_bits;
  const int team = 1 << team_bits;
  const std::int64_t first =
      stretches.divide(batch) * (kItems * team) + (thread_index() & (team - 1));
  const std::int64_t channel = channels.divide(batch);
  await_previous_kernel();
  if (batch >= problem.batches) return;
  const std::int64_t start = first * problem.stride - problem.padding;
  const std::int64_t step = problem.input.column_step;
  const T* const input = problem.input.elements<T>() + batch * problem.input_batch_step +
                         channel * problem.input.row_step + start * step;
  const T* const filter = problem.filters.elements<T>() + channel * problem.filters.row_step;
  // The limits on a filter keep places from `start` on within 32 bits.
  const auto low = static_cast<int>(max(-start, std::int64_t{0}));
  const auto high = static_cast<int>(
      max(min(problem.input_length - start, std::int64_t{1} << 30), std::int64_t{0}));
  const int apart = team * static_cast<int>(problem.stride);
  float sums[kItems] = {};
#pragma unroll 4
  for (int tap = 0; tap < static_cast<int>(problem.taps); ++tap) {
    const auto weight = static_cast<float>(filter[tap * problem.filters.column_step]);
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      const int place = tap * static_cast<int>(problem.dilation) + i * apart;
      const T own = place >= low && place < high ? input[place * step] : T{};
      sums[i] = fmaf(static_cast<float>(own), weight, sums[i]);
    }
  }
  const float bias =
      problem.bias.data != nullptr
          ? static_cast<float>(problem.bias.elements<T>()[channel * problem.bias.row_step])
          : 0;
  T* const output = problem.output.elements<T>() + batch * problem.output_batch_step +
                    channel * problem.output.row_step;
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    if (first + i * team < problem.length)
      output[(first + i * team) * problem.output.column_step] = static_cast<T>(sums[i] + bias);
  }
}

}  // namespace

void convolve_by_warps(const ConvolutionProblem& problem, const Context& context) {
  Queue queue(problem.device.index, context);
  const int team = power_of_two_for(ceil_div(problem.length, kItems / 2), kWarpSize);
  const std::int64_t stretches = ceil_div(problem.length, team * kItems);
  const Grid grid{ceil_div(problem.batches * problem.channels * stretches * team, kThreads),
                  kThreads};
  with_narrow_float(problem.input.dtype, [&]<class T>(T) {
    queue.launch<convolve<T>>(grid, problem, log2_of(team), Divisor<std::int64_t>(stretches),
                              Divisor<std::int64_t>(problem.channels));
  });
}

}  // namespace gemcut::cuda
