// Samplesort for long rows of 32- and 64-bit keys. Each level cuts every segment into up to 256
// buckets, keeping the order of equal keys, until buckets fit in shared memory: one level up to a
// million elements a row, two up to a hundred million. The cost doesn't grow with the key's bits.

#include <array>
#include <cmath>

#include "cuda/sort/finish.cuh"
#include "cuda/sort/splitters.cuh"
#include "cuda/sort/variants.h"

namespace gemcut::cuda {
namespace {

constexpr int kFinishItems = 16;
constexpr int kFinishMaxThreads = 512;
constexpr int kFinishMinThreads = 256;
/// The share of a block that the average bucket fills. About one in 10^6 then overflows.
constexpr double kFinishFill = 0.47;
constexpr int kMaxLevels = 4;

struct Plan {
  int finish_threads;
  int levels;
  std::array<std::int64_t, kMaxLevels> bucket_sizes;
};

/// The fewest levels, and then the smallest blocks, that leave buckets room to vary.
Plan plan_for(std::int64_t length, int max_threads) {
  for (int levels = 1;; ++levels) {
    for (int threads = kFinishMinThreads; threads <= max_threads; threads += 2 * kWarpSize) {
      const double size = threads * kFinishItems * kFinishFill;
      const double fan_out = std::max(1.0, std::pow(length / size, 1.0 / levels));
      // Below the first level a segment may be well over its share, and needs buckets to spare.
      if (fan_out > (levels == 1 ? kBuckets : 0.75 * kBuckets) && levels < kMaxLevels) continue;
      Plan plan{.finish_threads = threads, .levels = levels};
      for (int level = 0; level < levels; ++level) {
        plan.bucket_sizes[level] = std::llround(size * std::pow(fan_out, levels - 1 - level));
      }
      return plan;
    }
  }
}

template <class Bits>
std::size_t subsample_bytes(int threads) {
  return Team<kSubsampleItems>::slots(threads) * sizeof(Word) +
         threads * kSubsampleItems * sizeof(Bits);
}

template <class Bits, class Carry>
void sort_with(const LongRows& rows, bool is_coarse, const Gate& gate, Queue& queue) {
  using Level = BySplitters<Bits>;
  using Finisher = Bucket<Bits, Carry, kFinishItems>;
  const bool has_payload = rows.output.payload != nullptr;
  const int max_finish_threads =
      queue.gpu().has_shared(Finisher::shared_bytes(kFinishMaxThreads, has_payload))
          ? kFinishMaxThreads
          : kFinishMinThreads;
  const int max_subsample_threads = queue.gpu().has_shared(subsample_bytes<Bits>(kMaxBlockThreads))
                                        ? kMaxBlockThreads
                                        : kMaxBlockThreads / 2;
  Plan plan = plan_for(rows.length, max_finish_threads);
  if (is_coarse) plan.finish_threads = 2 * kWarpSize;

  const int tile_threads = pass_threads<Bits, Carry>(rows, queue.gpu());
  const std::uint32_t seed = fresh_seed();
  std::array<Pass, kMaxLevels> passes;
  std::array<Level, kMaxLevels> levels;
  Segments segments;
  Relay relay;
  const Scratch scratch(queue.allocator(), [&](Scratch::Cutter& cutter) {
    relay = Relay(rows, plan.levels + 1, sizeof(Carry), cutter);
    segments = {rows.count, rows.length, rows.key_pitch};
    std::int64_t tiles = 0;
    for (int i = 0; i < plan.levels; ++i) {
      const std::int64_t size = plan.bucket_sizes[i];
      const std::int64_t buckets = first_piece(segments.count, rows.elements(), size);
      const std::int64_t most_buckets = i == 0 ? ceil_div(rows.length, size) : kBuckets;
      Pass& pass = passes[i] = Pass::plan(segments, i == 0, rows.elements(), tile_threads);
      pass.gate = gate;
      pass.source = relay.source(i);
      pass.target = relay.target(i);
      pass.tile_owners = cutter.take<std::int32_t>(i == 0 ? 0 : pass.tiles);
      pass.counts = cutter.take<Carry>(pass.tiles * kBuckets);
      levels[i] = {
          .codec = rows.codec,
          .bucket_size = size,
          .max_subsample_size = static_cast<int>(std::min<std::int64_t>(
              most_buckets * kSubsamplePerBucket, max_subsample_threads * kSubsampleItems)),
          .seed = seed,
          .splitters = cutter.take<typename Level::Splitter>(buckets),
          .bucket_bounds = cutter.take<std::int64_t>(buckets + 1)};
      tiles = std::max(tiles, pass.tiles);
      segments = {buckets, rows.length, rows.length, levels[i].bucket_bounds};
    }
    auto* const remembered = cutter.take<TileBuckets>(tiles * tile_threads);
    for (Level& level : levels) level.remembered = remembered;
  });

  for (int i = 0; i < plan.levels; ++i) {
    const int threads =
        round_up(ceil_div(levels[i].max_subsample_size, kSubsampleItems), kWarpSize);
    queue.launch<choose_splitters<Bits>>(
        {passes[i].segments.count, threads, subsample_bytes<Bits>(threads)}, passes[i], levels[i]);
    distribute<Bits, Carry>(passes[i], levels[i], queue);
  }
  const Finish finish{rows.codec, segments.bounds, relay.source(plan.levels),
                      relay.target(plan.levels), gate};
  queue.launch<finish_buckets<Bits, Carry, kFinishItems, kFinishMaxThreads>>(
      {segments.count, plan.finish_threads,
       Finisher::shared_bytes(plan.finish_threads, has_payload)},
      finish);
}

template <bool IsCoarse>
void sort_rows(const LongRows& rows, Queue& queue) {
  using std::uint32_t, std::uint64_t;
  if (rows.key_width == 4) {
    if (rows.needs_wide_carry()) return sort_with<uint32_t, uint64_t>(rows, IsCoarse, {}, queue);
    return sort_with<uint32_t, uint32_t>(rows, IsCoarse, {}, queue);
  }
  if (rows.needs_wide_carry()) return sort_with<uint64_t, uint64_t>(rows, IsCoarse, {}, queue);
  sort_with<uint64_t, uint32_t>(rows, IsCoarse, {}, queue);
}

}  // namespace

void partition_rows(const LongRows& rows, const Gate& gate, Queue& queue) {
  sort_with<std::uint64_t, std::uint32_t>(rows, false, gate, queue);
}

bool fits_partition(const SortProblem& problem) {
  return problem.keys.width >= 4 && problem.keys.length < UINT32_MAX - kMaxPassThreads * kPassItems;
}

void sort_by_partition(const SortProblem& problem, const Context& context, TileSize tile_size) {
  sort_long_rows(problem, context, sort_rows<false>, tile_size);
}

void sort_by_coarse_partition(const SortProblem& problem, const Context& context) {
  sort_long_rows(problem, context, sort_rows<true>);
}

}  // namespace gemcut::cuda
