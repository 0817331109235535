// Runs of equal neighbours, in the input or in its sorted order. A bitmap of the places where they
// start gives each place the number of its run.

#include "cuda/sets/runs.cuh"

#include "cuda/sets/survey.cuh"
#include "cuda/sets/variants.h"
#include "cuda/sort/variants.h"
#include "cuda/teams.cuh"
#include "problems/slices.h"
#include "problems/sorted_copy.h"

namespace gemcut::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kItems = 8;

/// A warp takes `kItems` groups of neighbouring places.
__device__ __forceinline__ std::int64_t first_place() {
  return (std::int64_t{blockIdx.x} * kThreads + threadIdx.x - lane_index()) * kItems + lane_index();
}

template <class Bits>
__global__ __launch_bounds__(kThreads) void mark_elements(const Bits* sorted, KeyCodec codec,
                                                          RankedBits starts) {
  await_previous_kernel();
  const std::int64_t first = first_place();
  Bits own[kItems];
  Bits previous[kItems];
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const std::int64_t place = min(first + i * kWarpSize, starts.size - 1);
    own[i] = sorted[place];
    previous[i] = sorted[max(place - 1, std::int64_t{0})];
  }
  const auto lanes_that_start = [&](int i) -> std::uint64_t {
    const std::int64_t place = first + i * kWarpSize;
    return lanes_where(place < starts.size &&
                       (place == 0 || !are_equal(own[i], previous[i], codec)));
  };
#pragma unroll
  for (int i = 0; i < kItems; i += 2) {
    const std::uint64_t bits = lanes_that_start(i) | lanes_that_start(i + 1) << kWarpSize;
    const std::int64_t place = first + i * kWarpSize;
    if (lane_index() == 0 && place < starts.size)
      starts.cells[place / RankedBits::kCellBits].bits = bits;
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

template <class Bits>
__global__ __launch_bounds__(kThreads) void write_entries(const Bits* sorted,
                                                          const std::int64_t* order,
                                                          RankedBits starts, Entries entries,
                                                          std::int64_t* inverse) {
  await_previous_kernel();
  const std::int64_t first = first_place();
  const bool needs_order =
      order != nullptr && (inverse != nullptr || entries.first_indices != nullptr);
  std::int64_t runs[kItems];
  std::int64_t sources[kItems];
  Bits elements[kItems];
  std::uint32_t starting = 0;
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const std::int64_t place = min(first + i * kWarpSize, starts.size - 1);
    const RankedBits::Cell cell = starts.cell_of(place);
    starting |= static_cast<std::uint32_t>(cell.has(place)) << i;
    runs[i] = cell.rank(place) - !cell.has(place);
    sources[i] = needs_order ? order[place] : place;
    if (sorted != nullptr && cell.has(place)) elements[i] = sorted[place];
  }
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const std::int64_t place = first + i * kWarpSize;
    if (place >= starts.size) return;
    if (inverse != nullptr) inverse[sources[i]] = runs[i];
    if ((starting >> i & 1) == 0) continue;
    if (sorted != nullptr) static_cast<Bits*>(entries.values)[runs[i]] = elements[i];
    if (entries.first_indices != nullptr) entries.first_indices[runs[i]] = sources[i];
    if (entries.counts != nullptr) entries.counts[runs[i]] = starts.next_after(place) - place;
  }
}

template <class Bits>
__global__ void gather(Slices<Bits> slices, Entries entries, std::int64_t size) {
  await_previous_kernel();
  const std::int64_t index = std::int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (index >= size) return;
  const std::int64_t entry = index / slices.length;
  static_cast<Bits*>(entries.values)[index] =
      slices.at(entries.first_indices[entry])[index - entry * slices.length];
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
    SurveyedBits starts(problem.count, queue);
    const Grid grid{ceil_div(problem.count, kThreads * kItems), kThreads};
    const auto* const elements = static_cast<const Bits*>(sorted);
    if (elements != nullptr) {
      queue.launch<mark_elements<Bits>>(grid, elements, problem.codec, starts.bits());
    } else {
      const int team =
          power_of_two_for(problem.length / 4, kMaxBlockThreads / RankedBits::kCellBits);
      queue.launch<mark_slices<Bits>>({starts.bits().cell_count(), team * RankedBits::kCellBits},
                                      Slices<Bits>::of(problem), order, starts.bits());
    }
    const std::int64_t total = starts.finish().total;
    Entries entries = problem.make(total);
    const Scratch scratch(queue.allocator(),
                          [&, given = entries.first_indices](Scratch::Cutter& cutter) {
                            if (elements == nullptr && given == nullptr)
                              entries.first_indices = cutter.take<std::int64_t>(total);
                          });
    queue.launch<write_entries<Bits>>(grid, entries.values != nullptr ? elements : nullptr, order,
                                      starts.bits(), entries, problem.inverse);
    if (elements == nullptr) gather_slices(problem, entries, total, queue);
  });
}

void unique_by_runs(const UniqueProblem& problem, const Context& context) {
  Queue queue(problem.device.index, context);
  write_runs(problem, problem.length == 1 ? problem.elements : nullptr, nullptr, queue);
}

void unique_by_sorting(const UniqueProblem& problem, const Context& context) {
  Queue queue(problem.device.index, context);
  const SortedCopy sorted(
      sort_variants(), {.device = problem.device, .codec = problem.codec, .keys = problem.as_row()},
      problem.needs_positions(), queue.allocator(), context);
  write_runs(problem, sorted.elements(), sorted.order(), queue);
}

}  // namespace gemcut::cuda
