// A team's histogram. Each block adds to its own, and a search reads only two slices of the
// others'.
#pragma once

#include "cuda/sample/team.cuh"
#include "problems/sample.h"

namespace gemcut::cuda::sampling {

/// Leaves a few hundred of a large vocabulary's tokens in a bin.
inline constexpr int kBinBits = 11;
inline constexpr int kBins = 1 << kBinBits;

/// A lower logit never gets a lower bin.
__device__ __forceinline__ int bin_of(const Binning& binning, float logit) {
  constexpr float kWhole = 0x1p23F;  // Adding it rounds to an integer, in the low bits.
  return __float_as_int(fmaf(binning.best - logit, binning.bins_per_logit, kWhole)) -
         __float_as_int(kWhole);
}

/// Lives in shared memory.
class Bins {
 public:
  struct Place {
    int bin;
    Mass before;
  };

  /// The team must have passed a barrier since the last `close` and `locate`.
  __device__ void clear() {
    static_assert(kBins == 2 * kThreads);
    reinterpret_cast<uint2*>(low_)[thread_index()] = {};
    reinterpret_cast<uint2*>(high_)[thread_index()] = {};
    __syncthreads();
  }

  /// In halves, since shared memory has no 64-bit addition.
  __device__ void add(int bin, Weight weight) {
    if (atomicAdd(&low_[bin], weight) > ~weight) atomicAdd(&high_[bin], 1U);
  }

  /// The same with one branch for all, since carries are rare.
  template <int Count>
  __device__ void add(const int (&bins)[Count], const Weight (&weights)[Count]) {
    Weight before[Count];
#pragma unroll
    for (int i = 0; i < Count; ++i) before[i] = atomicAdd(&low_[bins[i]], weights[i]);
    int carries = 0;
    int carried = 0;
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      const bool does_carry = before[i] > ~weights[i];
      carries += does_carry ? 1 : 0;
      carried = does_carry ? bins[i] : carried;
    }
    if (carries == 1) atomicAdd(&high_[carried], 1U);
    if (carries <= 1) return;
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      if (before[i] > ~weights[i]) atomicAdd(&high_[bins[i]], 1U);
    }
  }

  /// Returns the sum of all.
  __device__ Mass close(const Team& team) {
    __syncthreads();
    const uint2 low = reinterpret_cast<const uint2*>(low_)[thread_index()];
    const uint2 high = reinterpret_cast<const uint2*>(high_)[thread_index()];
    const Sum sum = Sum{(Mass{high.x + high.y} << 32) + low.x + low.y}.over_warp();
    if (lane_index() == 0) own_groups_[warp_index()] = sum.mass;
    team.sync();
    if (warp_index() == 0) {
      Mass group = 0;
#pragma unroll
      for (int block = 0; block < kMaxClusterBlocks; ++block) {
        if (block < team.blocks()) group += team.in_block(own_groups_, block)[lane_index()];
      }
      group_ends_[lane_index()] = warp_running_sum(group);
    }
    __syncthreads();
    return group_ends_[kGroups - 1];
  }

  /// The bin that spans `goal`, which is less than the sum of all. The block must have passed a
  /// barrier since the last call.
  __device__ Place locate(const Team& team, Mass goal) {
    if (warp_index() == 0) {
      const int group = __popc(lanes_where(group_ends_[lane_index()] <= goal));
      const int pair = group * kWarpSize + lane_index();
      Mass first = 0;
      Mass second = 0;
#pragma unroll
      for (int block = 0; block < kMaxClusterBlocks; ++block) {
        if (block >= team.blocks()) continue;
        const uint2 low = team.in_block(reinterpret_cast<uint2*>(low_), block)[pair];
        const uint2 high = team.in_block(reinterpret_cast<uint2*>(high_), block)[pair];
        first += Mass{high.x} << 32 | low.x;
        second += Mass{high.y} << 32 | low.y;
      }
      const Mass end = (group == 0 ? 0 : group_ends_[group - 1]) + warp_running_sum(first + second);
      const Mass middle = end - second;
      if (middle - first <= goal && goal < end) {
        place_ = goal < middle ? Place{2 * pair, middle - first} : Place{2 * pair + 1, middle};
      }
    }
    __syncthreads();
    return place_;
  }

 private:
  static constexpr int kGroups = kWarpSize;
  static_assert(kBins == kGroups * kWarpSize * 2);

  alignas(16) std::uint32_t low_[kBins];
  alignas(16) std::uint32_t high_[kBins];
  Mass own_groups_[kGroups];
  Mass group_ends_[kGroups];
  Place place_;
};

}  // namespace gemcut::cuda::sampling
