// Floats go in a fixed order, which chains a row's blocks or a column's elements together. So all
// that can be done is to start their loads early.

#include "cuda/numbers.cuh"
#include "cuda/pack.cuh"
#include "cuda/queue.cuh"
#include "cuda/scan/variants.h"
#include "cuda/skeletons/locator.cuh"
#include "cuda/teams.cuh"

namespace gemcut::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kOwn = 4;

template <class T>
__device__ __forceinline__ SumOf<T> step(bool is_product, SumOf<T> a, SumOf<T> b) {
  return rounded<T>(is_product ? a * b : a + b);
}

/// A team takes a row, and each member four neighbours of a block. At each level of the tree, the
/// upper half of every group takes in the last result of the lower half.
template <class T, int Depth>
__global__ __launch_bounds__(kThreads) void scan_trees(const RunningProblem problem, int team_bits,
                                                       bool has_packs) {
  using Sum = SumOf<T>;
  using Four = Elements<T, kOwn>;
  constexpr int kWarps = kThreads / kWarpSize;
  // Two sets take turns, so that one barrier a block is enough.
  __shared__ Sum warp_totals[2][kWarps];
  await_previous_kernel();
  const int team = 1 << team_bits;
  const int member = thread_index() & (team - 1);
  const std::int64_t row = thread_in_grid() >> team_bits;
  const std::int64_t length = row < problem.sheets ? problem.length : 0;
  const T* const input = static_cast<const T*>(problem.input) + row * length;
  T* const output = static_cast<T*>(problem.output) + row * length;
  const auto join = [&](Sum a, Sum b) { return step<T>(problem.is_product, a, b); };
  const auto load = [&](std::int64_t first) {
    Four four{};
    if (has_packs && first < length) return *reinterpret_cast<const Four*>(input + first);
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      if (first + i < length) four.of[i] = input[first + i];
    }
    return four;
  };

  Four ahead[Depth];
#pragma unroll
  for (int k = 0; k < Depth; ++k) ahead[k] = load((k * team + member) * kOwn);
  Sum carry = problem.is_product ? 1 : 0;
  int turn = 0;
#pragma unroll 1
  for (std::int64_t begin = 0; begin < problem.length; begin += Depth * team * kOwn) {
#pragma unroll
    for (int k = 0; k < Depth; ++k, turn ^= 1) {
      const std::int64_t first = begin + (k * team + member) * kOwn;
      Sum own[kOwn];
#pragma unroll
      for (int i = 0; i < kOwn; ++i) own[i] = static_cast<Sum>(ahead[k].of[i]);
      ahead[k] = load(first + Depth * team * kOwn);
      if (member == 0) own[0] = join(own[0], carry);
      own[1] = join(own[1], own[0]);
      own[3] = join(join(own[3], own[2]), own[1]);
      own[2] = join(own[2], own[1]);
      const auto take_in = [&](bool is_upper, Sum lower) {
#pragma unroll
        for (Sum& each : own) each = is_upper ? join(each, lower) : each;
      };
      for (int half = 1; half < min(team, kWarpSize); half *= 2) {
        take_in((member & half) != 0, shuffle_from(own[3], (lane_index() & -2 * half) + half - 1));
      }
      if (team <= kWarpSize) {
        carry = shuffle_from(own[3], lane_index() | (team - 1));
      } else {
        if (lane_index() == kWarpSize - 1) warp_totals[turn][warp_index()] = own[3];
        __syncthreads();
        // The lanes now stand for the warps.
        Sum total = warp_totals[turn][lane_index() % kWarps];
        for (int half = 1; half < team / kWarpSize; half *= 2) {
          take_in((warp_index() & half) != 0,
                  shuffle_from(total, (warp_index() & -2 * half) + half - 1));
          const Sum lower = shuffle_from(total, (lane_index() & -2 * half) + half - 1);
          if ((lane_index() & half) != 0) total = join(total, lower);
        }
        carry = shuffle_from(total, warp_index() | (team / kWarpSize - 1));
      }
      Four results;
#pragma unroll
      for (int i = 0; i < kOwn; ++i) results.of[i] = static_cast<T>(own[i]);
      if (has_packs) {
        if (first < length) *reinterpret_cast<Four*>(output + first) = results;
        continue;
      }
#pragma unroll
      for (int i = 0; i < kOwn; ++i) {
        if (first + i < length) output[first + i] = results.of[i];
      }
    }
  }
}

/// A thread to a column.
template <class T>
__global__ __launch_bounds__(kThreads) void scan_chains(const RunningProblem problem,
                                                        Divisor<std::int64_t> columns) {
  constexpr int kDepth = 8;
  await_previous_kernel();
  std::int64_t sheet = thread_in_grid();
  const std::int64_t column = columns.divide(sheet);
  if (sheet >= problem.sheets) return;
  const std::int64_t first = sheet * problem.length * problem.columns + column;
  const T* input = static_cast<const T*>(problem.input) + first;
  T* output = static_cast<T*>(problem.output) + first;
  T ahead[kDepth]{};
  const auto load = [&](std::int64_t left) {
#pragma unroll
    for (int k = 0; k < kDepth; ++k, input += problem.columns) {
      if (k < left) ahead[k] = *input;
    }
  };
  load(problem.length);
  SumOf<T> total = problem.is_product ? 1 : 0;
#pragma unroll 1
  for (std::int64_t left = problem.length; left > 0; left -= kDepth) {
    T own[kDepth];
#pragma unroll
    for (int k = 0; k < kDepth; ++k) own[k] = ahead[k];
    load(left - kDepth);
#pragma unroll
    for (int k = 0; k < kDepth; ++k, output += problem.columns) {
      total = step<T>(problem.is_product, total, static_cast<SumOf<T>>(own[k]));
      if (k < left) *output = static_cast<T>(total);
    }
  }
}

}  // namespace

void scan_in_trees(const RunningProblem& problem, const Context& context) {
  Queue queue(problem.device.index, context);
  // What lies past a row's end changes nothing before it.
  const int team = power_of_two_for(ceil_div(problem.length, kOwn), problem.tree_block / kOwn);
  const Grid grid{ceil_div(problem.sheets * team, kThreads), kThreads};
  with_float(problem.dtype, [&]<class T>(T) {
    const bool has_packs =
        problem.length % kOwn == 0 && (reinterpret_cast<std::uintptr_t>(problem.input) |
                                       reinterpret_cast<std::uintptr_t>(problem.output)) %
                                              (kOwn * sizeof(T)) ==
                                          0;
    problem.length > 3 * team* kOwn
        ? queue.launch<scan_trees<T, 4>>(grid, problem, log2_of(team), has_packs)
        : queue.launch<scan_trees<T, 1>>(grid, problem, log2_of(team), has_packs);
  });
}

void scan_in_order(const RunningProblem& problem, const Context& context) {
  Queue queue(problem.device.index, context);
  const std::int64_t chains = problem.sheets * problem.columns;
  const int threads = chains < threads_to_fill(queue.gpu()) / 4 ? kWarpSize : kThreads;
  with_float(problem.dtype, [&]<class T>(T) {
    queue.launch<scan_chains<T>>({ceil_div(chains, threads), threads}, problem,
                                 Divisor<std::int64_t>(problem.columns));
  });
}

}  // namespace gemcut::cuda
