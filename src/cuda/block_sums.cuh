#pragma once

#include "cuda/intrinsics.cuh"

namespace gemcut::cuda {

template <class T>
struct BlockSums {
  T before;  ///< Over the threads below this one.
  T total;
};

/// All threads of a block of whole warps must call it. It holds barriers at its start and within.
template <class T>
__device__ __forceinline__ BlockSums<T> sum_over_block(T value) {
  __shared__ T of_warps[kMaxBlockThreads / kWarpSize];
  const T running = warp_running_sum(value);
  __syncthreads();
  if (lane_index() == kWarpSize - 1) of_warps[warp_index()] = running;
  __syncthreads();
  const T own =
      lane_index() < static_cast<int>(blockDim.x) / kWarpSize ? of_warps[lane_index()] : 0;
  const T over_warps = warp_running_sum(own);
  return {.before = shuffle_from(over_warps - own, warp_index()) + running - value,
          .total = shuffle_from(over_warps, kWarpSize - 1)};
}

}  // namespace gemcut::cuda
