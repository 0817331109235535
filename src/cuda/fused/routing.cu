// A block takes a token. A candidate's rank is the number of those that beat it, so each thread
// finds ranks by itself. Scores are in float64, as on the CPU, so that both make the same choices.

#include "cuda/fused/kernels.h"
#include "cuda/fused/lines.cuh"

namespace gemcut::cuda {
namespace {

constexpr int kMostThreads = 256;

struct Routing {
  Matrix logits;
  Line bias;
  Matrix choices;
  Matrix shares;
  Scoring scoring;
  int experts;
  int count;
  int groups;
  int kept_groups;
  int group_leaders;
  bool normalizes;
  float scale;
};

/// Keys are ordered as their numbers are, with NaN the greatest.
using Key = std::int64_t;
constexpr Key kLeftOut = INT64_MIN;

__device__ Key key_of(double merit) {
  if (isnan(merit)) return INT64_MAX;
  const Key magnitude = __double_as_longlong(fabs(merit));
  return merit < 0 ? -magnitude : magnitude;
}

/// Among the keys from `first` to `end`. Ties go by lowest index.
__device__ int rank_of(int own, const Key* keys, int first, int end) {
  const Key key = keys[own];
  int rank = 0;
  for (int other = first; other < end; ++other)
    rank += keys[other] > key || (keys[other] == key && other < own) ? 1 : 0;
  return rank;
}

/// Every lane of a warp gets the same result.
template <class Term, class Merge>
__device__ double over_warp(int count, double start, const Term& term, const Merge& merge) {
  for (int i = lane_index(); i < count; i += kWarpSize) start = merge(start, term(i));
  for (int distance = 1; distance < kWarpSize; distance *= 2)
    start = merge(start, shuffle_xor(start, distance));
  return start;
}

__device__ double sum_of(const double* numbers, int count) {
  return over_warp(
      count, 0, [=](int i) { return numbers[i]; }, [](double a, double b) { return a + b; });
}

__global__ __launch_bounds__(kMostThreads) void choose_experts(
    const __grid_constant__ Routing routing) {
  const int experts = routing.experts;
  auto* const scores = reinterpret_cast<double*>(dynamic_shared_memory());
  double* const picked = scores + experts;
  auto* const keys = reinterpret_cast<Key*>(picked + experts);
  Key* const group_keys = keys + experts;
  const auto for_each = [](int count, const auto& use) {
    for (int i = thread_index(); i < count; i += static_cast<int>(blockDim.x)) use(i);
    __syncthreads();
  };
  const auto merit_of = [&](int expert) { return scores[expert] + routing.bias[expert]; };
  const Line logits = Line::of(routing.logits, blockIdx.x, experts);
  await_previous_kernel();

  if (routing.scoring == Scoring::sigmoid) {
    for_each(experts, [&](int i) { scores[i] = 1 / (1 + exp(-double{logits[i]})); });
  } else {
    const double center = over_warp(
        experts, -HUGE_VAL, [&](int i) { return logits[i]; },
        [](double a, double b) { return fmax(a, b); });
    for_each(experts, [&](int i) { picked[i] = exp(logits[i] - center); });
    const double total = sum_of(picked, experts);
    for_each(experts, [&](int i) { scores[i] = picked[i] / total; });
  }
  for_each(experts, [&](int i) { keys[i] = key_of(merit_of(i)); });

  if (routing.kept_groups < routing.groups) {
    const int size = experts / routing.groups;
    for_each(experts, [&](int i) {
      const int first = i / size * size;
      picked[first + rank_of(i, keys, first, first + size)] = merit_of(i);
    });
    for_each(routing.groups, [&](int group) {
      double total = 0;
      for (int i = 0; i < routing.group_leaders; ++i) total += picked[group * size + i];
      group_keys[group] = key_of(total);
    });
    for_each(experts, [&](int i) {
      if (rank_of(i / size, group_keys, 0, routing.groups) >= routing.kept_groups)
        keys[i] = kLeftOut;
    });
  }

  for_each(experts, [&](int i) {
    const int rank = rank_of(i, keys, 0, experts);
    if (rank >= routing.count) return;
    *Line::of(routing.choices, blockIdx.x, routing.count).at<std::int64_t>(rank) = i;
    picked[rank] = scores[i];
  });
  // Sigmoids may all be zero.
  const double scale =
      routing.normalizes ? routing.scale / (sum_of(picked, routing.count) + 1e-20) : routing.scale;
  const Line shares = Line::of(routing.shares, blockIdx.x, routing.count);
  for_each(routing.count, [&](int i) { shares.set(i, static_cast<float>(picked[i] * scale)); });
}

}  // namespace

void route(const View& logits, const View& choices, const View& shares, const RouteOptions& options,
           const Context& context) {
  const auto experts = static_cast<int>(logits.sizes()[1]);
  const Routing routing{.logits = Matrix::of(logits),
                        .bias = Line::of(pointer_to(options.bias)),
                        .choices = Matrix::of(choices),
                        .shares = Matrix::of(shares),
                        .scoring = options.scoring,
                        .experts = experts,
                        .count = static_cast<int>(choices.sizes()[1]),
                        .groups = static_cast<int>(options.groups),
                        .kept_groups = static_cast<int>(options.kept_groups),
                        .group_leaders = static_cast<int>(options.group_leaders),
                        .normalizes = options.normalizes,
                        .scale = options.scale};
  Queue(logits.device().index, context)
      .launch<choose_experts>(
          {logits.sizes()[0], std::min(round_up(experts, kWarpSize), kMostThreads),
           (3 * experts + routing.groups) * sizeof(double)},
          routing);
}

}  // namespace gemcut::cuda
