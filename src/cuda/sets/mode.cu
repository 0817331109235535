// The mode of each row. A row that fits in shared memory is counted in a hash table there, with no
// sort; a longer one is sorted, and its longest run found.

#include "cuda/queue.cuh"
#include "cuda/sets/variants.h"
#include "cuda/sort/variants.h"
#include "cuda/teams.cuh"
#include "problems/ranked_bits.h"
#include "problems/sorted_copy.h"

namespace gemcut::cuda {
namespace {

constexpr int kItems = 8;

/// The best candidate so far: the most frequent, then the smallest, then the earliest.
template <class Key>
struct Vote {
  Key key;
  std::uint32_t count;
  std::uint32_t position;

  __device__ static Vote merge(const Vote& first, const Vote& second) {
    const bool is_first = first.count != second.count ? first.count > second.count
                          : first.key != second.key   ? first.key < second.key
                                                      : first.position < second.position;
    return is_first ? first : second;
  }
};

/// Two slots for each element keep the searches short.
template <class Bits>
constexpr std::size_t kBytesPerThread = kItems * (sizeof(KeyOf<Bits>) + 2 * sizeof(std::uint32_t));

/// A slot holds a count above the position of one element that has its key, or zero.
template <class Bits>
__global__ __launch_bounds__(kMaxBlockThreads) void count_rows(
    const __grid_constant__ ModeProblem problem, int team_bits) {
  using Key = KeyOf<Bits>;
  constexpr std::uint32_t kOne = 1 << 16;
  const Rows& rows = problem.keys;
  const int team = 1 << team_bits;
  const int rank = thread_index() & (team - 1);
  const int first_thread = thread_index() - rank;
  Key* const all_keys = reinterpret_cast<Key*>(dynamic_shared_memory());
  auto* const all_slots = reinterpret_cast<std::uint32_t*>(all_keys + blockDim.x * kItems);
  Key* const keys = all_keys + first_thread * kItems;
  std::uint32_t* const slots = all_slots + first_thread * kItems * 2;
#pragma unroll
  for (int i = 0; i < kItems / 2; ++i)
    reinterpret_cast<uint4*>(all_slots)[i * blockDim.x + threadIdx.x] = {};
  await_previous_kernel();

  const std::int64_t row = thread_in_grid() >> team_bits;
  const int length = row < rows.count ? static_cast<int>(rows.length) : 0;
  const Bits* const elements = rows.elements<Bits>() + (length > 0 ? rows.offset(row) : 0);
  Key own[kItems];
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const int position = i * team + rank;
    own[i] = problem.codec.encode(position < length ? elements[position * rows.step] : Bits{});
  }
#pragma unroll
  for (int i = 0; i < kItems; ++i) keys[i * team + rank] = own[i];
  __syncthreads();

  const std::uint32_t mask = 2 * kItems * team - 1;
  const auto is_nan = [&](Key key) {
    return problem.codec.is_float() && key == static_cast<Key>(problem.codec.nan_key);
  };
  std::uint32_t found[kItems];
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const int position = i * team + rank;
    if (position >= length || is_nan(own[i])) continue;
    const auto folded = static_cast<std::uint32_t>(own[i]) +
                        static_cast<std::uint32_t>(std::int64_t{own[i]} >> 32) * 0x85EBCA6B;
    // Teams start at different slots, or their equal keys would share a bank.
    std::uint32_t slot =
        __umulhi((folded ^ folded >> 15) * 0x9E3779B9, mask + 1) + (thread_index() >> team_bits);
    for (;; ++slot) {
      const std::uint32_t held = atomicCAS(&slots[slot & mask], 0, kOne | position);
      if (held == 0) break;
      if (keys[held % kOne] != own[i]) continue;
      atomicAdd(&slots[slot & mask], kOne);
      break;
    }
    found[i] = slot & mask;
  }
  __syncthreads();

  Vote<Key> best{};
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const std::uint32_t position = i * team + rank;
    if (static_cast<int>(position) >= length) break;
    best = best.merge(best, {own[i], is_nan(own[i]) ? 1 : slots[found[i]] / kOne, position});
  }
  best = merge_team(best, best, team);
  if (rank == 0 && length > 0)
    problem.write(row, elements[best.position * rows.step], best.position);
}

/// The longest run so far, and of those the first.
struct Run {
  std::int64_t length;
  std::int64_t start;

  __device__ static Run merge(const Run& first, const Run& second) {
    const bool is_first =
        first.length != second.length ? first.length > second.length : first.start < second.start;
    return is_first ? first : second;
  }
};

constexpr int kPiece = kTeamBlockThreads * kItems;

/// Each block finds the longest run that starts in its piece of a row.
template <class Bits>
__global__ void measure_runs(const Bits* sorted, std::int64_t length, std::uint32_t pieces,
                             KeyCodec codec, Run* longest) {
  await_previous_kernel();
  const Bits* const row = sorted + blockIdx.x / pieces * length;
  const std::int64_t first = std::int64_t{blockIdx.x % pieces} * kPiece;
  Run best{};
  for (std::int64_t start = first + threadIdx.x; start < min(first + kPiece, length);
       start += kTeamBlockThreads) {
    const auto belongs = [&](std::int64_t place) {
      return place < length && are_equal(row[place], row[start], codec);
    };
    if (start > 0 && belongs(start - 1)) continue;
    best = Run::merge(best, {last_where(start, belongs) - start + 1, start});
  }
  best = merge_team(best, best, kTeamBlockThreads);
  if (threadIdx.x == 0) longest[blockIdx.x] = best;
}

template <class Bits>
__global__ void pick_runs(const __grid_constant__ ModeProblem problem, const Bits* sorted,
                          const std::int64_t* order, std::uint32_t pieces, const Run* longest) {
  await_previous_kernel();
  const std::int64_t row = blockIdx.x;
  Run best{};
  for (std::uint32_t i = threadIdx.x; i < pieces; i += kTeamBlockThreads)
    best = Run::merge(best, longest[row * pieces + i]);
  const std::int64_t place =
      row * problem.keys.length + merge_team(best, best, kTeamBlockThreads).start;
  if (threadIdx.x == 0) problem.write(row, sorted[place], order[place]);
}

/// A thread takes its elements one after another, so few rows get more threads than they need.
int team_for(const ModeProblem& problem) {
  const Rows& rows = problem.keys;
  const std::int64_t spare = threads_to_fill(Gpu::at(problem.device.index)) / (2 * rows.count);
  return power_of_two_for(std::max(ceil_div(rows.length, kItems),
                                   std::min({spare, rows.length, std::int64_t{kTeamBlockThreads}})),
                          kMaxBlockThreads);
}

Grid grid_for(const ModeProblem& problem) {
  const int team = team_for(problem);
  const int threads = std::max(team, 128);
  return {ceil_div(problem.keys.count * team, threads), threads,
          threads * with_width(problem.keys.width,
                               []<class Bits>(Bits) { return kBytesPerThread<Bits>; })};
}

}  // namespace

bool fits_hashing(const ModeProblem& problem) {
  return problem.keys.length <= kMaxBlockThreads * kItems &&
         Gpu::at(problem.device.index).has_shared(grid_for(problem).shared_bytes);
}

void mode_by_hashing(const ModeProblem& problem, const Context& context) {
  Queue queue(problem.device.index, context);
  with_width(problem.keys.width, [&]<class Bits>(Bits) {
    queue.launch<count_rows<Bits>>(grid_for(problem), problem, log2_of(team_for(problem)));
  });
}

void mode_by_sorting(const ModeProblem& problem, const Context& context) {
  Queue queue(problem.device.index, context);
  const Rows& rows = problem.keys;
  const SortedCopy sorted({.device = problem.device, .codec = problem.codec, .keys = rows}, true,
                          queue.allocator(), context);
  const auto pieces = static_cast<std::uint32_t>(ceil_div(rows.length, kPiece));
  Run* longest = nullptr;
  const Scratch scratch(queue.allocator(), [&](Scratch::Cutter& cutter) {
    longest = cutter.take<Run>(rows.count * pieces);
  });
  with_width(rows.width, [&]<class Bits>(Bits) {
    const auto* const elements = static_cast<const Bits*>(sorted.elements());
    queue.launch<measure_runs<Bits>>({rows.count * pieces, kTeamBlockThreads}, elements,
                                     rows.length, pieces, problem.codec, longest);
    queue.launch<pick_runs<Bits>>({rows.count, kTeamBlockThreads}, problem, elements,
                                  sorted.order(), pieces, longest);
  });
}

}  // namespace gemcut::cuda
