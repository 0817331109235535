// The blocks that share a row. All their threads take the same branches and get the same results.
#pragma once

#include <cstdint>

#include "cuda/sample/intrinsics.cuh"
#include "problems/sample.h"

namespace gemcut::cuda::sampling {

inline constexpr int kThreads = kMaxBlockThreads;
inline constexpr int kWarps = kThreads / kWarpSize;
static_assert(kWarps == kWarpSize, "a lane reads each warp's result");

/// Ascends in the stable descending order: a logit's key, then the token's index.
using Word = std::uint64_t;
inline constexpr Word kLastWord = ~Word{0};

/// Default-constructed, it and `WordRange` change no merge.
struct Sum {
  Mass mass = 0;

  [[nodiscard]] __device__ Sum over_warp() const {
    constexpr int kBits = 22;  // A warp's sum of such parts fits a word.
    Mass total = 0;
#pragma unroll
    for (int shift = 0; shift < 64; shift += kBits) {
      total += Mass{warp_sum(static_cast<std::uint32_t>(mass >> shift) % (1U << kBits))} << shift;
    }
    return {total};
  }
};

__device__ __forceinline__ Word least_in_warp(Word word) {
  const auto high = static_cast<std::uint32_t>(word >> 32);
  const std::uint32_t least = warp_min(high);
  return Word{least} << 32 | warp_min(high == least ? static_cast<std::uint32_t>(word) : ~0U);
}

struct WordRange {
  Word first = kLastWord;
  Word last = 0;

  [[nodiscard]] __device__ WordRange over_warp() const {
    return {least_in_warp(first), ~least_in_warp(~last)};
  }
};

class Team {
 public:
  __device__ explicit Team(int blocks) : blocks_(blocks) {}

  [[nodiscard]] __device__ int blocks() const { return blocks_; }
  [[nodiscard]] __device__ int block() const {
    return static_cast<int>(blockIdx.x) & (blocks_ - 1);
  }

  __device__ void sync() const {
    if (blocks_ > 1) {
      sync_cluster_shared();
    } else {
      __syncthreads();
    }
  }

  template <class T>
  __device__ const T* in_block(T* shared, int block) const {
    return blocks_ > 1 ? in_cluster_block(shared, block) : shared;
  }

  /// Merges the states of all threads. The team must pass a barrier before the next merge of that
  /// type.
  template <class State>
  __device__ State merge(State state) const {
    __shared__ alignas(State) std::byte memory[(kWarps + 1) * sizeof(State)];
    auto* const of_warp = reinterpret_cast<State*>(memory);
    State* const of_block = of_warp + kWarps;
    state = state.over_warp();
    if (lane_index() == 0) of_warp[warp_index()] = state;
    __syncthreads();
    state = of_warp[lane_index()].over_warp();
    if (blocks_ == 1) return state;
    if (thread_index() == 0) *of_block = state;
    sync();
    return (lane_index() < blocks_ ? *in_block(of_block, lane_index()) : State{}).over_warp();
  }

 private:
  int blocks_;
};

}  // namespace gemcut::cuda::sampling
