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

/// `sync_cluster` for shared memory alone, which spares it a wait for all of global memory.
__device__ __forceinline__ void sync_cluster_shared() {
#if __CUDA_ARCH__ >= 900 && 100 * __CUDACC_VER_MAJOR__ + __CUDACC_VER_MINOR__ >= 1208
  asm volatile(
      "fence.release.sync_restrict::shared::cta.cluster;"
      "barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::
          : "memory");
#else
  sync_cluster();
#endif
}

}  // namespace gemcut::cuda::sampling
