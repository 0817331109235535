// Sorts 32-bit words that a team of threads holds in registers, `Items` to a thread.
//
// It is the form of bitonic sort in which every comparator points the same way. Threads that are
// missing from a power of two therefore act as +infinity, and a team can be any number of warps.
#pragma once

#include <cstdint>
#include <utility>

#include "core/sorting_network.h"
#include "cuda/intrinsics.cuh"

namespace gemcut::cuda {

using Word = std::int32_t;

/// Consecutive threads that sort one row: `Lanes` of them, or whole warps if that is a warp. All
/// teams of a block have the same size and make the same calls, which hold block-wide barriers.
template <int Items, int Lanes = kWarpSize>
struct Team {
  static constexpr int kItems = Items;
  static constexpr int kLanes = Lanes;

  int threads;
  int rank;
  /// `slots(size())` words of shared memory.
  Word* words;

  __device__ int size() const { return Lanes < kWarpSize ? Lanes : threads; }

  /// Each thread's words are followed by a gap, which spreads threads over the banks.
  GEMCUT_PORTABLE static constexpr int slots(int size) { return size * (Items + 1); }
  __device__ static constexpr int slot_of(unsigned place) { return place + place / Items; }
  __device__ Word* words_of(int thread) const { return words + slots(thread); }

  /// For coalesced access a thread takes the places `first_place() + item * Lanes`.
  __device__ int first_place() const {
    return Lanes < kWarpSize ? rank : (rank - lane_index()) * Items + lane_index();
  }
  /// How many of those a row of `length` has; it may come out above `Items`.
  __device__ int places_within(int length) const {
    return ceil_div(static_cast<unsigned>(max(length - first_place(), 0)), Lanes);
  }
  __device__ Word& word_at_place(int item) const {
    return words[slot_of(first_place()) + slot_of(item * Lanes)];
  }

  /// The smallest team that holds `length` words.
  GEMCUT_PORTABLE static int size_for(int length) {
    return round_up(ceil_div(length, Items), Lanes);
  }
};

namespace bitonic {

__device__ __forceinline__ void order(Word& low, Word& high) {
  const Word least = min(low, high);
  high = max(low, high);
  low = least;
}

template <int Wires>
struct Network {
  int count = 0;
  int low[Wires * Wires]{};
  int high[Wires * Wires]{};

  GEMCUT_PORTABLE constexpr Network() {
    for_each_comparator(Wires, [this](int first, int second) {
      low[count] = first;
      high[count++] = second;
    });
  }
};

template <int Items>
inline constexpr Network<Items> kNetwork;

template <int Low, int High, int Items>
__device__ __forceinline__ void order_wires(Word (&words)[Items]) {
  order(words[Low], words[High]);
}

template <int Items, int... Step>
__device__ __forceinline__ void sort_in_thread(Word (&words)[Items],
                                               std::integer_sequence<int, Step...>) {
  (order_wires<kNetwork<Items>.low[Step], kNetwork<Items>.high[Step]>(words), ...);
}

template <int Items>
__device__ __forceinline__ void merge_in_thread(Word (&words)[Items]) {
#pragma unroll
  for (int distance = Items / 2; distance > 0; distance /= 2) {
#pragma unroll
    for (int i = 0; i < Items; ++i) {
      if ((i & distance) == 0) order(words[i], words[i + distance]);
    }
  }
}

/// Compares with the words of thread `rank ^ mask`, taken backwards if `Mirrored`.
template <bool Mirrored, int Items, int Lanes>
__device__ __forceinline__ void exchange(Word (&words)[Items], const Team<Items, Lanes>& team,
                                         int mask) {
  const int partner = team.rank ^ mask;
  const bool keeps_least = team.rank < partner;
  if (Lanes < kWarpSize || mask < kWarpSize) {
#pragma unroll
    for (int i = 0; i < Items / 2; ++i) {
      Word& front = words[i];
      Word& back = words[Items - 1 - i];
      const Word their_front = shuffle_xor(front, mask);
      const Word their_back = shuffle_xor(back, mask);
      keep_extreme(front, Mirrored ? their_back : their_front, keeps_least);
      keep_extreme(back, Mirrored ? their_front : their_back, keeps_least);
    }
  } else {
#pragma unroll
    for (int i = 0; i < Items; ++i) team.words_of(team.rank)[i] = words[i];
    __syncthreads();
    const auto theirs = [&](int i) { return team.words_of(partner)[Mirrored ? Items - 1 - i : i]; };
    if (!keeps_least) {
#pragma unroll
      for (int i = 0; i < Items; ++i) words[i] = max(words[i], theirs(i));
    } else if (partner < team.size()) {
#pragma unroll
      for (int i = 0; i < Items; ++i) words[i] = min(words[i], theirs(i));
    }
    __syncthreads();
  }
}

/// `Items` must be a power of two.
template <int Items, int Lanes>
__device__ __forceinline__ void merge_threads(Word (&words)[Items],
                                              const Team<Items, Lanes>& team) {
#pragma unroll 1
  for (int sorted = 1; sorted < team.size(); sorted *= 2) {
    exchange<true>(words, team, 2 * sorted - 1);
#pragma unroll 1
    for (int mask = sorted / 2; mask > 0; mask /= 2) exchange<false>(words, team, mask);
    merge_in_thread(words);
  }
}

}  // namespace bitonic

/// Afterwards `words[i]` is the word of rank `team.rank * Items + i`.
template <int Items, int Lanes>
__device__ __forceinline__ void sort_words(Word (&words)[Items], const Team<Items, Lanes>& team) {
  bitonic::sort_in_thread(words, std::make_integer_sequence<int, bitonic::kNetwork<Items>.count>());
  if constexpr (Lanes > 1) bitonic::merge_threads(words, team);
}

}  // namespace gemcut::cuda
