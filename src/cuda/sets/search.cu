// Searches in sorted rows. A load whose lanes scatter costs a cycle for each of them, so the tree
// keeps its top in shared memory, and gets two digits' worth from each load below that.

#include <algorithm>

#include "core/key_prefix.h"
#include "core/scratch.h"
#include "cuda/pack.cuh"
#include "cuda/queue.cuh"
#include "cuda/sets/variants.h"
#include "cuda/teams.cuh"
#include "problems/search_tree.h"

namespace gemcut::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kItems = 4;

template <class Bits>
using Tree = SearchTree<kPackSize<KeyOf<Bits>>>;

template <class Bits>
__device__ __forceinline__ Bits value_of(const SearchProblem& problem, std::int64_t query) {
  return __ldcs(static_cast<const Bits*>(problem.values) + query);
}

template <class Bits, class OwnProbe, class Index>
__device__ __forceinline__ void bisect(const SearchProblem& problem, std::int64_t row,
                                       std::int64_t query, Bits value) {
  const OwnProbe probe(problem, value);
  Bisection<Index> search{.start = 0, .left = static_cast<Index>(problem.length)};
  if (problem.sorter == nullptr) {
    const Bits* const own =
        pinned(static_cast<const Bits*>(problem.boundaries) + row * problem.length);
    while (search.left > 0) search.step(probe.counts(problem, own[search.probe()]));
  }
  while (search.left > 0) {
    search.step(
        probe.counts(problem, problem.boundary<Bits>(row * problem.length, search.probe())));
  }
  problem.write(query, probe.answer(problem, search.start));
}

template <class Bits, class OwnProbe, class Index, int Items>
__global__ void bisect_all(const __grid_constant__ SearchProblem problem) {
  await_previous_kernel();
  const Index first = static_cast<Index>(blockIdx.x) * kThreads * Items + threadIdx.x;
  const auto total = static_cast<Index>(problem.rows * problem.queries);
  Bits values[Items];
#pragma unroll
  for (int i = 0; i < Items; ++i)
    values[i] = value_of<Bits>(problem, min(first + i * kThreads, total - 1));
#pragma unroll
  for (int i = 0; i < Items; ++i) {
    const Index query = first + i * kThreads;
    if (query >= total) return;
    bisect<Bits, OwnProbe, Index>(
        problem, problem.rows == 1 ? 0 : query / static_cast<Index>(problem.queries), query,
        values[i]);
  }
}

template <class Bits>
__global__ void lay_out(const __grid_constant__ SearchProblem problem,
                        const __grid_constant__ Tree<Bits> tree, KeyOf<Bits>* slots,
                        int* is_unsorted) {
  constexpr auto kLargest = MagnitudeRange<KeyOf<Bits>>::kLargest;
  await_previous_kernel();
  const std::int64_t slot = thread_in_grid();
  if (slot >= tree.slots()) return;
  const std::int64_t rank = tree.rank_in(slot);
  slots[slot] = rank < problem.length ? problem.boundary_key<Bits>(0, rank) : kLargest;
  if (rank + 1 < problem.length && slots[slot] > problem.boundary_key<Bits>(0, rank + 1))
    *is_unsorted = 1;
}

/// Each row has `pieces` blocks. A tree with no levels needs no `slots`.
template <class Bits>
__global__ __launch_bounds__(kMaxBlockThreads) void descend(
    const __grid_constant__ SearchProblem problem, const __grid_constant__ Tree<Bits> tree,
    const KeyOf<Bits>* slots, const int* is_unsorted, std::uint32_t pieces) {
  using Key = KeyOf<Bits>;
  Key* const top = reinterpret_cast<Key*>(dynamic_shared_memory());
  const auto top_size = static_cast<int>(tree.top_size);
  const std::int64_t row = blockIdx.x / pieces;
  const auto threads = static_cast<int>(blockDim.x);
  await_previous_kernel();
#pragma unroll 4
  for (int i = thread_index(); i < top_size; i += threads) {
    top[i] =
        tree.levels > 0 ? slots[tree.starts[tree.levels] + i] : problem.boundary_key<Bits>(row, i);
  }
  __syncthreads();
  bool descends = tree.levels > 0 && *is_unsorted != 0;
  for (int i = thread_index() + 1; tree.levels == 0 && i < top_size; i += threads)
    descends |= top[i - 1] > top[i];

  const std::int64_t end = (row + 1) * problem.queries;
  const std::int64_t stride = std::int64_t{pieces} * threads;
  std::int64_t first =
      row * problem.queries + std::int64_t{blockIdx.x % pieces} * threads + threadIdx.x;
  if (__syncthreads_or(descends)) {
    for (; first < end; first += stride) {
      if (problem.codec.is_float()) {
        bisect<Bits, Probe<Bits, true>, std::uint32_t>(problem, row, first,
                                                       value_of<Bits>(problem, first));
      } else {
        bisect<Bits, Probe<Bits, false>, std::uint32_t>(problem, row, first,
                                                        value_of<Bits>(problem, first));
      }
    }
    return;
  }
  for (; first < end; first += kItems * stride) {
    Key keys[kItems];
    Key bounds[kItems];
    const Key* found[kItems];
#pragma unroll
    for (int i = 0; i < kItems; ++i)
      keys[i] = problem.codec.encode(value_of<Bits>(problem, min(first + i * stride, end - 1)));
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      bounds[i] = problem.bound_for(keys[i]);
      found[i] = top;
    }
    for (int answers = top_size + 1; answers > 1;) {
      // Long steps are odd, or the probes of one step would all fall in one bank.
      const int step = answers > 2 * kWarpSize ? (answers / 2 - 1) | 1 : answers / 2;
#pragma unroll
      for (int i = 0; i < kItems; ++i) found[i] += found[i][step - 1] < bounds[i] ? step : 0;
      answers -= step;
    }
    int counts[kItems];
#pragma unroll
    for (int i = 0; i < kItems; ++i) counts[i] = static_cast<int>(found[i] - top);
    for (int level = tree.levels - 1; level >= 0; --level) {
      const Key* const nodes = slots + tree.starts[level];
      Pack<Key> own[kItems];
#pragma unroll
      for (int i = 0; i < kItems; ++i) own[i] = Pack<Key>::load(nodes + counts[i] * kPackSize<Key>);
#pragma unroll
      for (int i = 0; i < kItems; ++i) {
        counts[i] *= Tree<Bits>::kFanOut;
#pragma unroll
        for (int k = 0; k < kPackSize<Key>; ++k) counts[i] += own[i][k] < bounds[i];
      }
    }
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      if (first + i * stride < end) {
        problem.write(first + i * stride,
                      problem.is_past_all(keys[i]) ? problem.length : counts[i]);
      }
    }
  }
}

/// Some shared memory is left over, since it is also the L1 cache.
std::int64_t max_top_size(const SearchProblem& problem) {
  return static_cast<std::int64_t>(Gpu::at(problem.device.index).shared_bytes) * 7 / 8 /
         std::max(problem.width, 4);
}

template <class Bits>
void search(const SearchProblem& problem, const Context& context, std::int64_t top_limit) {
  using Key = KeyOf<Bits>;
  Queue queue(problem.device.index, context);
  const Tree<Bits> tree(problem.length, top_limit);
  Key* slots = nullptr;
  int* is_unsorted = nullptr;
  const Scratch scratch(queue.allocator(), [&](Scratch::Cutter& cutter) {
    if (tree.levels == 0) return;
    slots = cutter.take<Key>(tree.slots());
    is_unsorted = cutter.take<int>(1);
  });
  if (tree.levels > 0) {
    check(cudaMemsetAsync(is_unsorted, 0, sizeof(int), queue.stream()));
    queue.launch<lay_out<Bits>>({ceil_div(tree.slots(), kThreads), kThreads}, problem, tree, slots,
                                is_unsorted);
  }
  // Enough threads and values to a block to pay for its copy of the top, but work for every block
  // that the GPU holds at once.
  const std::size_t shared_bytes = tree.top_size * sizeof(Key);
  const int threads = std::max(
      128, power_of_two_for(static_cast<std::int64_t>(shared_bytes / 32), kMaxBlockThreads));
  const std::int64_t worthwhile =
      ceil_div(problem.queries, std::max<std::int64_t>(8 * tree.top_size, threads * kItems * 2));
  const std::int64_t resident =
      queue.gpu().multiprocessors *
      std::clamp<std::int64_t>(queue.gpu().shared_bytes / (shared_bytes + 1024), 1, 2048 / threads);
  const std::int64_t pieces =
      std::clamp(tree.top_size > 4096 ? resident / problem.rows
                                      : std::max(worthwhile, resident / problem.rows),
                 std::int64_t{1}, ceil_div(problem.queries, threads * kItems));
  queue.launch<descend<Bits>>({problem.rows * pieces, threads, shared_bytes}, problem, tree, slots,
                              is_unsorted, static_cast<std::uint32_t>(pieces));
}

}  // namespace

bool fits_tree(const SearchProblem& problem) {
  return problem.length <= (problem.rows == 1 ? INT32_MAX / 2 : max_top_size(problem));
}

void search_by_tree(const SearchProblem& problem, const Context& context) {
  with_width(problem.width,
             [&]<class Bits>(Bits) { search<Bits>(problem, context, max_top_size(problem)); });
}

void search_by_deep_tree(const SearchProblem& problem, const Context& context) {
  with_width(problem.width, [&]<class Bits>(Bits) { search<Bits>(problem, context, 3); });
}

void search_by_bisection(const SearchProblem& problem, const Context& context) {
  Queue queue(problem.device.index, context);
  const std::int64_t total = problem.rows * problem.queries;
  const Grid grid{ceil_div(total, kThreads), kThreads};
  with_probe(problem, [&]<class Bits, class OwnProbe>(Bits, OwnProbe) {
    if (std::max(problem.length, total) > INT32_MAX) {
      queue.launch<bisect_all<Bits, OwnProbe, std::uint64_t, 1>>(grid, problem);
    } else if (problem.length <= kFewBoundaries && total > kItems * threads_to_fill(queue.gpu())) {
      queue.launch<bisect_all<Bits, OwnProbe, std::uint32_t, kItems>>(
          {ceil_div(grid.blocks, kItems), kThreads}, problem);
    } else {
      queue.launch<bisect_all<Bits, OwnProbe, std::uint32_t, 1>>(grid, problem);
    }
  });
}

}  // namespace gemcut::cuda
