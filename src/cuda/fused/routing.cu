// A block takes a token. A candidate's rank is the number of those that beat it, so each thread
// finds ranks by itself. Scores are in float64, as on the CPU, so that both make the same choices.

#include "core/key_codec.h"
#include "cuda/fused/kernels.h"
#include "cuda/fused/lines.cuh"

namespace gemcut::cuda {
namespace {

constexpr int kMostThreads = 256;
/// A token's scores must fit shared memory.
constexpr std::int64_t kMostExperts = 2048;

struct Routing {
  Matrix logits;
  Line bias;
  Matrix choices;
  Matrix shares;
  KeyCodec codec;
  Scoring scoring;
  int experts;
  int count;
  int groups;
  int kept_groups;
  int group_leaders;
  bool normalizes;
  float scale;
};

using Key = KeyOf<std::uint64_t>;
constexpr Key kLeftOut = INT64_MIN;

/// Among the keys from `first` to `end`. Ties go by lowest index.
__device__ int rank_of(int own, const Key* keys, int first, int end) {
  const Key key = keys[own];
  int rank = 0;
  for (int other = first; other < end; ++other)
    rank += keys[other] > key || (keys[other] == key && other < own) ? 1 : 0;
  return rank;
}

struct Greatest {
  __device__ static double merge(double first, double second) { return fmax(first, second); }
};

/// Every lane of a warp gets the same result.
template <class Operation, class Numbers>
__device__ double over_warp(const Operation& operation, double start, const Numbers& numbers,
                            int count) {
  for (int i = lane_index(); i < count; i += kWarpSize)
    start = operation.merge(start, double{numbers[i]});
  return merge_lanes(operation, start, kWarpSize);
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
  const auto key_of = [&](double merit) {
    return routing.codec.encode(same_bits<std::uint64_t>(merit));
  };
  const auto merit_of = [&](int expert) { return scores[expert] + routing.bias[expert]; };
  const Line logits = Line::of(routing.logits, blockIdx.x, experts);
  await_previous_kernel();

  if (routing.scoring == Scoring::sigmoid) {
    for_each(experts, [&](int i) { scores[i] = 1 / (1 + exp(-double{logits[i]})); });
  } else {
    const double center = over_warp(Greatest(), -HUGE_VAL, logits, experts);
    for_each(experts, [&](int i) { picked[i] = exp(logits[i] - center); });
    const double total = over_warp(Adding(), 0, picked, experts);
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
  const double scale = routing.normalizes
                           ? routing.scale / (over_warp(Adding(), 0, picked, routing.count) + 1e-20)
                           : routing.scale;
  const Line shares = Line::of(routing.shares, blockIdx.x, routing.count);
  for_each(routing.count, [&](int i) { shares.set(i, static_cast<float>(picked[i] * scale)); });
}

}  // namespace

void route(const View& logits, const View& choices, const View& shares, const RouteOptions& options,
           const Context& context) {
  if (logits.sizes()[1] > kMostExperts)
    throw Error(Error::Kind::unsupported, "route: a GPU takes up to 2,048 experts");
  const auto experts = static_cast<int>(logits.sizes()[1]);
  const Routing routing{.logits = Matrix::of(logits),
                        .bias = Line::of(pointer_to(options.bias)),
                        .choices = Matrix::of(choices),
                        .shares = Matrix::of(shares),
                        .codec = KeyCodec::of(DType::float64, false),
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
