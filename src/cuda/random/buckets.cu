// A permutation is the order of random keys. They are uniform, so their top bits split them into
// buckets of nearly equal size, with no counting pass; and they can be worked out again from an
// index, so a record carries only as much of its key as fits beside that index.
//
// Each level splits every bucket of the one before. A block then orders a bucket of the last level
// in shared memory, by binning its records so finely that each has about one other to compare with.

#include <algorithm>
#include <array>
#include <utility>

#include "core/scratch.h"
#include "cuda/block_sums.cuh"
#include "cuda/queue.cuh"
#include "cuda/random/variants.h"

namespace gemcut::cuda {
namespace {

using Record = std::uint64_t;

constexpr int kThreads = Fill::kLaneGroup;
constexpr int kTileItems = 16;
constexpr int kTile = kThreads * kTileItems;
/// With more digits, a tile's runs of records would be shorter than a sector.
constexpr int kMaxDigitBits = 10;
constexpr int kMaxDigits = 1 << kMaxDigitBits;
constexpr int kMaxLevels = 4;
constexpr int kMaxFills = kMaxPermutationLength >> 28;

constexpr int kBinBits = 11;
constexpr int kBins = 1 << kBinBits;
constexpr int kBucketItems = 10;
constexpr int kMaxBucket = kThreads * kBucketItems;

struct Settings {
  std::int64_t mean_bucket = kBins;
  int digit_bits = kMaxDigitBits;
  /// Room in a bucket, in standard deviations. One bucket in 10^20 needs more than ten.
  double slack = 10;
  int least_index_bits = 1;
};

struct Level {
  Record* records;
  std::uint32_t* sizes;
  std::uint32_t capacity;
  int bits;        ///< That this level splits by.
  int total_bits;  ///< With those of the levels before.

  __device__ std::uint32_t digit_of(Record record) const {
    return static_cast<std::uint32_t>(record >> 32) >> (32 - total_bits) & ((1U << bits) - 1);
  }
  __device__ Record* bucket(std::uint32_t index) const {
    return records + std::uint64_t{index} * capacity;
  }
};

struct Plan {
  std::int64_t length;
  Numbers output;
  PermutationKeys keys;
  Record index_mask;
  std::uint32_t* has_overflowed;
  int depth;
  Level levels[kMaxLevels];
  Fill fills[kMaxFills];

  __device__ Record record_of(std::uint64_t key, std::int64_t index) const {
    return (key & ~index_mask) | index;
  }

  __device__ __noinline__ std::uint64_t key_at(std::int64_t index) const {
    const Fill* fill = fills;
    while (index >= fill->first + fill->count) ++fill;
    const auto own = static_cast<std::uint32_t>(index - fill->first);
    const std::uint32_t turn = own / fill->lanes;
    return keys.key(fill->draw(turn / 2, own % fill->lanes), turn % 2 != 0);
  }

  /// Where an index goes, by whole keys, among `count` indices that fill the places from `start`
  /// on.
  template <class IndexAt>
  __device__ std::int64_t exact_place(std::int64_t index, std::int64_t start, std::int64_t count,
                                      const IndexAt& index_at) const {
    const std::uint64_t key = key_at(index);
    std::uint32_t equal = 0;
    std::uint32_t member = 0;
    for (std::int64_t i = 0; i < count; ++i) {
      const std::int64_t other = index_at(i);
      const std::uint64_t other_key = other == index ? key : key_at(other);
      start += other_key < key;
      equal += other_key == key;
      member += other_key == key && other < index;
    }
    return keys.place_of_tie(start, equal, member);
  }
};

/// Turns each of `Count` counts in shared memory into the sum of those before it, and returns the
/// sum of all.
template <int Count>
__device__ __forceinline__ std::uint32_t sum_counts(std::uint32_t* counts) {
  constexpr int kEach = Count / kThreads;
  struct alignas(16) Own {
    std::uint32_t counts[kEach];
  };
  Own& shared = reinterpret_cast<Own*>(counts)[thread_index()];
  Own own = shared;
  std::uint32_t sum = 0;
#pragma unroll
  for (const std::uint32_t count : own.counts) sum += count;
  auto [before, total] = sum_over_block(sum);
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    const std::uint32_t count = own.counts[i];
    own.counts[i] = before;
    before += count;
  }
  shared = own;
  return total;
}

struct SplitMemory {
  Record records[kTile];
  std::uint32_t starts[kMaxDigits];
  std::uint32_t shifts[kMaxDigits];  ///< From a slot here to its place in the bucket.
};

/// Adds a tile's records to the children of bucket `parent`. Bit i of `present` stands for record
/// i.
__device__ __forceinline__ void split_tile(const Plan& plan, const Level& level,
                                           std::uint32_t parent,
                                           const Record (&records)[kTileItems],
                                           std::uint32_t present) {
  SplitMemory& memory = *reinterpret_cast<SplitMemory*>(dynamic_shared_memory());
  for (int i = thread_index(); i < kMaxDigits; i += kThreads) memory.starts[i] = 0;
  __syncthreads();
  std::uint32_t ranks[kTileItems];
#pragma unroll
  for (int i = 0; i < kTileItems; ++i) {
    if (present >> i & 1) ranks[i] = atomicAdd(&memory.starts[level.digit_of(records[i])], 1);
  }
  __syncthreads();

  // Room is asked for early, so that the answers arrive while the tile is put in order.
  constexpr int kDigitsEach = kMaxDigits / kThreads;
  const std::uint32_t first_child = parent << level.bits;
  std::uint32_t places[kDigitsEach];
  std::uint32_t counts[kDigitsEach];
#pragma unroll
  for (int i = 0; i < kDigitsEach; ++i) {
    const int digit = i * kThreads + thread_index();
    counts[i] = memory.starts[digit];
    places[i] = counts[i] == 0 ? 0 : atomicAdd(&level.sizes[first_child + digit], counts[i]);
  }
  const std::uint32_t total = sum_counts<kMaxDigits>(memory.starts);
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kTileItems; ++i) {
    if (present >> i & 1)
      memory.records[memory.starts[level.digit_of(records[i])] + ranks[i]] = records[i];
  }
#pragma unroll
  for (int i = 0; i < kDigitsEach; ++i) {
    const int digit = i * kThreads + thread_index();
    memory.shifts[digit] = places[i] - memory.starts[digit];
    if (places[i] + counts[i] > level.capacity) *plan.has_overflowed = 1;
  }
  __syncthreads();
#pragma unroll 4
  for (std::uint32_t slot = threadIdx.x; slot < total; slot += kThreads) {
    const Record record = memory.records[slot];
    const std::uint32_t digit = level.digit_of(record);
    const std::uint32_t place = slot + memory.shifts[digit];
    if (place < level.capacity) level.bucket(first_child + digit)[place] = record;
  }
}

/// A tile is some groups of lanes, each with one block of Philox.
__global__ __launch_bounds__(kThreads, 4) void split_keys(const __grid_constant__ Plan plan,
                                                          const __grid_constant__ Fill fill) {
  const std::uint32_t groups = fill.lanes / kThreads;
  std::uint32_t block = blockIdx.x * (kTileItems / 2) / groups;
  std::uint32_t group = blockIdx.x * (kTileItems / 2) % groups;
  Record records[kTileItems];
  std::uint32_t present = 0;
#pragma unroll
  for (int i = 0; i < kTileItems; i += 2) {
    const std::uint32_t lane = group * kThreads + threadIdx.x;
    const PhiloxBlock words = fill.draw(block, lane);
#pragma unroll
    for (int part = 0; part < 2; ++part) {
      const std::uint32_t element = fill.element(block, lane, part);
      records[i + part] = plan.record_of(plan.keys.key(words, part == 1), fill.first + element);
      if (element < fill.count) present |= 1U << (i + part);
    }
    if (++group == groups) group = 0, ++block;
  }
  await_previous_kernel();
  split_tile(plan, plan.levels[0], 0, records, present);
}

__global__ __launch_bounds__(kThreads, 4) void split_buckets(const __grid_constant__ Plan plan,
                                                             int depth, std::uint32_t tiles_each) {
  const Level& source = plan.levels[depth - 1];
  const std::uint32_t parent = blockIdx.x / tiles_each;
  const std::uint32_t first = blockIdx.x % tiles_each * kTile;
  await_previous_kernel();
  const std::uint32_t size = min(source.sizes[parent], source.capacity);
  if (first >= size) return;
  const Record* const own = source.bucket(parent) + first + threadIdx.x;
  Record records[kTileItems];
  std::uint32_t present = 0;
#pragma unroll
  for (int i = 0; i < kTileItems; ++i) {
    if (first + i * kThreads + threadIdx.x >= size) continue;
    records[i] = own[i * kThreads];
    present |= 1U << i;
  }
  split_tile(plan, plan.levels[depth], parent, records, present);
}

/// This thread's part of the number of records in all earlier buckets of the last level.
__device__ __forceinline__ std::uint32_t count_earlier(const Plan& plan, std::uint32_t bucket) {
  std::uint32_t sum = 0;
  for (int depth = plan.depth - 1; depth >= 0; bucket >>= plan.levels[depth--].bits) {
    const Level& level = plan.levels[depth];
    const std::uint32_t eldest = bucket >> level.bits << level.bits;
    for (std::uint32_t i = eldest + threadIdx.x; i < bucket; i += kThreads) sum += level.sizes[i];
  }
  return sum;
}

__device__ __noinline__ void place_by_brute_force(const Plan& plan) {
  for (std::int64_t index = thread_in_grid(); index < plan.length;
       index += std::int64_t{gridDim.x} * kThreads) {
    plan.output.put(plan.exact_place(index, 0, plan.length, [](std::int64_t i) { return i; }),
                    index);
  }
}

__device__ __noinline__ std::int64_t place_in_bin(const Plan& plan, Record record,
                                                  std::int64_t start, const Record* bin,
                                                  std::uint32_t size) {
  return plan.exact_place(record & plan.index_mask, start, size,
                          [&](std::int64_t i) { return bin[i] & plan.index_mask; });
}

struct BucketMemory {
  Record records[kMaxBucket];
  std::uint32_t starts[kBins + 1];
};

/// With no levels, one block makes and orders all the records.
__global__ __launch_bounds__(kThreads, 5) void order_buckets(const __grid_constant__ Plan plan) {
  BucketMemory& memory = *reinterpret_cast<BucketMemory*>(dynamic_shared_memory());
  for (int i = thread_index(); i < kBins; i += kThreads) memory.starts[i] = 0;
  await_previous_kernel();
  auto size = static_cast<std::uint32_t>(plan.length);
  int used_bits = 0;
  const Record* source = memory.records;
  if (plan.depth == 0) {
    for (std::uint32_t i = threadIdx.x; i < size; i += kThreads) {
      memory.records[i] = plan.record_of(plan.keys.key(plan.fills[0].draw(0, i), false), i);
    }
  } else {
    if (*plan.has_overflowed != 0) return place_by_brute_force(plan);
    const Level& level = plan.levels[plan.depth - 1];
    size = level.sizes[blockIdx.x];
    used_bits = level.total_bits;
    source = level.bucket(blockIdx.x);
  }
  Record records[kBucketItems];
#pragma unroll
  for (int i = 0; i < kBucketItems; ++i) {
    if (i * kThreads + threadIdx.x < size) records[i] = source[i * kThreads + threadIdx.x];
  }
  const std::int64_t first_place = sum_over_block(count_earlier(plan, blockIdx.x)).total;

  // Index bits must not affect a bin's number, or equal keys could land in different bins.
  const Record key_mask = ~plan.index_mask;
  const auto bin_of = [&](Record record) {
    return static_cast<std::uint32_t>((record & key_mask) >> 32) << used_bits >> (32 - kBinBits);
  };
  std::uint32_t ranks[kBucketItems];
#pragma unroll
  for (int i = 0; i < kBucketItems; ++i) {
    if (i * kThreads + threadIdx.x < size)
      ranks[i] = atomicAdd(&memory.starts[bin_of(records[i])], 1);
  }
  __syncthreads();
  sum_counts<kBins>(memory.starts);
  if (threadIdx.x == 0) memory.starts[kBins] = size;
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kBucketItems; ++i) {
    if (i * kThreads + threadIdx.x < size) {
      memory.records[memory.starts[bin_of(records[i])] + ranks[i]] = records[i];
    }
  }
  __syncthreads();

  const bool is_int64 = plan.output.dtype == DType::int64 && plan.output.step == 1;
  for (std::uint32_t slot = threadIdx.x; slot < size; slot += kThreads) {
    const Record record = memory.records[slot];
    const std::uint32_t begin = memory.starts[bin_of(record)];
    const std::uint32_t end = memory.starts[bin_of(record) + 1];
    std::uint32_t below = begin;
    std::uint32_t not_above = begin;
#pragma unroll 1
    for (std::uint32_t other = begin; other < end; ++other) {
      below += memory.records[other] < (record & key_mask);
      not_above += memory.records[other] <= (record | plan.index_mask);
    }
    const std::int64_t place =
        not_above == below + 1
            ? first_place + below
            : place_in_bin(plan, record, first_place + begin, memory.records + begin, end - begin);
    if (is_int64) {
      static_cast<Record*>(plan.output.data)[place] = record & plan.index_mask;
    } else {
      plan.output.put(place, record & plan.index_mask);
    }
  }
}

Plan plan_levels(const PermutationProblem& problem, const Settings& settings) {
  const int index_bits = std::max(bit_width(problem.length - 1), settings.least_index_bits);
  Plan plan{.length = problem.length,
            .output = problem.output,
            .keys = problem.keys,
            .index_mask = (Record{1} << index_bits) - 1};
  std::ranges::copy(problem.fills, plan.fills);
  if (problem.length <= settings.mean_bucket * kMaxBucket / kBins) return plan;

  const int total_bits = bit_width((problem.length - 1) / settings.mean_bucket);
  plan.depth = ceil_div(total_bits, settings.digit_bits);
  for (int depth = 0, bits = 0; depth < plan.depth; ++depth) {
    Level& level = plan.levels[depth];
    level.bits = ceil_div(total_bits - bits, plan.depth - depth);
    level.total_bits = bits += level.bits;
    const double mean = std::ldexp(static_cast<double>(problem.length), -bits);
    const double room = mean + settings.slack * (std::sqrt(mean) + 3);
    level.capacity = round_up(static_cast<std::uint32_t>(room), 16);
  }
  return plan;
}

void permute(const PermutationProblem& problem, const Context& context, const Settings& settings) {
  Queue queue(problem.device.index, context);
  Plan plan = plan_levels(problem, settings);
  const std::span levels(plan.levels, plan.depth);
  // Levels take turns in two arrays.
  std::array<std::int64_t, 2> records{};
  std::int64_t counters = 1;
  for (int depth = 0; const Level& level : levels) {
    std::int64_t& own = records[depth++ % 2];
    own = std::max(own, std::int64_t{level.capacity} << level.total_bits);
    counters += 1 << level.total_bits;
  }
  const Scratch scratch(queue.allocator(), [&](Scratch::Cutter& cutter) {
    const std::array arrays{cutter.take<Record>(records[0]), cutter.take<Record>(records[1])};
    for (int depth = 0; Level& level : levels) level.records = arrays[depth++ % 2];
    plan.has_overflowed = cutter.take<std::uint32_t>(levels.empty() ? 0 : counters);
  });

  if (!levels.empty()) {
    for (std::uint32_t* next = plan.has_overflowed + 1; Level& level : levels) {
      level.sizes = std::exchange(next, next + (1 << level.total_bits));
    }
    check(
        cudaMemsetAsync(plan.has_overflowed, 0, counters * sizeof(std::uint32_t), queue.stream()));
    for (const Fill& fill : problem.fills) {
      const std::int64_t groups = std::int64_t{fill.blocks_per_lane()} * (fill.lanes / kThreads);
      queue.launch<split_keys>({ceil_div(groups, kTileItems / 2), kThreads, sizeof(SplitMemory)},
                               plan, fill);
    }
  }
  for (int depth = 1; depth < plan.depth; ++depth) {
    const Level& source = levels[depth - 1];
    const std::uint32_t tiles_each = ceil_div(source.capacity, kTile);
    queue.launch<split_buckets>(
        {std::int64_t{tiles_each} << source.total_bits, kThreads, sizeof(SplitMemory)}, plan, depth,
        tiles_each);
  }
  const int buckets = levels.empty() ? 1 : 1 << levels.back().total_bits;
  queue.launch<order_buckets>({buckets, kThreads, sizeof(BucketMemory)}, plan);
}

}  // namespace

std::int64_t resident_lanes(int device) {
  int threads = 0;
  check(cudaDeviceGetAttribute(&threads, cudaDevAttrMaxThreadsPerMultiProcessor, device));
  return std::int64_t{Gpu::at(device).multiprocessors} * (threads - threads % Fill::kLaneGroup);
}

void permute_by_buckets(const PermutationProblem& problem, const Context& context) {
  permute(problem, context, {});
}

void permute_by_small_buckets(const PermutationProblem& problem, const Context& context) {
  permute(problem, context, {.mean_bucket = 16, .digit_bits = 4, .least_index_bits = 46});
}

void permute_by_tight_buckets(const PermutationProblem& problem, const Context& context) {
  permute(problem, context, {.mean_bucket = 64, .digit_bits = 4, .slack = 0});
}

}  // namespace gemcut::cuda
