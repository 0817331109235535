// Everything that depends on the make of GPU: warps, votes, copies and launch overlap.
#pragma once

#include <cuda_pipeline_primitives.h>
#include <cuda_runtime.h>

#include <cstdint>

namespace gemcut::cuda {

inline constexpr int kWarpSize = 32;
inline constexpr int kMaxBlockThreads = 1024;
using LaneMask = std::uint32_t;
inline constexpr LaneMask kAllLanes = ~LaneMask{0};

__device__ __forceinline__ int thread_index() { return static_cast<int>(threadIdx.x); }
__device__ __forceinline__ int lane_index() { return static_cast<int>(threadIdx.x % kWarpSize); }
__device__ __forceinline__ int warp_index() { return static_cast<int>(threadIdx.x / kWarpSize); }

__device__ __forceinline__ std::int64_t thread_in_grid() {
  return std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
}

__device__ __forceinline__ void sync_warp() { __syncwarp(); }

template <class T>
__device__ __forceinline__ T shuffle_xor(T value, int mask) {
  return __shfl_xor_sync(kAllLanes, value, mask);
}

/// The value of the lane below; the first lane keeps its own.
template <class T>
__device__ __forceinline__ T shuffle_up(T value) {
  return __shfl_up_sync(kAllLanes, value, 1);
}

/// The value that lane `source` holds, of any type that is made of whole words.
template <class T>
__device__ __forceinline__ T shuffle_from(T value, int source) {
  std::uint32_t words[sizeof(T) / 4];
  static_assert(sizeof(words) == sizeof(T));
  memcpy(words, &value, sizeof(T));
#pragma unroll
  for (std::uint32_t& word : words) word = __shfl_sync(kAllLanes, word, source);
  memcpy(static_cast<void*>(&value), words, sizeof(T));
  return value;
}

/// The greater of two numbers, or NaN if either is.
__device__ __forceinline__ float max_or_nan(float first, float second) {
#if __CUDA_ARCH__ >= 800
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(first) : "f"(second));
  return first;
#else
  return first > second || isnan(first) ? first : second;
#endif
}

/// The least and the greatest value in each aligned group of `lanes` lanes, a power of two.
template <class T>
__device__ __forceinline__ void reduce_min_max(T& least, T& greatest, int lanes) {
  if constexpr (sizeof(T) == 4) {
    if (lanes == kWarpSize) {
      least = __reduce_min_sync(kAllLanes, least);
      greatest = __reduce_max_sync(kAllLanes, greatest);
      return;
    }
  }
  for (int mask = lanes / 2; mask > 0; mask /= 2) {
    least = min(least, shuffle_xor(least, mask));
    greatest = max(greatest, shuffle_xor(greatest, mask));
  }
}

__device__ __forceinline__ std::int32_t warp_min(std::int32_t value) {
  return __reduce_min_sync(kAllLanes, value);
}

/// `own = least ? min(own, other) : max(own, other)`, without the move that C++ would cost.
__device__ __forceinline__ void keep_extreme(std::int32_t& own, std::int32_t other, bool least) {
  asm("{ .reg .pred least; setp.ne.u32 least, %2, 0;"
      "  @least min.s32 %0, %0, %1; @!least max.s32 %0, %0, %1; }"
      : "+r"(own)
      : "r"(other), "r"(static_cast<unsigned>(least)));
}

/// The sum over this lane and the lanes below it.
template <class T>
__device__ __forceinline__ T warp_running_sum(T value) {
#pragma unroll
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    const T below = __shfl_up_sync(kAllLanes, value, distance);
    if (lane_index() >= distance) value += below;
  }
  return value;
}

__device__ __forceinline__ LaneMask lanes_where(bool condition) {
  return __ballot_sync(kAllLanes, condition);
}

/// The lanes that hold the same byte. Eight votes beat `match.any`, which loops over the values.
__device__ __forceinline__ LaneMask lanes_with_same_byte(std::uint32_t byte) {
  // In C++, this compiles to 50% more instructions.
  LaneMask agree[8];
#pragma unroll
  for (int bit = 0; bit < 8; ++bit) {
    asm volatile(
        "{ .reg .pred set; .reg .b32 masked; and.b32 masked, %1, %2; setp.ne.u32 set, masked, 0;"
        "  vote.sync.ballot.b32 %0, set, 0xffffffff; @!set not.b32 %0, %0; }"
        : "=r"(agree[bit])
        : "r"(byte), "r"(1U << bit));
  }
  LaneMask same = agree[0] & agree[1];
#pragma unroll
  for (int bit = 2; bit < 8; bit += 2) {
    asm("lop3.b32 %0, %0, %1, %2, 0x80;" : "+r"(same) : "r"(agree[bit]), "r"(agree[bit + 1]));
  }
  return same;
}

__device__ __forceinline__ int count_lanes_below(LaneMask lanes) {
  return __popc(lanes & ((LaneMask{1} << lane_index()) - 1));
}

/// The same pointer to global memory, with its origin hidden. The compiler then puts constant
/// offsets from it into instructions, where it would work out each address from the indices.
template <class T>
__device__ __forceinline__ T* pinned(T* global) {
  asm("" : "+l"(global));
  __builtin_assume(__isGlobal(global));
  return global;
}

/// A store under a predicate. With `if`, the compiler branches round whatever leads up to it.
template <class T>
__device__ __forceinline__ void store_if(bool condition, T* global, T value) {
  const auto address = __cvta_generic_to_global(global);
#define GEMCUT_STORE_IF(type, operand)                                    \
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p st.global." type \
               " [%1], %2; }" ::"r"(static_cast<unsigned>(condition)),    \
               "l"(address), operand)
  if constexpr (sizeof(T) == 1) GEMCUT_STORE_IF("b8", "r"(static_cast<unsigned>(value)));
  if constexpr (sizeof(T) == 2) GEMCUT_STORE_IF("b16", "r"(static_cast<unsigned>(value)));
  if constexpr (sizeof(T) == 4) GEMCUT_STORE_IF("b32", "r"(value));
  if constexpr (sizeof(T) == 8) GEMCUT_STORE_IF("b64", "l"(value));
#undef GEMCUT_STORE_IF
}

/// An address in shared memory, as a number that the compiler knows nothing about; see `pinned`.
__device__ __forceinline__ unsigned shared_address(const void* shared) {
  auto address = static_cast<unsigned>(__cvta_generic_to_shared(shared));
  asm volatile("mov.u32 %0, %0;" : "+r"(address));
  return address;
}

template <class T>
__device__ __forceinline__ T* shared_pointer(unsigned address) {
  return static_cast<T*>(__cvta_shared_to_generic(address));
}

/// Starts a copy to shared memory, which passes through no register if `T` has four bytes or more.
template <class T>
__device__ __forceinline__ void copy_async(T* shared, const T* global) {
  if constexpr (sizeof(T) >= 4) {
    __pipeline_memcpy_async(shared, global, sizeof(T));
  } else {
    *shared = __ldg(global);
  }
}

/// Starts to copy the first `count` of `Items` elements that lie `Stride` apart on both sides.
template <int Items, int Stride, class T>
__device__ __forceinline__ void copy_items_async(T* shared, const T* global, int count) {
  global = pinned(global);
  if constexpr (sizeof(T) >= 4) {
    const unsigned address = shared_address(shared);
#pragma unroll
    for (int i = 0; i < Items; ++i) {
      if (i < count)
        copy_async(shared_pointer<T>(address + i * Stride * sizeof(T)), global + i * Stride);
    }
  } else {
    T loaded[Items];
#pragma unroll
    for (int i = 0; i < Items; ++i) loaded[i] = i < count ? global[i * Stride] : 0;
#pragma unroll
    for (int i = 0; i < Items; ++i) shared[i * Stride] = loaded[i];
  }
}

/// Waits for this thread's copies; other threads see them after the next barrier.
__device__ __forceinline__ void await_copies() {
  __pipeline_commit();
  __pipeline_wait_prior(0);
}

/// Waits until the work ahead in the stream has ended, and lets the next kernel be set up
/// meanwhile.
__device__ __forceinline__ void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
  cudaTriggerProgrammaticLaunchCompletion();
#endif
}

/// Lets the next kernel be set up even before this one's wait, so that it can prefetch sooner.
__device__ __forceinline__ void admit_next_kernel() {
#if __CUDA_ARCH__ >= 900
  cudaTriggerProgrammaticLaunchCompletion();
#endif
}

/// Brings whole, aligned packs into the L2 cache, which is allowed before `await_previous_kernel`.
__device__ __forceinline__ void prefetch_packs([[maybe_unused]] const void* global,
                                               [[maybe_unused]] unsigned bytes) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(__cvta_generic_to_global(global)),
               "r"(bytes));
#endif
}

/// Sixteen bytes that won't be read again, so they leave the caches to others.
__device__ __forceinline__ uint4 load_once(const void* global) {
  uint4 pack;
  asm volatile("ld.global.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(pack.x), "=r"(pack.y), "=r"(pack.z), "=r"(pack.w)
               : "l"(__cvta_generic_to_global(global)));
  return pack;
}

inline constexpr int kMaxClusterBlocks = 8;

/// A barrier for all threads of a cluster's blocks.
__device__ __forceinline__ void sync_cluster() {
#if __CUDA_ARCH__ >= 900
  __cluster_barrier_arrive();
  __cluster_barrier_wait();
#endif
}

/// `sync_cluster` for shared memory alone, which spares it a wait for all of global memory.
/// It doesn't wait for loads from other blocks either, so their values must be used before it.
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

/// The same shared variable in another block of the cluster, which must not have ended.
template <class T>
__device__ __forceinline__ T* in_cluster_block(T* shared, [[maybe_unused]] int block) {
#if __CUDA_ARCH__ >= 900
  return static_cast<T*>(__cluster_map_shared_rank(shared, block));
#else
  return shared;
#endif
}

__device__ __forceinline__ std::byte* dynamic_shared_memory() {
  extern __shared__ __align__(16) std::byte memory[];
  return memory;
}

}  // namespace gemcut::cuda
