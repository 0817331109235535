// What sampling needs of the make of GPU, beyond cuda/intrinsics.cuh.
#pragma once

#include "cuda/intrinsics.cuh"

namespace gemcut::cuda::sampling {

__device__ __forceinline__ LaneMask lanes_where(bool condition) {
  return __ballot_sync(kAllLanes, condition);
}

__device__ __forceinline__ std::uint32_t warp_sum(std::uint32_t value) {
  return __reduce_add_sync(kAllLanes, value);
}

__device__ __forceinline__ std::uint32_t warp_min(std::uint32_t value) {
  return __reduce_min_sync(kAllLanes, value);
}

/// Subnormal results are zero.
__device__ __forceinline__ float fast_exp2(float power) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(power));
  return power;
}

}  // namespace gemcut::cuda::sampling
