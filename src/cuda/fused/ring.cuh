// Copies to shared memory that a thread starts several iterations before it needs them. Registers
// couldn't hold so many, and the compiler would delay plain loads.
#pragma once

#include "cuda/intrinsics.cuh"

namespace gemcut::cuda {

/// Sixteen bytes to an address in shared memory, or zeros unless `is_inside`. What is read only
/// once leaves the L1 cache to others.
template <bool IsReadOnce>
__device__ __forceinline__ void start_copy(unsigned shared, const void* global, bool is_inside) {
#define GEMCUT_START_COPY(instruction)                                        \
  asm volatile(instruction " [%0], [%1], 16, %2;" ::"r"(shared),              \
               "l"(__cvta_generic_to_global(global)), "r"(is_inside ? 16 : 0) \
               : "memory")
  if constexpr (IsReadOnce) {
    GEMCUT_START_COPY("cp.async.cg.shared.global.L2::128B");
  } else {
    GEMCUT_START_COPY("cp.async.ca.shared.global");
  }
#undef GEMCUT_START_COPY
}

/// A warp goes through `turns` turns, with `Stages` places of `stage_bytes` in shared memory.
/// `fill(place)` starts the next turn's copies, and `use(place)` finds those of all lanes there.
/// `meanwhile()` runs while the first are under way.
template <int Stages, class Fill, class Meanwhile, class Use>
__device__ __forceinline__ void run_ring(unsigned first, unsigned stage_bytes, int turns,
                                         const Fill& fill, const Meanwhile& meanwhile,
                                         const Use& use) {
#pragma unroll
  for (int turn = 0; turn < Stages - 1; ++turn) {
    if (turn < turns) fill(first + turn * stage_bytes);
    __pipeline_commit();
  }
  meanwhile();
  const unsigned last = first + (Stages - 1) * stage_bytes;
  unsigned free = last;
#pragma unroll 1
  for (int turn = 0; turn < turns; ++turn) {
    __pipeline_wait_prior(Stages - 2);
    sync_warp();
    if (turn + Stages - 1 < turns) fill(free);
    __pipeline_commit();
    free = free == last ? first : free + stage_bytes;
    use(free);
  }
  sync_warp();
}

}  // namespace gemcut::cuda
