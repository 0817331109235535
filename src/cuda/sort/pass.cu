#include "cuda/sort/pass.cuh"

namespace gemcut::cuda {
namespace {

/// A block sums the counts of eight buckets, which fill a sector, over all tiles of one segment.
constexpr int kColumns = 8;
constexpr int kStrips = kMaxBlockThreads / kColumns;

template <class Count>
__global__ __launch_bounds__(kMaxBlockThreads) void sum_columns(const __grid_constant__ Pass pass) {
  auto* const sums = reinterpret_cast<Count(*)[kStrips + 1]>(dynamic_shared_memory());
  await_previous_kernel();
  if (pass.gate.is_shut()) return;
  const std::int64_t segment = blockIdx.x / (kBuckets / kColumns);
  const int column = thread_index() % kColumns;
  const int strip = thread_index() / kColumns;
  const std::int64_t begin = pass.segments.begin(segment);
  const std::int64_t length = pass.segments.begin(segment + 1) - begin;
  const auto tiles = static_cast<int>(((length - 1) >> pass.tile_shift) + 1);
  const int per_strip = ceil_div(tiles, kStrips);
  const int own = min(per_strip, tiles - strip * per_strip);
  Count* const counts = static_cast<Count*>(pass.counts) +
                        (pass.first_tile(segment, begin) + strip * per_strip) * kBuckets +
                        blockIdx.x % (kBuckets / kColumns) * kColumns + column;

  Count sum = 0;
#pragma unroll 8
  for (int i = 0; i < own; ++i) sum += counts[i * kBuckets];
  sums[column][strip] = sum;
  __syncthreads();
  if (warp_index() < kColumns) {
    constexpr int kPerLane = kStrips / kWarpSize;
    Count* const strips = &sums[warp_index()][lane_index() * kPerLane];
    Count of_lane = 0;
    for (int i = 0; i < kPerLane; ++i) of_lane += strips[i];
    Count running = warp_running_sum(of_lane);
    for (int i = kPerLane - 1; i >= 0; --i) strips[i] = running -= strips[i];
  }
  __syncthreads();
  sum = sums[column][strip];
#pragma unroll 8
  for (int i = 0; i < own; ++i) counts[i * kBuckets] = sum += counts[i * kBuckets];
}

}  // namespace

Pass Pass::plan(const Segments& segments, bool are_rows, std::int64_t elements, int threads) {
  const int size = threads * kPassItems;
  const std::int64_t per_row = ceil_div(segments.row_length, size);
  const std::int64_t tiles =
      are_rows ? segments.count * per_row : first_piece(segments.count, elements, size);
  return {.segments = segments,
          .tile_shift = bit_width(size - 1),
          .tiles_per_row = static_cast<unsigned>(per_row),
          .tiles = tiles,
          // Up to here it is quicker for every block to add up its segment's counts itself.
          .counts_are_summed = tiles > 48 * segments.count};
}

template <class Count>
void sum_counts(const Pass& pass, Queue& queue) {
  queue.launch<sum_columns<Count>>({.blocks = pass.segments.count * (kBuckets / kColumns),
                                    .threads = kMaxBlockThreads,
                                    .shared_bytes = sizeof(Count) * kColumns * (kStrips + 1)},
                                   pass);
}

template void sum_counts<std::uint32_t>(const Pass&, Queue&);
template void sum_counts<std::uint64_t>(const Pass&, Queue&);

}  // namespace gemcut::cuda
