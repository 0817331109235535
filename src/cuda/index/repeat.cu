// Repeats elements. A block takes a stretch of the output, so that no count is too large for an
// even split. It finds the tiles of counts that reach into the stretch and sums each up in shared
// memory, where a thread then searches for the elements that a few neighbouring places belong to.

#include "cuda/assertion.cuh"
#include "cuda/block_sums.cuh"
#include "cuda/index/variants.h"
#include "cuda/queue.cuh"

namespace gemcut::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kItems = Counts::kTile / kThreads;
/// A few tiles' worth when counts are small, so that few are summed twice.
constexpr std::int64_t kMaxStretch = 8192;

/// Leaves each tile's sum in its start, or -1 if it has a bad count.
__global__ __launch_bounds__(kThreads) void sum_tiles(const __grid_constant__ Counts counts) {
  await_previous_kernel();
  std::uint64_t sum = 0;
  std::uint64_t bits = 0;
#pragma unroll
  for (int item = 0; item < kItems; ++item) {
    const std::int64_t i =
        std::int64_t{blockIdx.x} * Counts::kTile + item * kThreads + thread_index();
    const std::uint64_t count = i < counts.size ? counts.at(i) : 0;
    sum += count;
    bits |= count;
  }
  const bool is_bad = __syncthreads_or(bits >= Counts::kMaxCount) != 0;
  sum = sum_over_block(sum).total;
  if (thread_index() == 0) counts.starts[blockIdx.x] = is_bad ? -1 : static_cast<std::int64_t>(sum);
}

/// One block turns the sums into starts. A negative `expected` is not checked.
__global__ __launch_bounds__(kMaxBlockThreads) void sum_up_tiles(
    const __grid_constant__ Counts counts, std::int64_t expected) {
  await_previous_kernel();
  std::int64_t total = 0;
  for (std::int64_t first = 0; first < counts.tiles() && total >= 0; first += kMaxBlockThreads) {
    const std::int64_t tile = first + thread_index();
    const std::int64_t sum = tile < counts.tiles() ? counts.starts[tile] : 0;
    const bool is_bad = __syncthreads_or(sum < 0) != 0;
    const BlockSums sums = sum_over_block(sum);
    if (tile < counts.tiles()) counts.starts[tile] = total + sums.before;
    total = is_bad || total + sums.total > Counts::kMaxTotal ? -1 : total + sums.total;
  }
  if (thread_index() != 0) return;
  counts.starts[counts.tiles()] = total;
  if (expected >= 0 && total != expected) {
    fail_assertion("repeat_interleave", "a count is negative, or output_size is not their sum");
  }
}

/// The last tile from `first` on that starts no later than `place`. The block probes together.
__device__ __forceinline__ std::int64_t tile_of(const Counts& counts, std::int64_t first,
                                                std::int64_t place) {
  for (std::int64_t left = counts.tiles() - first; left > 1;) {
    const std::int64_t step = ceil_div(left, kThreads);
    const std::int64_t probe = thread_index() * step;
    const int passed =
        __syncthreads_count(probe > 0 && probe < left && counts.starts[first + probe] <= place);
    first += passed * step;
    left = min(step, left - passed * step);
  }
  return first;
}

/// Neighbouring places, which mostly belong to one element or the next, and are stored at once.
template <class Bits>
struct alignas(kItems * sizeof(Bits)) Group {
  Bits of[kItems];
};

__device__ __forceinline__ int owner_of(int place, const int* ends) {
  int owner = 0;
#pragma unroll
  for (int step = Counts::kTile / 2; step > 0; step /= 2) {
    if (ends[owner + step - 1] <= place) owner += step;
  }
  return owner;
}

template <class Bits>
__global__ __launch_bounds__(kThreads) void repeat_stretch(
    const __grid_constant__ RepeatProblem problem, int stretch) {
  // Where each element's repeats end, counted from the stretch's start and kept inside it.
  int* const ends = reinterpret_cast<int*>(dynamic_shared_memory());
  await_previous_kernel();
  const Counts& counts = problem.counts;
  const std::int64_t skipped = std::int64_t{blockIdx.x} * stretch;
  const std::int64_t origin = problem.first + skipped;
  const std::int64_t length = min(problem.length - skipped, std::int64_t{stretch});
  Bits* const output = static_cast<Bits*>(problem.output) + skipped;

  int done = 0;
  for (std::int64_t tile = 0; done < length && tile < counts.tiles(); ++tile) {
    if (done == 0 || counts.starts[tile + 1] == counts.starts[tile]) {
      tile = tile_of(counts, tile, origin + done);
    }
    const std::int64_t first = tile * Counts::kTile;
    std::int64_t own[kItems];
    std::int64_t sum = 0;
#pragma unroll
    for (int item = 0; item < kItems; ++item) {
      const std::int64_t i = first + thread_index() * kItems + item;
      own[item] = sum += i < counts.size ? counts.at(i) & (Counts::kMaxCount - 1) : 0;
    }
    const std::int64_t before = counts.starts[tile] - origin + sum_over_block(sum).before;
#pragma unroll
    for (int item = 0; item < kItems; ++item) {
      ends[thread_index() * kItems + item] =
          static_cast<int>(max(min(before + own[item], length), std::int64_t{0}));
    }
    __syncthreads();

    const int end = ends[Counts::kTile - 1];
    const auto last = static_cast<int>(min(counts.size - first, std::int64_t{Counts::kTile}) - 1);
    const bool is_aligned = reinterpret_cast<std::uintptr_t>(output) % sizeof(Group<Bits>) == 0;
    for (int place = (done / kItems + thread_index()) * kItems; place < end;
         place += kItems * kThreads) {
      Group<Bits> group;
      int owner = owner_of(place, ends);
#pragma unroll
      for (int item = 0; item < kItems; ++item) {
        const int own = min(place + item, end - 1);
        // A long run of counts of zero is searched, not walked.
        for (int steps = 0; item > 0 && owner < last && ends[owner] <= own; ++steps) {
          owner = steps < 4 ? owner + 1 : owner_of(own, ends);
          if (steps == 4) break;
        }
        group.of[item] = problem.element<Bits>(first + min(owner, last));
      }
      if (is_aligned && place >= done && place + kItems <= end) {
        *reinterpret_cast<Group<Bits>*>(output + place) = group;
        continue;
      }
#pragma unroll
      for (int item = 0; item < kItems; ++item) {
        if (place + item >= done && place + item < end) output[place + item] = group.of[item];
      }
    }
    done = max(done, end);
  }
}

}  // namespace

void sum_counts(const CountsProblem& problem, const Context& context) {
  Queue queue(problem.device.index, context);
  const Counts& counts = problem.counts;
  queue.launch<sum_tiles>({counts.tiles(), kThreads}, counts);
  queue.launch<sum_up_tiles>({1, kMaxBlockThreads}, counts, *problem.total);
  if (*problem.total >= 0) return;
  check(cudaMemcpyAsync(problem.total, counts.starts + counts.tiles(), sizeof(std::int64_t),
                        cudaMemcpyDeviceToHost, queue.stream()));
  check(cudaStreamSynchronize(queue.stream()));
}

void repeat_by_search(const RepeatProblem& problem, const Context& context) {
  Queue queue(problem.device.index, context);
  const std::int64_t wanted = std::min(4 * problem.total / problem.counts.tiles(),
                                       problem.length / (4 * queue.gpu().multiprocessors));
  const auto stretch =
      static_cast<int>(std::clamp<std::int64_t>(round_up(wanted, kThreads), kThreads, kMaxStretch));
  const Grid grid{.blocks = ceil_div(problem.length, stretch),
                  .threads = kThreads,
                  .shared_bytes = Counts::kTile * sizeof(int)};
  with_width(problem.width,
             [&]<class Bits>(Bits) { queue.launch<repeat_stretch<Bits>>(grid, problem, stretch); });
}

}  // namespace gemcut::cuda
