// For few queries and many keys. A block takes a split of the keys for four queries of one group,
// so it reads those keys once for all four. A few lanes share each key, and keep a running softmax
// of their own. The block merges those, and a second launch merges the splits.

#include "core/scratch.h"
#include "cuda/product/results.cuh"
#include "cuda/product/variants.h"

namespace gemcut::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kRows = 4;
/// A lane's elements of a key or a value.
constexpr int kOwn = 8;
constexpr int kKeysAtOnce = 2;
constexpr int kMostSize = kOwn * kWarpSize;

struct Splits {
  int lanes;  ///< To a key.
  int count;
  std::int64_t keys;  ///< Of each.
  std::int64_t row_groups;
  /// For each row and split: the weighted values, and then their center and the weights' sum.
  float* partials;
};

struct Query {
  std::int64_t batch;
  std::int64_t head;
  std::int64_t number;

  /// Rows go through the queries, then the heads, then the batch.
  __device__ static Query at(const AttentionProblem& problem, std::int64_t row) {
    const std::int64_t heads = problem.groups * problem.group_size;
    const std::int64_t head = row / problem.query_count;
    return {head / heads, head % heads, row % problem.query_count};
  }

  [[nodiscard]] __device__ std::int64_t offset_in(const Heads& heads) const {
    return heads.offset(batch, head, number);
  }
};

/// Zeros stand for the elements past `size`.
template <class T>
__device__ __forceinline__ Elements<T, kOwn> load_own(const T* row, std::int64_t step, int first,
                                                      int size) {
  return load_elements<kOwn>(row + first * step, step, size - first);
}

/// A center of -inf means that no key has been seen.
__device__ __forceinline__ float weight_of(float score, float center) {
  return expf(score - (center == -HUGE_VALF ? 0 : center));
}

template <class T>
__device__ void write(const AttentionProblem& problem, Query query, int element, float mix,
                      float center, float sum) {
  if (sum == 0) sum = 1;
  problem.output
      .elements<T>()[query.offset_in(problem.output) + element * problem.output.column_step] =
      static_cast<T>(mix / sum);
  if (element == 0 && problem.log_sums.data != nullptr)
    problem.log_sums.elements<float>()[query.offset_in(problem.log_sums)] =
        (center == -HUGE_VALF ? 0 : center) + logf(sum);
}

template <class T>
__global__ __launch_bounds__(kThreads,
                             3) void attend_split(const __grid_constant__ AttentionProblem problem,
                                                  Splits splits) {
  __shared__ float mixes[kRows][kThreads * kOwn];
  __shared__ float centers[kRows][kThreads];
  __shared__ float sums[kRows][kThreads];
  __shared__ Query queries[kRows];
  const auto row_groups = static_cast<unsigned>(splits.row_groups);
  const unsigned split = blockIdx.x / row_groups % splits.count;
  const unsigned group = blockIdx.x / row_groups / splits.count;
  const std::int64_t group_rows = problem.group_size * problem.query_count;
  const std::int64_t in_group = std::int64_t{blockIdx.x % row_groups} * kRows;
  const std::int64_t first_row = group * group_rows + in_group;
  const auto rows = static_cast<int>(min(group_rows - in_group, std::int64_t{kRows}));
  const int teams = kThreads / splits.lanes;
  const int team = thread_index() / splits.lanes;
  const int first = thread_index() % splits.lanes * kOwn;
  const auto key_size = static_cast<int>(problem.key_size);
  const auto value_size = static_cast<int>(problem.value_size);
  if (thread_index() < kRows)
    queries[thread_index()] = Query::at(problem, first_row + min(thread_index(), rows - 1));
  __syncthreads();
  await_previous_kernel();

  float query[kRows][kOwn];
  float mix[kRows][kOwn] = {};
  float center[kRows];
  float sum[kRows] = {};
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
    const auto own =
        load_own(problem.queries.elements<T>() + queries[row].offset_in(problem.queries),
                 problem.queries.column_step, first, key_size);
#pragma unroll
    for (int i = 0; i < kOwn; ++i) query[row][i] = static_cast<float>(own.of[i]);
    center[row] = -HUGE_VALF;
  }
  const std::int64_t own_group = group % static_cast<unsigned>(problem.groups);
  const T* const keys =
      problem.keys.elements<T>() + problem.keys.offset(queries[0].batch, own_group);
  const T* const values =
      problem.values.elements<T>() + problem.values.offset(queries[0].batch, own_group);
  const std::int64_t end =
      min((split + 1) * splits.keys,
          problem.is_causal ? min(problem.key_count, problem.earlier_keys + problem.query_count)
                            : problem.key_count);
  const bool hides = problem.is_causal || problem.mask.data != nullptr;
  for (std::int64_t start = split * splits.keys; start < end; start += kKeysAtOnce * teams) {
    Elements<T, kOwn> own_keys[kKeysAtOnce];
    Elements<T, kOwn> own_values[kKeysAtOnce];
#pragma unroll
    for (int k = 0; k < kKeysAtOnce; ++k) {
      const std::int64_t key = start + k * teams + team;
      own_keys[k] = load_own(keys + key * problem.keys.row_step, problem.keys.column_step, first,
                             key < end ? key_size : 0);
      own_values[k] = load_own(values + key * problem.values.row_step, problem.values.column_step,
                               first, key < end ? value_size : 0);
    }
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      float scores[kKeysAtOnce] = {};
      float greatest = center[row];
#pragma unroll
      for (int k = 0; k < kKeysAtOnce; ++k) {
#pragma unroll
        for (int i = 0; i < kOwn; ++i)
          scores[k] += query[row][i] * static_cast<float>(own_keys[k].of[i]);
#pragma unroll
        for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
          if (distance < splits.lanes) scores[k] += shuffle_xor(scores[k], distance);
        }
        scores[k] *= problem.scale;
        if (problem.cap != 0) scores[k] = problem.cap * tanhf(scores[k] / problem.cap);
        const std::int64_t key = start + k * teams + team;
        if (hides && key < end) {
          const Heads& mask = problem.mask;
          const std::int64_t at = queries[row].offset_in(mask) + key * mask.column_step;
          if (mask.data != nullptr && mask.dtype == DType::boolean) {
            scores[k] += mask.elements<std::uint8_t>()[at] != 0 ? 0 : -HUGE_VALF;
          } else if (mask.data != nullptr) {
            scores[k] += mask.dtype == DType::float32 ? mask.elements<float>()[at]
                                                      : static_cast<float>(mask.elements<T>()[at]);
          }
          if (problem.is_causal && key > problem.earlier_keys + queries[row].number)
            scores[k] = -HUGE_VALF;
        }
        if (key >= end) scores[k] = -HUGE_VALF;
        greatest = fmaxf(greatest, scores[k]);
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
    for (int element = thread_index(); row < rows && element < value_size; element += kThreads) {
      float total = 0;
      float weights = 0;
      for (int other = 0; other < teams; ++other) {
        total += mixes[row][other * splits.lanes * kOwn + element];
        weights += sums[row][other];
      }
      if (splits.count == 1) {
        write<T>(problem, queries[row], element, total, center[row], weights);
        continue;
      }
      float* const partial =
          splits.partials + ((first_row + row) * splits.count + split) * (value_size + 2);
      partial[element] = total;
      if (element > 0) continue;
      partial[value_size] = center[row];
      partial[value_size + 1] = weights;
    }
  }
}

/// A warp takes an element of the output, and its lanes the splits.
template <class T>
__global__ __launch_bounds__(kThreads) void merge_splits(
    const __grid_constant__ AttentionProblem problem, Splits splits, unsigned count) {
  const auto size = static_cast<unsigned>(problem.value_size);
  const unsigned number = blockIdx.x * (kThreads / kWarpSize) + warp_index();
  await_previous_kernel();
  if (number >= count) return;
  const float* const partials =
      splits.partials + std::int64_t{number / size} * splits.count * (size + 2);
  float center = -HUGE_VALF;
  for (int split = lane_index(); split < splits.count; split += kWarpSize)
    center = fmaxf(center, partials[split * (size + 2) + size]);
  for (int distance = 1; distance < kWarpSize; distance *= 2)
    center = fmaxf(center, shuffle_xor(center, distance));
  float mix = 0;
  float sum = 0;
  for (int split = lane_index(); split < splits.count; split += kWarpSize) {
    const float* const own = partials + split * (size + 2);
    const float shrink = weight_of(own[size], center);
    mix += own[number % size] * shrink;
    sum += own[size + 1] * shrink;
  }
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    mix += shuffle_xor(mix, distance);
    sum += shuffle_xor(sum, distance);
  }
  if (lane_index() == 0)
    write<T>(problem, Query::at(problem, number / size), static_cast<int>(number % size), mix,
             center, sum);
}

}  // namespace

void attend_by_splits(const AttentionProblem& problem, int least_splits, const Context& context) {
  constexpr std::int64_t kLeastKeys = 128;
  Queue queue(problem.device.index, context);
  const std::int64_t groups = problem.batches * problem.groups;
  const std::int64_t rows = groups * problem.group_size * problem.query_count;
  Splits splits{
      .lanes = power_of_two_for(ceil_div(std::max(problem.key_size, problem.value_size), kOwn),
                                kMostSize / kOwn),
      .row_groups = ceil_div(problem.group_size * problem.query_count, kRows)};
  const std::int64_t wanted =
      std::min(3 * queue.gpu().multiprocessors / (groups * splits.row_groups),
               problem.key_count / kLeastKeys);
  splits.keys = ceil_div(problem.key_count, std::max<std::int64_t>(wanted, least_splits));
  splits.count = static_cast<int>(ceil_div(problem.key_count, splits.keys));
  const Scratch scratch(queue.allocator(), [&](Scratch::Cutter& cutter) {
    splits.partials =
        cutter.take<float>(splits.count > 1 ? rows * splits.count * (problem.value_size + 2) : 0);
  });
  with_narrow_float(problem.queries.dtype, [&]<class T>(T) {
    queue.launch<attend_split<T>>({groups * splits.count * splits.row_groups, kThreads}, problem,
                                  splits);
    if (splits.count == 1) return;
    const std::int64_t count = rows * problem.value_size;
    queue.launch<merge_splits<T>>({ceil_div(count * kWarpSize, kThreads), kThreads}, problem,
                                  splits, static_cast<unsigned>(count));
  });
}

}  // namespace gemcut::cuda
