// A split for any dtype and strides. A few lanes share each key, and keep a running softmax of
// their own. The block then merges those.

#include "cuda/product/attention.cuh"
#include "cuda/product/variants.h"

namespace gemcut::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kRows = 4;
/// A lane's elements of a key or a value.
constexpr int kOwn = 8;
constexpr int kKeysAtOnce = 2;
constexpr int kMostSize = kOwn * kWarpSize;

/// The roundings of a large float32 score would be many units of a float32 result.
template <class T>
using ScoreFor = std::conditional_t<kIsHalf<T>, float, double>;

/// Zeros stand for the elements past `size`.
template <class T>
__device__ __forceinline__ Elements<T, kOwn> load_own(const T* row, std::int64_t step, int first,
                                                      int size) {
  return load_elements<kOwn>(row + first * step, step, size - first);
}

template <class T>
__global__ __launch_bounds__(kThreads,
                             3) void attend_split(const __grid_constant__ AttentionProblem problem,
                                                  Splits splits, int lanes) {
  __shared__ float mixes[kRows][kThreads * kOwn];
  __shared__ float centers[kRows][kThreads];
  __shared__ float sums[kRows][kThreads];
  __shared__ Query queries[kRows];
  using Score = ScoreFor<T>;
  __shared__ Score query_elements[kRows][kOwn][kWarpSize];
  admit_next_kernel();
  const History history = history_of(problem);
  const Split<T> split(problem, history, splits, kRows);
  const int teams = kThreads / lanes;
  const int team = thread_index() / lanes;
  const int first = thread_index() % lanes * kOwn;
  const auto key_size = static_cast<int>(problem.key_size);
  const auto value_size = static_cast<int>(problem.value_size);
  if (thread_index() < kRows)
    queries[thread_index()] =
        Query::at(problem, split.first_row + min(thread_index(), split.rows - 1));
  __syncthreads();
  await_previous_kernel();
  if (split.is_unused) return;

  float mix[kRows][kOwn] = {};
  float center[kRows];
  float sum[kRows] = {};
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
    const auto own =
        load_own(problem.queries.elements<T>() + queries[row].offset_in(problem.queries),
                 problem.queries.column_step, first, key_size);
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      if (warp_index() == 0) query_elements[row][i][lane_index()] = static_cast<float>(own.of[i]);
    }
    center[row] = -HUGE_VALF;
  }
  __syncthreads();
  for (std::int64_t start = split.begin; start < split.end; start += kKeysAtOnce * teams) {
    Elements<T, kOwn> own_keys[kKeysAtOnce];
    Elements<T, kOwn> own_values[kKeysAtOnce];
#pragma unroll
    for (int k = 0; k < kKeysAtOnce; ++k) {
      const std::int64_t key = start + k * teams + team;
      own_keys[k] = load_own(split.keys + key * history.keys.row_step, history.keys.column_step,
                             first, key < split.end ? key_size : 0);
      own_values[k] = load_own(split.values + key * history.values.row_step,
                               history.values.column_step, first, key < split.end ? value_size : 0);
    }
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      if (row >= split.rows) break;
      Score scores[kKeysAtOnce] = {};
      float greatest = center[row];
#pragma unroll
      for (int k = 0; k < kKeysAtOnce; ++k) {
#pragma unroll
        for (int i = 0; i < kOwn; ++i)
          scores[k] += query_elements[row][i][lane_index()] * static_cast<float>(own_keys[k].of[i]);
#pragma unroll
        for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
          if (distance < lanes) scores[k] += shuffle_xor(scores[k], distance);
        }
        scores[k] =
            split.score_of(problem, history, queries[row], start + k * teams + team, scores[k]);
        const auto narrow = static_cast<float>(scores[k]);
        if (fabsf(narrow) >= AttentionProblem::kVastScore) scores[k] = narrow;
        greatest = fmaxf(greatest, narrow);
      }
      if (greatest > center[row]) {
        const float shrink = weight_of(center[row], greatest);
        center[row] = greatest;
        sum[row] *= shrink;
#pragma unroll
        for (float& each : mix[row]) each *= shrink;
      }
#pragma unroll
      for (int k = 0; k < kKeysAtOnce; ++k) {
        const float weight = weight_of(scores[k], greatest);
        sum[row] += weight;
#pragma unroll
        for (int i = 0; i < kOwn; ++i)
          mix[row][i] += weight * static_cast<float>(own_values[k].of[i]);
      }
    }
  }

#pragma unroll
  for (int row = 0; row < kRows; ++row) {
    if (first == 0) centers[row][team] = center[row];
  }
  __syncthreads();
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
    float greatest = -HUGE_VALF;
    for (int other = 0; other < teams; ++other) greatest = fmaxf(greatest, centers[row][other]);
    const float shrink = weight_of(center[row], greatest);
    center[row] = greatest;
    if (first == 0) sums[row][team] = sum[row] * shrink;
#pragma unroll
    for (int i = 0; i < kOwn; ++i) mixes[row][thread_index() * kOwn + i] = mix[row][i] * shrink;
  }
  __syncthreads();
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
    for (int element = thread_index(); row < split.rows && element < value_size;
         element += kThreads) {
      float total = 0;
      float weights = 0;
      for (int other = 0; other < teams; ++other) {
        total += mixes[row][other * lanes * kOwn + element];
        weights += sums[row][other];
      }
      split.hand_over(problem, splits, row, queries[row], element, total, center[row], weights);
    }
  }
}

void launch(const AttentionProblem& problem, const Splits& splits, std::int64_t blocks,
            Queue& queue) {
  const int lanes = power_of_two_for(ceil_div(std::max(problem.key_size, problem.value_size), kOwn),
                                     kMostSize / kOwn);
  with_narrow_float(problem.queries.dtype, [&]<class T>(T) {
    queue.launch<attend_split<T>>({blocks, kThreads}, problem, splits, lanes);
  });
}

}  // namespace

void attend_by_lanes(const AttentionProblem& problem, bool cuts, const Context& context) {
  attend_in_splits(problem, {.rows = kRows, .blocks_per_multiprocessor = 3, .least_keys = 64}, cuts,
                   launch, context);
}

}  // namespace gemcut::cuda
