// Folds a thread's elements of a row, and then a team's.
#pragma once

#include "cuda/numbers.cuh"
#include "cuda/teams.cuh"
#include "problems/reduce.h"

namespace gemcut::cuda {

/// Where stock's float32 sum happens to be exact, only a wider one is sure to be as good.
template <class T>
using LanesFor = std::conditional_t<kIsHalf<T>, float, double>;

template <class Real>
struct Tally {
  Folded<Real> folded;
  Real count;
};

/// An element that changes no result, except the moments.
inline float filler_for(const Recipe& recipe) {
  if (recipe.fold == Fold::product) return 1;
  if (recipe.fold == Fold::exponentials) return -HUGE_VALF;
  return recipe.fold == Fold::least_magnitude || recipe.exponent < 0 ? HUGE_VALF : 0;
}

template <class Real>
__device__ __forceinline__ Tally<Real> empty_tally(Fold fold) {
  const Real sum = fold == Fold::least_magnitude ? HUGE_VALF : fold == Fold::product ? 1 : 0;
  return {{fold == Fold::exponentials ? -HUGE_VALF : 0, sum, 0}, 0};
}

template <class Real>
__device__ __forceinline__ Tally<Real> merged(Fold fold, const Tally<Real>& a,
                                              const Tally<Real>& b) {
  if (a.count == 0 || b.count == 0) return b.count == 0 ? a : b;
  return {gemcut::merged(fold, a.folded, a.count, b.folded, b.count), a.count + b.count};
}

/// The hardware's exponential takes a few instructions, and its error doesn't show in 16 bits.
template <class T, class Real>
__device__ __forceinline__ Real exp_for(Real number) {
  if constexpr (kIsHalf<T>) return __expf(number);
  return exp(number);
}

/// A center need only be as precise as the elements, so most can do without a division.
template <class T, class Real, class Count>
__device__ __forceinline__ Real near_mean(Real total, Count count) {
  if constexpr (std::is_same_v<T, double>) return total / count;
  return total * __frcp_rn(static_cast<float>(count));
}

/// Not inlined, so that one copy of its code serves every element.
template <class Real>
__device__ __noinline__ Real power_of(Real base, Real exponent) {
  return pow(base, exponent);
}

/// The first `counts[i]` elements of each unit are the row's, and the others are fillers.
template <class Real, class T, int Size, int Units>
__device__ __forceinline__ Tally<Real> tally_of(const Recipe& recipe,
                                                const Elements<T, Size> (&units)[Units],
                                                const int (&counts)[Units]) {
  Tally<Real> tally = empty_tally<Real>(recipe.fold);
  auto& [center, sum, squares] = tally.folded;
  const auto for_each = [&](const auto& take) {
#pragma unroll
    for (int unit = 0; unit < Units; ++unit) {
      if (counts[unit] == 0) break;
#pragma unroll
      for (int i = 0; i < Size; ++i)
        take(static_cast<Real>(static_cast<SumOf<T>>(units[unit].of[i])), i < counts[unit]);
    }
  };
  int count = 0;
#pragma unroll
  for (int unit = 0; unit < Units; ++unit) count += counts[unit];
  if (count == 0) return tally;
  tally.count = static_cast<Real>(count);
  Real total = sum;
  switch (recipe.fold) {
    case Fold::sum:
      for_each([&](Real x, bool) { total += x; });
      break;
    case Fold::squares:
      for_each([&](Real x, bool) { total += x * x; });
      break;
    case Fold::magnitudes:
      for_each([&](Real x, bool) { total += fabs(x); });
      break;
    case Fold::moments: {
      for_each([&](Real x, bool) { total += x; });
      const Real mean = near_mean<T>(total, count);
      Real spread = total = 0;
      for_each([&](Real x, bool is_real) {
        const Real gap = is_real ? x - mean : 0;
        total += gap;
        spread += gap * gap;
      });
      center = mean;
      squares = spread;
      break;
    }
    case Fold::exponentials: {
      using Term = SumOf<T>;  // Only their sum may be wider.
      Term greatest = -HUGE_VALF;
      for_each([&](Real x, bool) { greatest = fmax(greatest, static_cast<Term>(x)); });
      for_each([&](Real x, bool) {
        const auto own = static_cast<Term>(x);
        total += exp_for<T>(own == greatest ? 0 : own - greatest);
      });
      center = greatest;
      break;
    }
    default:
      for_each([&](Real x, bool) {
        Real term = recipe.fold == Fold::product ? x : fabs(x);
        if (recipe.fold == Fold::nonzeros) term = x != 0 ? 1 : 0;
        if (recipe.fold == Fold::powers) term = power_of(term, static_cast<Real>(recipe.exponent));
        total = joined(recipe.fold, total, term);
      });
  }
  sum = total;
  return tally;
}

/// A norm of 16-bit floats also returns its scale in float32, where float32's own roundings show.
template <class Real>
__device__ __forceinline__ double result_to_keep(const Recipe& recipe, Folded<Real> row,
                                                 std::int64_t count, Real result) {
  if (sizeof(Real) == 8 || recipe.finish != Finish::standard) return result;
  return outcome_of<float, double>(Finish::standard, recipe, {row.center, row.sum, row.squares},
                                   static_cast<double>(count))
      .result;
}

/// Which of a block's teams a thread is in, and which member it is.
struct Seat {
  int team;
  int member;
};

template <bool LiesAcross>
__device__ __forceinline__ Seat seat_in_block(int team_bits) {
  static_assert(kTeamBlockThreads == 1 << 8);
  const int bits = LiesAcross ? 8 - team_bits : team_bits;
  const int low = thread_index() & ((1 << bits) - 1);
  return LiesAcross ? Seat{low, thread_index() >> bits} : Seat{thread_index() >> bits, low};
}

template <class Real>
struct Couple {
  Real first;
  Real second;
};

/// Every member gets the same bits. A team is neighbouring threads, or with `LiesAcross` threads
/// that are evenly spread over the block. All of a block's threads must call it.
template <bool LiesAcross, class Real, class Join>
__device__ __forceinline__ Couple<Real> join_team(Couple<Real> own, int team, const Join& join) {
  __shared__ Couple<Real> shared[LiesAcross ? kTeamBlockThreads : kMaxBlockThreads / kWarpSize];
  const auto join_lanes = [&](int lanes) {
    for (int distance = 1; distance < lanes; distance *= 2)
      own = join(own, {shuffle_xor(own.first, distance), shuffle_xor(own.second, distance)});
  };
  if constexpr (LiesAcross) {
    if (team == 1) return own;
    const int rows = kTeamBlockThreads / team;
    __syncthreads();
    shared[thread_index()] = own;
    __syncthreads();
    const int first = thread_index() & (rows - 1);
    own = shared[first];
    for (int member = 1; member < team; ++member) own = join(own, shared[first + member * rows]);
  } else {
    join_lanes(min(team, kWarpSize));
    if (team <= kWarpSize) return own;
    const int warps = team / kWarpSize;
    __syncthreads();
    if (lane_index() == 0) shared[warp_index()] = own;
    __syncthreads();
    own = shared[(warp_index() & -warps) + (lane_index() & (warps - 1))];
    join_lanes(warps);
  }
  return own;
}

/// The members agree on a center first, so each needs only one exponential.
template <class T, bool LiesAcross, class Real>
__device__ __forceinline__ Tally<Real> tally_of_team(Fold fold, Tally<Real> own, int team) {
  if (team == 1) return own;
  using Two = Couple<Real>;
  if (has_center(fold)) {
    const bool has_moments = fold == Fold::moments;
    const Two all = join_team<LiesAcross>(
        Two{has_moments ? own.folded.center * own.count : own.folded.center, own.count}, team,
        [&](Two a, Two b) {
          return Two{has_moments ? a.first + b.first : fmax(a.first, b.first), a.second + b.second};
        });
    const Real center = has_moments ? near_mean<T>(all.first, all.second) : all.first;
    own = {recentered(fold, own.folded, own.count, center), all.second};
  } else {
    own.count = 1;  // Only moments need more than that it is not empty.
  }
  const Two sums = join_team<LiesAcross>(
      Two{own.folded.sum, own.folded.squares}, team,
      [&](Two a, Two b) { return Two{joined(fold, a.first, b.first), a.second + b.second}; });
  return {{own.folded.center, sums.first, sums.second}, own.count};
}

/// Of a cluster's blocks, each of which is one team. All of their threads must call it.
template <class T, class Real>
__device__ __forceinline__ Tally<Real> tally_of_cluster(Fold fold, Tally<Real> own, int blocks) {
  __shared__ Tally<Real> of_block;
  __shared__ Tally<Real> of_blocks[kMaxClusterBlocks];
  // The mean of no elements is NaN.
  if (thread_index() == 0) of_block = own.count > 0 ? own : empty_tally<Real>(fold);
  sync_cluster_shared();
  if (const int block = thread_index(); block < kMaxClusterBlocks)
    of_blocks[block] =
        block < blocks ? *in_cluster_block(&of_block, block) : empty_tally<Real>(fold);
  sync_cluster_shared();  // Also, no block may end while it is being read.
  return tally_of_team<T, false>(fold, of_blocks[lane_index() % kMaxClusterBlocks],
                                 kMaxClusterBlocks);
}

}  // namespace gemcut::cuda
