#include "cuda/sort/distribute.cuh"

namespace gemcut::cuda {
namespace {

constexpr int kTileShift = 12;
static_assert(1 << kTileShift == kPassTile);

/// A block sums the counts of eight buckets, which fill a sector, over all chunks of one segment.
constexpr int kColumns = 8;
constexpr int kStrips = kMaxBlockThreads / kColumns;

template <class Count>
__global__ __launch_bounds__(kMaxBlockThreads) void sum_columns(const __grid_constant__ Pass pass) {
  auto* const sums = reinterpret_cast<Count(*)[kStrips + 1]>(dynamic_shared_memory());
  await_previous_kernel();
  const std::int64_t segment = blockIdx.x / (kBuckets / kColumns);
  const int column = thread_index() % kColumns;
  const int strip = thread_index() / kColumns;
  const std::int64_t begin = pass.segments.begin(segment);
  const std::int64_t length = pass.segments.begin(segment + 1) - begin;
  const auto chunks = static_cast<int>(((length - 1) >> pass.chunk_shift) + 1);
  const int per_strip = ceil_div(chunks, kStrips);
  const int own = min(per_strip, chunks - strip * per_strip);
  Count* const counts = static_cast<Count*>(pass.counts) +
                        (pass.first_chunk(segment, begin) + strip * per_strip) * kBuckets +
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

Pass Pass::plan(const Segments& segments, bool are_rows, std::int64_t elements, const Gpu& gpu) {
  // Longer chunks mean fewer counts, as long as there are blocks enough to even out the last wave.
  const std::int64_t wanted_chunks = std::int64_t{knob("WAVES", 24)} * gpu.multiprocessors;
  int shift = kTileShift;
  while (shift < kTileShift + knob("MAXG", 3) && elements >> (shift + 1) >= wanted_chunks) ++shift;
  const std::int64_t size = std::int64_t{1} << shift;
  const std::int64_t per_row = ceil_div(segments.row_length, size);
  const std::int64_t chunks =
      are_rows ? segments.count * per_row : first_piece(segments.count, elements, size);
  return {.segments = segments,
          .chunk_shift = shift,
          .chunks_per_row = static_cast<unsigned>(per_row),
          .chunks = chunks,
          // Up to here it is quicker for every block to add up its segment's counts itself.
          .counts_are_summed = chunks > knob("SUMMED", 48) * segments.count};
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
