// A team of lanes takes a stretch of one channel. Each lane keeps several sums, so that it has
// loads in flight and reads each tap once. A warp may first stage its stretch, padding included, so
// that each element is checked and widened once, and not once for each tap.

#include "cuda/product/results.cuh"
#include "cuda/product/variants.h"

namespace gemcut::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kItems = 8;

/// A lane's share of the elements that a stretch's last results need.
constexpr int kExtraItems = 2;

template <class T>
__device__ __forceinline__ float bias_of(const ConvolutionProblem& problem, std::int64_t channel) {
  if (problem.bias.data == nullptr) return 0;
  return static_cast<float>(problem.bias.elements<T>()[channel * problem.bias.row_step]);
}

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
  const float bias = bias_of<T>(problem, channel);
  T* const output = problem.output.elements<T>() + batch * problem.output_batch_step +
                    channel * problem.output.row_step;
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    if (first + i * team < problem.length)
      output[(first + i * team) * problem.output.column_step] = static_cast<T>(sums[i] + bias);
  }
}

template <class T, int Items>
__global__ __launch_bounds__(kThreads) void convolve_staged(
    const __grid_constant__ ConvolutionProblem problem, Divisor<int> stretches,
    Divisor<int> channels) {
  constexpr int kStretch = Items * kWarpSize;
  __shared__ float stages[kThreads / kWarpSize][Items + kExtraItems][kWarpSize];
  int batch = static_cast<int>(blockIdx.x) * (kThreads / kWarpSize) + warp_index();
  const int first = stretches.divide(batch) * kStretch + lane_index();
  const int channel = channels.divide(batch);
  await_previous_kernel();
  if (batch >= problem.batches) return;
  const auto taps = static_cast<int>(problem.taps);
  const auto dilation = static_cast<int>(problem.dilation);
  const int start = first - static_cast<int>(problem.padding);
  const T* const input = pinned(problem.input.elements<T>() + batch * problem.input_batch_step +
                                channel * problem.input.row_step + start);
  const auto end =
      static_cast<unsigned>(max(min(static_cast<int>(problem.input_length),
                                    start - lane_index() + kStretch + (taps - 1) * dilation),
                                0));
  T loaded[Items + kExtraItems];
#pragma unroll
  for (int i = 0; i < Items + kExtraItems; ++i)
    loaded[i] = static_cast<unsigned>(start + i * kWarpSize) < end ? input[i * kWarpSize] : T{};
  const auto own_weight = static_cast<float>(
      problem.filters.elements<T>()[channel * problem.filters.row_step +
                                    min(lane_index(), taps - 1) * problem.filters.column_step]);
  const float bias = bias_of<T>(problem, channel);
  float* stage = stages[warp_index()][0] + lane_index();
#pragma unroll
  for (int i = 0; i < Items + kExtraItems; ++i)
    stage[i * kWarpSize] = static_cast<float>(loaded[i]);
  sync_warp();
  float sums[Items] = {};
#pragma unroll 2
  for (int tap = 0; tap < taps; ++tap, stage += dilation) {
    const float weight = shuffle_from(own_weight, tap);
#pragma unroll
    for (int i = 0; i < Items; ++i) sums[i] = fmaf(stage[i * kWarpSize], weight, sums[i]);
  }
  T* const output = pinned(problem.output.elements<T>() + batch * problem.output_batch_step +
                           channel * problem.output.row_step + first);
  const int left = static_cast<int>(problem.length) - first;
#pragma unroll
  for (int i = 0; i < Items; ++i) {
    if (i * kWarpSize < left) output[i * kWarpSize] = static_cast<T>(sums[i] + bias);
  }
}

}  // namespace

bool fits_stages(const ConvolutionProblem& problem) {
  return problem.stride == 1 && problem.input.column_step == 1 && problem.output.column_step == 1 &&
         problem.taps >= 1 && problem.taps <= kWarpSize &&
         (problem.taps - 1) * problem.dilation <= kExtraItems * kWarpSize &&
         std::max({problem.input_length, problem.length,
                   problem.batches * problem.channels * ceil_div(problem.length, 2 * kWarpSize)}) <
             1 << 30;
}

void convolve_in_stages(const ConvolutionProblem& problem, const Context& context) {
  Queue queue(problem.device.index, context);
  const auto launch = [&]<class T, int Items> {
    const std::int64_t stretches = ceil_div(problem.length, Items * kWarpSize);
    queue.launch<convolve_staged<T, Items>>(
        {ceil_div(problem.batches * problem.channels * stretches, kThreads / kWarpSize), kThreads},
        problem, Divisor<int>(stretches), Divisor<int>(problem.channels));
  };
  with_narrow_float(problem.input.dtype, [&]<class T>(T) {
    if (problem.length <= 2 * kWarpSize) return launch.template operator()<T, 2>();
    if (problem.length <= 4 * kWarpSize) return launch.template operator()<T, 4>();
    launch.template operator()<T, kItems>();
  });
}

void convolve_by_warps(const ConvolutionProblem& problem, const Context& context) {
  Queue queue(problem.device.index, context);
  const int team = power_of_two_for(ceil_div(problem.length, kItems), kWarpSize);
  const std::int64_t stretches = ceil_div(problem.length, team * kItems);
  const Grid grid{ceil_div(problem.batches * problem.channels * stretches * team, kThreads),
                  kThreads};
  with_narrow_float(problem.input.dtype, [&]<class T>(T) {
    queue.launch<convolve<T>>(grid, problem, log2_of(team), Divisor<std::int64_t>(stretches),
                              Divisor<std::int64_t>(problem.channels));
  });
}

}  // namespace gemcut::cuda
