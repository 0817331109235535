// Attention for few queries and many keys. A block takes a split of the keys for a few queries of
// one group, so it reads those keys once for all of them. A second launch merges the splits.
#pragma once

#include "cuda/product/results.cuh"

namespace gemcut::cuda {

struct Splits {
  int count;  ///< That have blocks. Few keys leave the later ones unused.
  int least_keys;
  std::int64_t row_groups;
  /// For each row and split: the weighted values, and then their center and the weights' sum.
  float* partials;

  [[nodiscard]] __device__ std::int64_t keys_of_each(std::int64_t key_count) const {
    return max(ceil_div(key_count, std::int64_t{count}), std::int64_t{least_keys});
  }
};

/// How a kernel shares a problem out.
struct SplitShape {
  int rows;  ///< Of a block.
  int blocks_per_multiprocessor;
  int least_keys;
};

using SplitLauncher = void (*)(const AttentionProblem&, const Splits&, std::int64_t blocks, Queue&);

/// `cuts` makes three splits of any keys.
void attend_in_splits(const AttentionProblem& problem, SplitShape shape, bool cuts,
                      SplitLauncher launch, const Context& context);

/// The history is written only by a launch that comes before the whole graph, so it may be read
/// before `await_previous_kernel`.
__device__ __forceinline__ History history_of(const AttentionProblem& problem) {
  if (problem.history != nullptr) return *problem.history;
  return {problem.keys, problem.values, problem.mask, problem.key_count, problem.earlier_keys};
}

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

/// A center of -inf means that no key has been seen.
template <class Score>
__device__ __forceinline__ float weight_of(Score score, float center) {
  return expf(static_cast<float>(score - (center == -HUGE_VALF ? 0 : center)));
}

template <class T>
__device__ void write_attended(const AttentionProblem& problem, Query query, int element, float mix,
                               float center, float sum) {
  if (sum == 0) sum = 1;
  problem.output
      .elements<T>()[query.offset_in(problem.output) + element * problem.output.column_step] =
      static_cast<T>(mix / sum);
  if (element == 0 && problem.log_sums.data != nullptr)
    problem.log_sums.elements<float>()[query.offset_in(problem.log_sums)] =
        (center == -HUGE_VALF ? 0 : center) + logf(sum);
}

/// A block's share of the problem.
template <class T>
struct Split {
  unsigned number;
  std::int64_t first_row;
  int rows;
  std::int64_t begin;  ///< Of its keys.
  std::int64_t end;
  bool is_unused;
  bool is_alone;
  const T* keys;
  const T* values;

  __device__ Split(const AttentionProblem& problem, const History& history, const Splits& splits,
                   int most_rows) {
    const auto row_groups = static_cast<unsigned>(splits.row_groups);
    const auto groups = static_cast<unsigned>(problem.groups);
    const unsigned group = blockIdx.x / row_groups / splits.count;
    const std::int64_t group_rows = problem.group_size * problem.query_count;
    const std::int64_t in_group = std::int64_t{blockIdx.x % row_groups} * most_rows;
    number = blockIdx.x / row_groups % splits.count;
    first_row = group * group_rows + in_group;
    rows = static_cast<int>(min(group_rows - in_group, std::int64_t{most_rows}));
    const std::int64_t each = splits.keys_of_each(history.key_count);
    begin = number * each;
    end = min(begin + each, history.key_count);
    if (problem.is_causal) {
      const std::int64_t seen = min(in_group % problem.query_count + rows, problem.query_count);
      end = min(end, history.earlier_keys + seen);
    }
    is_unused = begin >= history.key_count;
    is_alone = each >= history.key_count;
    keys = history.keys.elements<T>() + history.keys.offset(group / groups, group % groups);
    values = history.values.elements<T>() + history.values.offset(group / groups, group % groups);
  }

  /// From the product of a query and a key.
  template <class Score>
  [[nodiscard]] __device__ __forceinline__ Score score_of(const AttentionProblem& problem,
                                                          const History& history,
                                                          const Query& query, std::int64_t key,
                                                          Score product) const {
    if (key >= end || (problem.is_causal && key > history.earlier_keys + query.number))
      return -HUGE_VALF;
    Score score = product * problem.scale;
    if (problem.cap != 0) score = problem.cap * tanhf(static_cast<float>(score) / problem.cap);
    const Heads& mask = history.mask;
    if (mask.data == nullptr) return score;
    const std::int64_t at = query.offset_in(mask) + key * mask.column_step;
    if (mask.dtype == DType::boolean)
      return score + (mask.elements<std::uint8_t>()[at] != 0 ? 0 : -HUGE_VALF);
    return score + (mask.dtype == DType::float32 ? mask.elements<float>()[at]
                                                 : static_cast<float>(mask.elements<T>()[at]));
  }

  /// The block's result for one element of one of its rows.
  __device__ void hand_over(const AttentionProblem& problem, const Splits& splits, int row,
                            const Query& query, int element, float mix, float center,
                            float sum) const {
    if (is_alone) return write_attended<T>(problem, query, element, mix, center, sum);
    const std::int64_t size = problem.value_size;
    float* const partial =
        splits.partials + ((first_row + row) * splits.count + number) * (size + 2);
    partial[element] = mix;
    if (element > 0) return;
    partial[size] = center;
    partial[size + 1] = sum;
  }
};

}  // namespace gemcut::cuda
