// What reductions and scans share: teams of threads that each take one piece of one row.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "core/portable.h"
#include "cuda/gpu.h"
#include "cuda/intrinsics.cuh"

namespace gemcut::cuda {

inline constexpr int kTeamBlockThreads = 256;
/// Columns within a piece are 32-bit numbers.
inline constexpr std::int64_t kMaxPieceLength = std::int64_t{1} << 30;

/// The least power of two that reaches `wanted`, or `limit` if that is less.
inline int power_of_two_for(std::int64_t wanted, int limit) {
  return static_cast<int>(
      std::bit_ceil(static_cast<unsigned>(std::clamp<std::int64_t>(wanted, 1, limit))));
}

inline int log2_of(int power_of_two) { return bit_width(power_of_two) - 1; }

/// Threads enough to hide the latency of memory.
inline std::int64_t threads_to_fill(const Gpu& gpu) { return gpu.multiprocessors * 1024; }

/// Calls `take(load(i), i)` for i = first, first + stride, ... below `end`, with `Depth` loads in
/// flight.
template <int Depth, class Load, class Take>
__device__ __forceinline__ void for_each_loaded(int first, int end, int stride, const Load& load,
                                                const Take& take) {
  decltype(load(0)) loaded[Depth];
  int i = first;
#pragma unroll 1
  for (; i + (Depth - 1) * stride < end; i += Depth * stride) {
#pragma unroll
    for (int k = 0; k < Depth; ++k) loaded[k] = load(i + k * stride);
#pragma unroll
    for (int k = 0; k < Depth; ++k) take(loaded[k], i + k * stride);
  }
  if (i >= end) return;
#pragma unroll
  for (int k = 0; k < Depth - 1; ++k) {
    if (i + k * stride < end) loaded[k] = load(i + k * stride);
  }
#pragma unroll
  for (int k = 0; k < Depth - 1; ++k) {
    if (i + k * stride < end) take(loaded[k], i + k * stride);
  }
}

inline constexpr int kPacksInFlight = 4;
inline constexpr int kElementsInFlight = 8;

struct Adding {
  template <class State>
  __device__ static State merge(State first, State second) {
    return first + second;
  }
};

/// Merges the states of each aligned group of `lanes` lanes, a power of two, for all of them.
template <class Operation, class State>
__device__ __forceinline__ State merge_lanes(const Operation& operation, State state, int lanes) {
  for (int distance = 1; distance < lanes; distance *= 2) {
    state = operation.merge(state, shuffle_from(state, lane_index() ^ distance));
  }
  return state;
}

/// The same for teams of any size. Every thread of the block must call it, and pass a barrier
/// before it calls it again.
template <class Operation, class State>
__device__ State merge_team(const Operation& operation, State state, int team) {
  state = merge_lanes(operation, state, min(team, kWarpSize));
  if (team <= kWarpSize) return state;
  __shared__ State of_warp[kMaxBlockThreads / kWarpSize];
  if (lane_index() == 0) of_warp[warp_index()] = state;
  __syncthreads();
  const int warps = team / kWarpSize;
  state = of_warp[(warp_index() & -warps) + (lane_index() & (warps - 1))];
  return merge_lanes(operation, state, warps);
}

}  // namespace gemcut::cuda
