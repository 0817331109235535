// A split for 16-bit heads of whole, aligned packs. A warp takes 16 keys at a time and keeps a
// running softmax for eight queries, one to each quad of lanes. Packs go from memory straight to
// the tensor cores, since the order along a head is free as long as both sides agree.

#include "cuda/pack.cuh"
#include "cuda/product/attention.cuh"
#include "cuda/product/variants.h"
#include "cuda/tensor_cores.cuh"

namespace gemcut::cuda {
namespace {

constexpr int kWarps = 8;
constexpr int kThreads = kWarps * kWarpSize;
constexpr int kRows = kQuads;
constexpr int kWarpKeys = 16;
constexpr int kBlockKeys = kWarps * kWarpKeys;
constexpr int kOwn = kPackSize<__half>;
/// Keeps small weights from being subnormal in float16.
constexpr float kBoost = 1024;

using Words = Pack<std::uint32_t>;

/// Zeros, unless `is_inside`.
__device__ __forceinline__ Words load_words(const void* pack, bool is_inside) {
  return bit_cast<Words>(is_inside ? load_once(pack) : uint4{});
}

/// Two weights, each as the sum of two 16-bit floats. Both of those are positive, since a zero or a
/// negative one would turn an infinite value into a NaN.
template <class T>
__device__ __forceinline__ void split_weights(const float* weights, std::uint32_t& coarse,
                                              std::uint32_t& fine) {
  Elements<T, 2> parts[2];
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    parts[0].of[i] = static_cast<T>(weights[i] * (kBoost * (1 - 0x1p-7F)));
    parts[1].of[i] = static_cast<T>(weights[i] * kBoost - static_cast<float>(parts[0].of[i]));
  }
  coarse = bit_cast<std::uint32_t>(parts[0]);
  fine = bit_cast<std::uint32_t>(parts[1]);
}

/// Heads have up to `Size` elements.
template <class T, int Size>
__global__ __launch_bounds__(kThreads) void attend_split(
    const __grid_constant__ AttentionProblem problem, Splits splits) {
  constexpr int kKeyPacks = Size / (kQuad * kOwn);
  constexpr int kValuePacks = Size / (kQuads * kOwn);
  __shared__ float centers[kRows][kWarps];
  __shared__ float sums[kRows][kWarps];
  __shared__ Query queries[kRows];
  admit_next_kernel();
  const History history = history_of(problem);
  const Split<T> split(problem, history, splits, kRows);
  if (split.is_unused) return await_previous_kernel();
  const int quad = lane_index() / kQuad;
  const int in_quad = lane_index() % kQuad;
  const auto key_size = static_cast<int>(problem.key_size);
  const auto value_size = static_cast<int>(problem.value_size);
  const auto prefetch_from = [&](std::int64_t start) {
    const std::int64_t count = min(split.end - start, std::int64_t{kWarpKeys});
    const std::int64_t step = lane_index() == 0 ? history.keys.row_step : history.values.row_step;
    if (lane_index() < 2 && count > 0 && step == (lane_index() == 0 ? key_size : value_size))
      prefetch_packs((lane_index() == 0 ? split.keys : split.values) + start * step,
                     static_cast<unsigned>(count * step * sizeof(T)));
  };
  const std::int64_t first_key = split.begin + warp_index() * kWarpKeys;
  prefetch_from(first_key);
  const Query own = Query::at(problem, split.first_row + min(quad, split.rows - 1));
  if (warp_index() == 0 && in_quad == 0) queries[quad] = own;
  await_previous_kernel();

  Words query[kKeyPacks];
#pragma unroll
  for (int pack = 0; pack < kKeyPacks; ++pack) {
    const int at = (pack * kQuad + in_quad) * kOwn;
    query[pack] = load_words(problem.queries.elements<T>() + own.offset_in(problem.queries) + at,
                             at < key_size);
  }
  // For each word of a pack of values: its two elements, each for two rows.
  float mixes[kValuePacks][4][4] = {};
  float center = -HUGE_VALF;
  float sum = 0;
  for (std::int64_t start = first_key; start < split.end; start += kBlockKeys) {
    prefetch_from(start + kBlockKeys);
    // The four keys whose scores this lane gets.
    const auto key_of = [&](int i) { return start + (i / 2 * kQuads + 2 * in_quad + i % 2); };
    Words keys[2][kKeyPacks];
    Words values[4][kValuePacks];
#pragma unroll
    for (int i = 0; i < 2 * kKeyPacks; ++i) {
      const std::int64_t key = start + (i / kKeyPacks * kQuads + quad);
      const int at = (i % kKeyPacks * kQuad + in_quad) * kOwn;
      keys[i / kKeyPacks][i % kKeyPacks] = load_words(split.keys + key * history.keys.row_step + at,
                                                      key < split.end && at < key_size);
    }
    const auto load_values = [&] {
#pragma unroll
      for (int i = 0; i < 4 * kValuePacks; ++i) {
        const std::int64_t key = key_of(i / kValuePacks);
        const int at = (i % kValuePacks * kQuads + quad) * kOwn;
        values[i / kValuePacks][i % kValuePacks] = load_words(
            split.values + key * history.values.row_step + at, key < split.end && at < value_size);
      }
    };
    if (Size <= 128) load_values();  // Registers hold no larger values beside their keys.

    float products[2][4] = {};
#pragma unroll
    for (int i = 0; i < 4 * kKeyPacks; ++i) {
      const std::uint32_t* const first = &query[i / 4].words[i / 2 % 2 * 2];
      const std::uint32_t* const second = &keys[i % 2][i / 4].words[i / 2 % 2 * 2];
      add_product<T>(products[i % 2], {first[0], 0, first[1], 0}, {second[0], second[1]});
    }
    if (Size > 128) load_values();
    float weights[4];
    float greatest = center;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      weights[i] = split.score_of(problem, history, own, key_of(i), products[i / 2][i % 2]);
      greatest = fmaxf(greatest, weights[i]);
    }
    for (int distance = 1; distance < kQuad; distance *= 2)
      greatest = fmaxf(greatest, shuffle_xor(greatest, distance));
    const float shrink = weight_of(center, greatest);
    center = greatest;
    sum *= shrink;
#pragma unroll
    for (float& weight : weights) sum += weight = weight_of(weight, center);
    std::uint32_t coarse[2];
    std::uint32_t fine[2];
    split_weights<T>(weights, coarse[0], fine[0]);
    split_weights<T>(weights + 2, coarse[1], fine[1]);
    const float shrinks[2]{shuffle_from(shrink, 2 * in_quad * kQuad),
                           shuffle_from(shrink, (2 * in_quad + 1) * kQuad)};
#pragma unroll
    for (int i = 0; i < 4 * kValuePacks; ++i) {
      const auto paired = [&](int key, int selector) {
        return __byte_perm(values[key][i / 4].words[i % 4], values[key + 1][i / 4].words[i % 4],
                           selector);
      };
      const std::uint32_t transposed[4]{paired(0, 0x5410), paired(0, 0x7632), paired(2, 0x5410),
                                        paired(2, 0x7632)};
      // The tensor cores round toward zero, so a long sum is kept outside them.
      float added[4] = {};
      add_product<T>(added, transposed, fine);
      add_product<T>(added, transposed, coarse);
      float (&mix)[4] = mixes[i / 4][i % 4];
#pragma unroll
      for (int k = 0; k < 4; ++k) mix[k] = fmaf(mix[k], shrinks[k % 2], added[k]);
    }
  }

  auto* const shared_mixes = reinterpret_cast<float (*)[kWarps][Size]>(dynamic_shared_memory());
  sum = merge_lanes(Adding(), sum, kQuad);
  if (in_quad == 0) {
    centers[quad][warp_index()] = center;
    sums[quad][warp_index()] = sum;
  }
#pragma unroll
  for (int i = 0; i < 16 * kValuePacks; ++i) {
    const int row = 2 * in_quad + i % 2;
    const int element = (i / 16 * kQuads + quad) * kOwn + i / 2 % kOwn;
    if (row < split.rows)
      shared_mixes[row][warp_index()][element] = mixes[i / 16][i / 4 % 4][i % 4];
  }
  __syncthreads();
  for (int i = thread_index(); i < split.rows * Size; i += kThreads) {
    const int row = i / Size;
    const int element = i % Size;
    if (element >= value_size) continue;
    float greatest = -HUGE_VALF;
#pragma unroll
    for (const float each : centers[row]) greatest = fmaxf(greatest, each);
    float mix = 0;
    float total = 0;
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp) {
      const float shrink = weight_of(centers[row][warp], greatest);
      mix += shared_mixes[row][warp][element] * shrink;
      total += sums[row][warp] * shrink;
    }
    split.hand_over(problem, splits, row, queries[row], element, mix / kBoost, greatest, total);
  }
}

template <class T, int Size>
void launch_for(const AttentionProblem& problem, const Splits& splits, std::int64_t blocks,
                Queue& queue) {
  const std::int64_t rows = std::min<std::int64_t>(problem.group_size * problem.query_count, kRows);
  queue.launch<attend_split<T, Size>>({blocks, kThreads, rows * kWarps * Size * sizeof(float)},
                                      problem, splits);
}

template <class T>
SplitLauncher launcher_for(std::int64_t size) {
  return size <= 64 ? launch_for<T, 64> : size <= 128 ? launch_for<T, 128> : launch_for<T, 256>;
}

}  // namespace

void attend_by_tensor_cores(const AttentionProblem& problem, bool cuts, const Context& context) {
  const std::int64_t size = std::max(problem.key_size, problem.value_size);
  attend_in_splits(problem,
                   {.rows = kRows, .blocks_per_multiprocessor = 1, .least_keys = kBlockKeys}, cuts,
                   problem.queries.dtype == DType::float16 ? launcher_for<__half>(size)
                                                           : launcher_for<__nv_bfloat16>(size),
                   context);
}

}  // namespace gemcut::cuda
