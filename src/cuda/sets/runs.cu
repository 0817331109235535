// Runs of equal neighbours, in the input or in its sorted order. A bitmap of the places where they
// start gives each place the number of its run.

#include "cuda/sets/runs.cuh"

#include "cuda/sets/key_bitmap.cuh"
#include "cuda/sets/variants.h"
#include "cuda/sort/variants.h"
#include "cuda/teams.cuh"
#include "problems/slices.h"
#include "problems/sorted_copy.h"

namespace gemcut::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kItems = 8;

/// A warp takes this many neighbouring places, a word of the bitmap at a time.
constexpr int kWarpPlaces = kWarpSize * kItems;
constexpr int kWarpCells = kWarpPlaces / RankedBits::kCellBits;

__device__ __forceinline__ std::int64_t first_place(unsigned block) {
  return (std::int64_t{block} * (kThreads / kWarpSize) + warp_index()) * kWarpPlaces;
}

template <class Bits>
__global__ __launch_bounds__(kThreads) void mark_elements(const Bits* sorted, KeyCodec codec,
                                                          RankedBits starts) {
  await_previous_kernel();
  const std::int64_t first = first_place(blockIdx.x);
  if (first >= starts.size) return;
  const int left =
      static_cast<int>(min(starts.size - first, std::int64_t{kWarpPlaces})) - lane_index();
  const Bits* const elements = pinned(sorted + first + lane_index());
  const bool is_very_first = first == 0 && lane_index() == 0;
  Bits own[kItems]{};
  Bits previous[kItems]{};
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    if (i * kWarpSize >= left) continue;
    own[i] = elements[i * kWarpSize];
    if (i > 0 || !is_very_first) previous[i] = elements[i * kWarpSize - 1];
  }
  LaneMask word = 0;
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const bool differs = (i == 0 && is_very_first) || !are_equal(own[i], previous[i], codec);
    const LaneMask lanes = lanes_where(i * kWarpSize < left && differs);
    if (lane_index() == i) word = lanes;
  }
  const std::int64_t cell = first / RankedBits::kCellBits + lane_index() / 2;
  if (lane_index() < kItems && cell < starts.cell_count()) {
    reinterpret_cast<LaneMask*>(&starts.cells[cell].bits)[lane_index() % 2] = word;
  }
}

/// A block takes one cell, and a team of its threads one slice.
template <class Bits>
__global__ void mark_slices(Slices<Bits> slices, const std::int64_t* order, RankedBits starts) {
  __shared__ unsigned long long bits;
  if (threadIdx.x == 0) bits = 0;
  __syncthreads();
  await_previous_kernel();
  const int team = static_cast<int>(blockDim.x) / RankedBits::kCellBits;
  const int bit = thread_index() / team;
  const std::int64_t place = std::int64_t{blockIdx.x} * RankedBits::kCellBits + bit;
  const auto source_of = [&](std::int64_t own) { return order != nullptr ? order[own] : own; };
  const bool starts_run =
      place < starts.size && (place == 0 || slices.differ(source_of(place), source_of(place - 1),
                                                          thread_index() % team, team));
  std::uint32_t* const half = reinterpret_cast<std::uint32_t*>(&bits) + bit / 32;
  if (starts_run) atomicOr(half, 1U << bit % 32);
  __syncthreads();
  if (threadIdx.x == 0) starts.cells[blockIdx.x].bits = bits;
}

/// Blocks go backwards, to meet what the marking pass left in the L2 cache.
template <class Bits>
__global__ __launch_bounds__(kThreads) void write_entries(const Bits* sorted,
                                                          const std::int64_t* order,
                                                          RankedBits starts, Entries entries,
                                                          std::int64_t* inverse) {
  await_previous_kernel();
  const std::int64_t first = first_place(gridDim.x - 1 - blockIdx.x);
  if (first >= starts.size) return;
  const int size = static_cast<int>(min(starts.size - first, std::int64_t{kWarpPlaces}));
  const RankedBits::Cell* const cells = starts.cells + first / RankedBits::kCellBits;
  const std::int64_t base = cells->before;
  LaneMask words[kItems];
  int last_start = -1;
#pragma unroll
  for (int i = 0; i < kWarpCells; ++i) {
    const std::uint64_t bits = i * RankedBits::kCellBits < size ? cells[i].bits : 0;
    words[2 * i] = static_cast<LaneMask>(bits);
    words[2 * i + 1] = static_cast<LaneMask>(bits >> kWarpSize);
    if (bits != 0) last_start = i * RankedBits::kCellBits + bit_width(bits) - 1;
  }
  if (last_start < 0 && inverse == nullptr) return;

  const auto place_of = [&](int i) { return i * kWarpSize + lane_index(); };
  const auto starts_run = [&](int i) { return (words[i] >> lane_index() & 1) != 0; };
  int runs[kItems];  // From `base`.
#pragma unroll
  for (int i = 0, before = 0; i < kItems; before += __popc(words[i++])) {
    runs[i] = before + count_lanes_below(words[i]) - !starts_run(i);
  }
  if (sorted != nullptr) {
    const Bits* const own = pinned(sorted + first);
    Bits* const values = pinned(static_cast<Bits*>(entries.values) + base);
    Bits elements[kItems];
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      if (starts_run(i)) elements[i] = own[place_of(i)];
    }
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      if (starts_run(i)) values[runs[i]] = elements[i];
    }
  }
  if (entries.counts != nullptr && last_start >= 0) {
    std::int64_t* const counts = pinned(entries.counts + base);
    std::int64_t following = starts.next_after(first + last_start) - first;
#pragma unroll
    for (int i = kItems - 1; i >= 0; --i) {
      const LaneMask above = words[i] >> lane_index() >> 1;
      if (starts_run(i)) counts[runs[i]] = above != 0 ? __ffs(above) : following - place_of(i);
      if (words[i] != 0) following = i * kWarpSize + __ffs(words[i]) - 1;
    }
  }
  if (inverse == nullptr && entries.first_indices == nullptr) return;
  std::int64_t sources[kItems];
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    sources[i] =
        order != nullptr && place_of(i) < size ? order[first + place_of(i)] : first + place_of(i);
  }
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    if (inverse != nullptr && place_of(i) < size) inverse[sources[i]] = base + runs[i];
    if (entries.first_indices != nullptr && starts_run(i))
      entries.first_indices[base + runs[i]] = sources[i];
  }
}

template <class Bits>
__global__ void gather(Slices<Bits> slices, Entries entries, std::int64_t size) {
  await_previous_kernel();
  const std::int64_t index = thread_in_grid();
  if (index >= size) return;
  const std::int64_t entry = index / slices.length;
  static_cast<Bits*>(entries.values)[index] =
      slices.at(entries.first_indices[entry])[index - entry * slices.length];
}

/// Wherever CUB puts NaNs, one stands at an end.
__global__ void note_ends(const std::uint32_t* sorted, std::int64_t count, KeyCodec codec,
                          KeyExtremes* extremes) {
  await_previous_kernel();
  *extremes = {};
  extremes->include(0, max(codec.encode(sorted[0]), codec.encode(sorted[count - 1])));
}

/// Does nothing, and returns false, if `refuses_nan` and there is one.
template <class Bits>
bool try_runs(const UniqueProblem& problem, const Bits* elements, const std::int64_t* order,
              bool refuses_nan, Queue& queue) {
  KeyBitmap starts(problem.count, queue);
  const Grid grid{ceil_div(problem.count, kThreads * kItems), kThreads};
  if (elements != nullptr) {
    queue.launch<mark_elements<Bits>>(grid, elements, problem.codec, starts.bits());
  } else {
    const int team = power_of_two_for(problem.length / 4, kMaxBlockThreads / RankedBits::kCellBits);
    queue.launch<mark_slices<Bits>>({starts.bits().cell_count(), team * RankedBits::kCellBits},
                                    Slices<Bits>::of(problem), order, starts.bits());
  }
  if constexpr (sizeof(Bits) == 4) {
    if (refuses_nan)
      queue.launch<note_ends>({1, 1}, elements, problem.count, problem.codec, starts.extremes());
  }
  const KeySummary summary = starts.finish();
  if (refuses_nan && summary.range().has_nan(problem.codec)) return false;
  const std::int64_t total = summary.total;
  Entries entries = problem.make(total);
  const Scratch scratch(queue.allocator(),
                        [&, given = entries.first_indices](Scratch::Cutter& cutter) {
                          if (elements == nullptr && given == nullptr)
                            entries.first_indices = cutter.take<std::int64_t>(total);
                        });
  queue.launch<write_entries<Bits>>(grid, entries.values != nullptr ? elements : nullptr, order,
                                    starts.bits(), entries, problem.inverse);
  if (elements == nullptr) gather_slices(problem, entries, total, queue);
  return true;
}

}  // namespace

void gather_slices(const UniqueProblem& problem, const Entries& entries, std::int64_t total,
                   Queue& queue) {
  const std::int64_t size = total * problem.length;
  with_width(problem.width, [&]<class Bits>(Bits) {
    queue.launch<gather<Bits>>({ceil_div(size, kThreads), kThreads}, Slices<Bits>::of(problem),
                               entries, size);
  });
}

void write_runs(const UniqueProblem& problem, const void* sorted, const std::int64_t* order,
                Queue& queue) {
  with_width(problem.width, [&]<class Bits>(Bits) {
    try_runs(problem, static_cast<const Bits*>(sorted), order, false, queue);
  });
}

void unique_by_runs(const UniqueProblem& problem, const Context& context) {
  Queue queue(problem.device.index, context);
  write_runs(problem, problem.length == 1 ? problem.elements : nullptr, nullptr, queue);
}

bool fits_cub(const UniqueProblem& problem) {
  return is_flat(problem) && !problem.needs_positions() && problem.count <= UINT32_MAX &&
         problem.codec == KeyCodec::of(DType::float32, false);
}

void unique_by_cub(const UniqueProblem& problem, const Context& context) {
  Queue queue(problem.device.index, context);
  const bool is_done = [&] {
    std::uint32_t* sorted = nullptr;
    const Scratch scratch(queue.allocator(), [&](Scratch::Cutter& cutter) {
      sorted = cutter.take<std::uint32_t>(problem.count);
    });
    sort_numbers_by_cub({.device = problem.device,
                         .codec = problem.codec,
                         .keys = problem.as_row(),
                         .sorted_keys = Rows::packed(sorted, sizeof(float), 1, problem.count)},
                        context);
    return try_runs(problem, sorted, nullptr, true, queue);
  }();
  if (!is_done) unique_by_sorting(problem, context);
}

void unique_by_sorting(const UniqueProblem& problem, const Context& context) {
  Queue queue(problem.device.index, context);
  const SortedCopy sorted(
      {.device = problem.device, .codec = problem.codec, .keys = problem.as_row()},
      problem.needs_positions(), queue.allocator(), context);
  write_runs(problem, sorted.elements(), sorted.order(), queue);
}

}  // namespace gemcut::cuda
