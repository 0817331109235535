// A few ranks of rows that fit in shared memory. A block counts its row into half as many bins as
// it has elements, and only the bins that hold the ranks are put in order, each by a warp. Where
// ties crowd such a bin, the warp counts them along the row. If different keys do, all is sorted.

#include "cuda/block_sums.cuh"
#include "cuda/queue.cuh"
#include "cuda/select/variants.h"
#include "cuda/sort/row_order.cuh"

namespace gemcut::cuda {
namespace {

constexpr int kItems = 16;
constexpr int kBinsEach = kItems / 2;
constexpr int kMaxAnswers = 16;
constexpr int kMaxInBin = 2 * kWarpSize;

using RowTeam = Team<kItems>;

/// One of an answer's two ranks.
struct Wanted {
  int bin_start;
  int bin_size;
  int rank_in_bin;
  int position;
};

template <class Bits>
__device__ __noinline__ void answer_by_sorting(const SelectProblem& problem, const Bits* elements) {
  const RowTeam team{static_cast<int>(blockDim.x), thread_index(),
                     reinterpret_cast<Word*>(dynamic_shared_memory())};
  const RowOrder order(team, elements, static_cast<int>(problem.keys.length));
  order.find(problem.codec);
  Answers<Bits>(problem, blockIdx.x)
      .write_from_order(
          [&](std::int64_t rank) {
            const int position = order.source_of(static_cast<int>(rank));
            return Found<Bits>{elements[position], position};
          },
          team.rank, team.size());
}

/// A warp finds the position of the element of that rank among those with this key. It is -1 unless
/// there are just `count` of them.
template <class Bits>
__device__ __noinline__ int position_among_ties(const Bits* elements, int length, Bits tie,
                                                Bits mask, int rank, int count) {
  int seen = 0;
  int position = -1;
#pragma unroll 8
  for (int first = 0; first < length; first += kWarpSize) {
    const int own = first + lane_index();
    const bool matches = own < length && (elements[own] & mask) == tie;
    const LaneMask lanes = lanes_where(matches);
    if (matches && seen + count_lanes_below(lanes) == rank) position = own;
    seen += __popc(lanes);
  }
  return seen == count ? __reduce_max_sync(kAllLanes, position) : -1;
}

template <class Bits>
__global__ __launch_bounds__(kMaxBlockThreads) void select_from_bins(
    const __grid_constant__ SelectProblem problem) {
  const auto threads = static_cast<int>(blockDim.x);
  const auto length = static_cast<int>(problem.keys.length);
  const KeyCodec& codec = problem.codec;
  const Question& question = problem.question;
  // NaNs have a bin after all others. The first two arrays lie where a sort would have its words.
  const int nan_bin = threads * kBinsEach;
  int* const starts = reinterpret_cast<int*>(dynamic_shared_memory());
  auto* const binned = reinterpret_cast<std::uint16_t*>(starts + nan_bin + 2);
  Bits* const elements = reinterpret_cast<Bits*>(starts + RowTeam::slots(threads));
  __shared__ Wanted wanted[2 * kMaxAnswers];
  struct alignas(16) OwnBins {
    int counts[kBinsEach];
  };
  OwnBins& own_bins = reinterpret_cast<OwnBins*>(starts)[threadIdx.x];
  own_bins = {};
  if (threadIdx.x == 0) starts[nan_bin] = 0;
  sync_warp();  // A block of one warp meets no barrier before it counts.
  await_previous_kernel();

  const Bits* const row = problem.keys.elements<Bits>() + problem.keys.offset(blockIdx.x);
  const auto position_of = [&](int item) { return item * threads + thread_index(); };
  Bits loaded[kItems];
#pragma unroll
  for (int i = 0; i < kItems; ++i) loaded[i] = row[min(position_of(i), length - 1)];
  Word keys[kItems];
  MagnitudeRange<Word> range;
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    elements[position_of(i)] = loaded[i];
    keys[i] = codec.encode(loaded[i]);
    range.include(codec.is_nan(loaded[i]) ? 0 : keys[i]);
  }
  const int bin_bits = bit_width(nan_bin) - 1;
  const auto prefix =
      KeyPrefix<Word>::fit(range_over_team(range, RowTeam{threads, thread_index()}), bin_bits);
  std::uint32_t places[kItems];  // A bin above a place in it.
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const int bin = codec.is_nan(loaded[i]) ? nan_bin : prefix(keys[i]) + (1 << (bin_bits - 1));
    if (position_of(i) < length) places[i] = bin << 16 | atomicAdd(&starts[bin], 1);
  }
  __syncthreads();
  OwnBins counted = own_bins;
  int sum = 0;
#pragma unroll
  for (int& count : counted.counts) {
    sum += count;
    count = sum - count;
  }
  const auto [before, numbers] = sum_over_block(sum);
#pragma unroll
  for (int& start : counted.counts) start += before;
  own_bins = counted;
  if (threadIdx.x == 0) {
    starts[nan_bin] = numbers;
    starts[nan_bin + 1] = length;
  }
  __syncthreads();

  const auto answers = static_cast<int>(question.answers);
  const int nans = question.heeds_nan() ? length - numbers : 0;
  if (thread_index() < 2 * answers) {
    const Target target = question.target(threadIdx.x / 2, length, nans);
    const auto rank = static_cast<int>(threadIdx.x % 2 == 0 ? target.lower : target.upper);
    int bin = 0;
    for (int step = 1 << bin_bits; step > 0; step /= 2) {
      if (bin + step <= nan_bin && starts[bin + step] <= rank) bin += step;
    }
    const bool repeats = threadIdx.x % 2 != 0 && target.upper == target.lower;
    const int size = repeats ? 0 : starts[bin + 1] - starts[bin];
    wanted[threadIdx.x] = {
        .bin_start = starts[bin], .bin_size = size, .rank_in_bin = rank - starts[bin]};
  }
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    if (position_of(i) < length)
      binned[starts[places[i] >> 16] + (places[i] & 0xFFFF)] = position_of(i);
  }
  __syncthreads();
  bool is_crowded = false;

  for (int i = warp_index(); i < 2 * answers; i += threads / kWarpSize) {
    const int start = wanted[i].bin_start;
    const int size = wanted[i].bin_size;
    if (size > kMaxInBin) {
      const Bits tie = elements[binned[start]];
      const auto magnitude = static_cast<Bits>(codec.magnitude_mask);
      const auto mask = (tie & magnitude) == 0 ? magnitude : static_cast<Bits>(~0U);  // Both zeros.
      const int position = position_among_ties<Bits>(elements, length, tie & mask, mask,
                                                     wanted[i].rank_in_bin, size);
      if (lane_index() == 0) wanted[i].position = position;
      is_crowded |= position < 0;
      continue;
    }
    const auto word_at = [&](int member) {
      const int position = binned[start + member];
      return std::int64_t{codec.encode(elements[position])} << 16 | position;
    };
    for (int member = lane_index(); member < size; member += kWarpSize) {
      const std::int64_t own = word_at(member);
      int rank = 0;
      for (int other = 0; other < size; ++other) rank += word_at(other) < own;
      if (rank == wanted[i].rank_in_bin) wanted[i].position = static_cast<int>(own & 0xFFFF);
    }
  }
  if (__syncthreads_or(is_crowded)) return answer_by_sorting(problem, elements);
  if (thread_index() >= answers) return;
  const Target target = question.target(threadIdx.x, length, nans);
  const int lower = wanted[2 * threadIdx.x].position;
  const int upper = target.upper == target.lower ? lower : wanted[2 * threadIdx.x + 1].position;
  Answers<Bits>(problem, blockIdx.x)
      .write(threadIdx.x, {elements[lower], lower}, {elements[upper], upper}, target.weight);
}

Grid grid_for(const Rows& keys) {
  const int threads = RowTeam::size_for(static_cast<int>(keys.length));
  return {keys.count, threads,
          RowTeam::slots(threads) * sizeof(Word) + threads * kItems * keys.width};
}

}  // namespace

bool fits_binning(const SelectProblem& problem) {
  const Rows& keys = problem.keys;
  return problem.question.kind != Question::Kind::leading &&
         problem.question.answers <= kMaxAnswers && keys.step == 1 &&
         (keys.width == 2 || keys.width == 4) && keys.length <= kMaxBlockThreads * kItems &&
         keys.count <= INT32_MAX &&
         Gpu::at(problem.device.index).has_shared(grid_for(keys).shared_bytes);
}

void select_by_binning(const SelectProblem& problem, const Context& context) {
  Queue queue(problem.device.index, context);
  const Grid grid = grid_for(problem.keys);
  if (problem.keys.width == 2) return queue.launch<select_from_bins<std::uint16_t>>(grid, problem);
  queue.launch<select_from_bins<std::uint32_t>>(grid, problem);
}

}  // namespace gemcut::cuda
