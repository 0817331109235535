// Top-k for a small k of many rows, in one read and one launch. A warp streams a row past its best
// elements so far, of which each lane holds one, and only what beats the k-th is looked at again.
// Elements are offered in the row's order, so a tie never displaces one, and the result is stable.

#include "cuda/intrinsics.cuh"
#include "cuda/queue.cuh"
#include "cuda/select/variants.h"

namespace gemcut::cuda {
namespace {

constexpr int kRowsPerBlock = 4;
/// Loads that a lane has in flight.
constexpr int kItems = 16;

/// Lane r holds the element of rank r.
struct Standings {
  static constexpr int kEmpty = -1;

  int key = INT32_MAX;
  int position = kEmpty;

  __device__ void insert(int new_key, int new_position) {
    const Standings ahead{shuffle_up(key), shuffle_up(position)};
    if (!yields_to(new_key)) return;
    *this = lane_index() > 0 && ahead.yields_to(new_key) ? ahead : Standings{new_key, new_position};
  }

  __device__ bool yields_to(int other) const { return other < key || position == kEmpty; }
};

/// The k-th least of the lanes' keys.
__device__ __forceinline__ int kth_of_lanes(int key, int k) {
#pragma unroll
  for (int sorted = 1; sorted < kWarpSize; sorted *= 2) {
    keep_extreme(key, shuffle_xor(key, 2 * sorted - 1), (lane_index() & sorted) == 0);
#pragma unroll
    for (int mask = sorted / 2; mask > 0; mask /= 2) {
      keep_extreme(key, shuffle_xor(key, mask), (lane_index() & mask) == 0);
    }
  }
  return shuffle_from(key, k - 1);
}

template <class Bits>
__global__ __launch_bounds__(kRowsPerBlock* kWarpSize) void filter_rows(
    const __grid_constant__ SelectProblem problem) {
  await_previous_kernel();
  const std::int64_t row = std::int64_t{blockIdx.x} * kRowsPerBlock + warp_index();
  if (row >= problem.keys.count) return;
  const Bits* const elements = problem.keys.elements<Bits>() + problem.keys.offset(row);
  const auto length = static_cast<int>(problem.keys.length);
  const auto k = static_cast<int>(problem.question.answers);

  Standings standings;
  int limit = INT32_MAX;  // No later key above it is among the best.
  for (int first = 0; first < length; first += kItems * kWarpSize) {
    const Bits* const own = pinned(elements + first + lane_index());
    const int left = length - first - lane_index();
    Bits loaded[kItems];
#pragma unroll
    for (int i = 0; i < kItems; ++i) loaded[i] = i * kWarpSize < left ? own[i * kWarpSize] : 0;
    int keys[kItems];
    int least = INT32_MAX;
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      keys[i] = i * kWarpSize < left ? problem.codec.encode(loaded[i]) : INT32_MAX;
      least = min(least, keys[i]);
    }
    const LaneMask contenders = lanes_where(least <= limit);
    if (contenders == 0) continue;
    // This spares most of the insertions at a row's start, and all along an ordered row.
    if (__popc(contenders) >= k) limit = kth_of_lanes(least, k);

    // Places past the end come last and have the last key, so they never reach the first k ranks.
    int room_for_ties = k;
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      for (LaneMask lanes = lanes_where(keys[i] <= limit); lanes != 0; lanes &= lanes - 1) {
        const int lane = __ffs(lanes) - 1;
        const int key = shuffle_from(keys[i], lane);
        if (key == limit && --room_for_ties < 0) {
          lanes = lanes_where(keys[i] < limit && lane_index() > lane) | 1U << lane;
          continue;
        }
        standings.insert(key, first + i * kWarpSize + lane);
      }
    }
    const int kth = shuffle_from(standings.key, k - 1);
    if (kth == INT32_MIN) break;
    limit = kth - 1;
  }
  if (lane_index() < k) {
    Answers<Bits>(problem, row)
        .write(lane_index(), {elements[standings.position], standings.position});
  }
}

}  // namespace

bool fits_threshold(const SelectProblem& problem) {
  const Rows& keys = problem.keys;
  return problem.question.kind == Question::Kind::leading &&
         problem.question.answers <= kWarpSize && keys.length <= INT32_MAX / 2 && keys.step == 1 &&
         keys.width <= 4;
}

void select_by_threshold(const SelectProblem& problem, const Context& context) {
  Queue queue(problem.device.index, context);
  with_width(problem.keys.width, [&]<class Bits>(Bits) {
    if constexpr (sizeof(Bits) <= 4) {
      queue.launch<filter_rows<Bits>>(
          {ceil_div(problem.keys.count, kRowsPerBlock), kRowsPerBlock * kWarpSize}, problem);
    }
  });
}

}  // namespace gemcut::cuda
