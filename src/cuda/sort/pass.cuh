// How one distribution pass cuts its input into segments and tiles, and keeps their counts.
#pragma once

#include "cuda/intrinsics.cuh"
#include "cuda/sort/long_rows.cuh"

namespace gemcut::cuda {

inline constexpr int kBuckets = 256;
inline constexpr int kPassItems = 16;
inline constexpr int kMaxPassThreads = 512;

/// Whether this thread keeps the counts of the bucket that has its number.
__device__ __forceinline__ bool keeps_bucket() { return threadIdx.x < kBuckets; }

/// Where a thread's item stands in its tile. A warp holds one range, so that warps rank apart.
__device__ __forceinline__ int tile_position(int item) {
  return warp_index() * kPassItems * kWarpSize + lane_index() + item * kWarpSize;
}

/// Consecutive ranges of the packed elements, none crossing the end of a row.
struct Segments {
  std::int64_t count;
  std::int64_t row_length;
  std::int64_t key_pitch;
  /// `count + 1` bounds, or null if the segments are the rows.
  const std::int64_t* bounds = nullptr;

  __device__ std::int64_t begin(std::int64_t segment) const {
    return bounds != nullptr ? bounds[segment] : segment * row_length;
  }
  /// Where the keys of a segment that starts at `begin` lie.
  __device__ std::int64_t key_offset(std::int64_t segment, std::int64_t begin) const {
    return bounds != nullptr ? begin : segment * key_pitch;
  }
};

/// Numbers the pieces of consecutive segments without a prefix sum. The numbers from a segment's
/// first up to the next segment's are enough for pieces of `size`, with at most one to spare.
GEMCUT_PORTABLE std::int64_t first_piece(std::int64_t segment, std::int64_t begin,
                                         std::int64_t size) {
  return begin / size + segment;
}

struct Pass {
  Segments segments;
  Arrays source;
  Arrays target;
  int tile_shift;             ///< A tile has 2^tile_shift elements.
  unsigned tiles_per_row;     ///< If the segments are the rows.
  std::int64_t tiles;         ///< Spare numbers included.
  std::int32_t* tile_owners;  ///< Else each tile's segment, which the caller's kernel fills in.
  void* counts;               ///< Per tile and bucket.
  bool counts_are_summed;     ///< Whether each count includes those of the tiles before it.
  Gate gate;

  /// Leaves the arrays to the caller: `tiles` owners and `tiles * kBuckets` counts.
  static Pass plan(const Segments& segments, bool are_rows, std::int64_t elements, int threads);

  [[nodiscard]] int threads() const { return (1 << tile_shift) / kPassItems; }

  __device__ std::int64_t first_tile(std::int64_t segment, std::int64_t begin) const {
    return segments.bounds != nullptr ? (begin >> tile_shift) + segment : segment * tiles_per_row;
  }
  template <class Count>
  __device__ Count* own_count(std::int64_t tile) const {
    return static_cast<Count*>(counts) + tile * kBuckets + thread_index();
  }
};

/// Adds to each count those of the same bucket in the segment's earlier tiles.
template <class Count>
void sum_counts(const Pass& pass, Queue& queue);

/// The part of a segment that this block takes.
struct PassTile {
  std::int64_t segment;
  std::int64_t segment_begin;
  std::int64_t segment_length;
  std::int64_t begin;  ///< From the segment's start.
  int index;           ///< Among the segment's tiles.
  int length;          ///< Not positive for a spare number.
  int own_items;       ///< This thread's; it may come out above `kPassItems`.

  __device__ explicit PassTile(const Pass& pass) {
    const Segments& segments = pass.segments;
    segment =
        segments.bounds != nullptr ? pass.tile_owners[blockIdx.x] : blockIdx.x / pass.tiles_per_row;
    segment_begin = segments.begin(segment);
    segment_length = segments.begin(segment + 1) - segment_begin;
    index = static_cast<int>(blockIdx.x - pass.first_tile(segment, segment_begin));
    begin = std::int64_t{index} << pass.tile_shift;
    length = static_cast<int>(min(segment_length - begin, std::int64_t{1} << pass.tile_shift));
    own_items = ceil_div(static_cast<unsigned>(max(length - tile_position(0), 0)), kWarpSize);
  }

  /// This thread's first key.
  template <class Bits>
  __device__ const Bits* own_keys(const Pass& pass) const {
    return static_cast<const Bits*>(pass.source.keys) +
           pass.segments.key_offset(segment, segment_begin) + begin + tile_position(0);
  }
};

}  // namespace gemcut::cuda
