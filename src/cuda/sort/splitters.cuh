// Chooses bucket boundaries from a subsample of each segment, and classifies elements by them.
//
// A splitter is a key and a position, so a flood of equal keys is cut into even buckets like any
// other input.
#pragma once

#include "core/strata.h"
#include "cuda/sort/distribute.cuh"
#include "cuda/sort/row_order.cuh"

namespace gemcut::cuda {

/// Bucket sizes then vary by 18% (one over its root), and one in 10^5 is twice its share.
inline constexpr int kSubsamplePerBucket = 32;
inline constexpr int kSubsampleItems = 8;
/// The position of a splitter whose key is rare enough for all its ties to go to one bucket.
inline constexpr std::uint32_t kAfterAllTies = UINT32_MAX;
/// A key that fills this many places of the subsample past a splitter is too common for that.
inline constexpr int kCommonKeyRun = 4;

template <class Bits>
struct BySplitters {
  using Key = KeyOf<Bits>;

  struct Splitter {
    Key key;
    std::uint32_t position;
  };

  /// The buckets of a segment, among those of all segments.
  struct Children {
    std::int64_t first;
    int count;
  };

  /// A search tree laid out breadth first, so that its top levels are free of bank conflicts.
  struct Table {
    Key keys[kBuckets];
    std::make_unsigned_t<Key> positions[kBuckets];  ///< As wide as keys, to share their addresses.
  };

  struct Search {
    int depth;
    bool splits_ties;  ///< Whether any splitter's position matters.
  };

  KeyCodec codec;
  std::int64_t bucket_size;  ///< To aim for.
  int max_subsample_size;
  std::uint32_t seed;
  Splitter* splitters;          ///< Per bucket, the last that belongs in it.
  std::int64_t* bucket_bounds;  ///< The segments of the next level.
  TileBuckets* remembered;      ///< Per tile and thread.

  __device__ Children children(std::int64_t segment, std::int64_t begin,
                               std::int64_t length) const {
    const std::int64_t needed = max(ceil_div(length, bucket_size), std::int64_t{1});
    return {first_piece(segment, begin, bucket_size),
            static_cast<int>(min(needed, std::int64_t{kBuckets}))};
  }
  __device__ Children children(const PassTile& tile) const {
    return children(tile.segment, tile.segment_begin, tile.segment_length);
  }

  /// Ends with a barrier.
  __device__ Search prepare(const PassTile& tile, Table& table) const {
    const Children own = children(tile);
    const int index = thread_index();
    const Splitter beyond{MagnitudeRange<Key>::kLargest, kAfterAllTies};
    const Splitter splitter = index < own.count - 1 ? splitters[own.first + index] : beyond;
    const int depth = bit_width(own.count - 1);
    if (index + 1 < 1 << depth) {
      const int node = ((1 << depth) + index + 1) >> __ffs(index + 1);
      table.keys[node] = splitter.key;
      table.positions[node] = splitter.position;
    }
    return {depth, __syncthreads_or(splitter.position != kAfterAllTies) != 0};
  }

  __device__ TileBuckets classify_first(const PassTile& tile, Table& table,
                                        const Bits (&elements)[kPassItems]) const {
    const Search search = prepare(tile, table);
    Key keys[kPassItems];
    unsigned nodes[kPassItems];  // Addresses, so that a step is a load, a test and a multiply-add.
    const unsigned tree = shared_address(table.keys);
#pragma unroll
    for (int i = 0; i < kPassItems; ++i) {
      keys[i] = codec.encode(elements[i]);
      nodes[i] = tree + sizeof(Key);
    }
    const auto descend = [&](const auto& goes_right) {
      const unsigned left = -tree;
      const unsigned right = shared_address(table.keys + 1) - 2 * tree;
#pragma unroll 1
      for (int level = 0; level < search.depth; ++level) {
#pragma unroll
        for (int i = 0; i < kPassItems; ++i)
          nodes[i] = 2 * nodes[i] + (goes_right(i) ? right : left);
      }
    };
    if (search.splits_ties) {
      const auto first = static_cast<std::uint32_t>(tile.begin) + tile_position(0);
      descend([&](int i) {
        const Key key = *shared_pointer<Key>(nodes[i]);
        const auto position = *shared_pointer<std::uint32_t>(nodes[i] + sizeof(table.keys));
        return (key < keys[i]) | ((key == keys[i]) & (position < first + i * kWarpSize));
      });
    } else {
      descend([&](int i) { return *shared_pointer<Key>(nodes[i]) < keys[i]; });
    }
    TileBuckets buckets{};
#pragma unroll
    for (int i = 0; i < kPassItems; ++i) {
      buckets.add(i, (nodes[i] - tree) / unsigned{sizeof(Key)} - (1U << search.depth));
    }
    own_buckets(remembered) = buckets;
    return buckets;
  }

  __device__ TileBuckets stage_keys(const Pass& pass, const PassTile& tile, Bits* staged) const {
    const TileBuckets buckets = own_buckets(remembered);
    copy_items_async<kPassItems, kWarpSize>(staged, tile.own_keys<Bits>(pass), tile.own_items);
    return buckets;
  }

  __device__ void note_bucket(const PassTile& tile, int bucket, std::int64_t start) const {
    const Children own = children(tile);
    if (bucket < own.count) bucket_bounds[own.first + bucket] = tile.segment_begin + start;
  }
};

/// A block per segment. It also tells the segment's tiles whose they are, and marks its buckets
/// as empty.
template <class Bits>
__global__ __launch_bounds__(kMaxBlockThreads) void choose_splitters(
    const __grid_constant__ Pass pass, const __grid_constant__ BySplitters<Bits> level) {
  await_previous_kernel();
  if (pass.gate.is_shut()) return;
  const std::int64_t segment = blockIdx.x;
  const std::int64_t begin = pass.segments.begin(segment);
  const std::int64_t end = pass.segments.begin(segment + 1);
  const auto children = level.children(segment, begin, end - begin);
  const std::int64_t last_bound =
      first_piece(segment + 1, end, level.bucket_size) - (blockIdx.x + 1 == gridDim.x ? 0 : 1);
  for (std::int64_t i = children.first + threadIdx.x; i <= last_bound; i += blockDim.x) {
    level.bucket_bounds[i] = end;
  }
  if (pass.segments.bounds != nullptr) {
    for (std::int64_t i = pass.first_tile(segment, begin) + threadIdx.x;
         i < pass.first_tile(segment + 1, end); i += blockDim.x) {
      pass.tile_owners[i] = static_cast<std::int32_t>(segment);
    }
  }

  const int subsample_size = min(children.count * kSubsamplePerBucket, level.max_subsample_size);
  const Team<kSubsampleItems> team{.threads = Team<kSubsampleItems>::size_for(subsample_size),
                                   .rank = thread_index(),
                                   .words = reinterpret_cast<Word*>(dynamic_shared_memory())};
  if (children.count == 1 || team.rank >= team.size()) return;
  Bits* const subsample = reinterpret_cast<Bits*>(team.words_of(team.size()));
  const Bits* const keys =
      static_cast<const Bits*>(pass.source.keys) + pass.segments.key_offset(segment, begin);
  const Strata strata(static_cast<std::uint32_t>(end - begin), subsample_size,
                      level.seed + blockIdx.x * level.max_subsample_size);
#pragma unroll
  for (int item = 0; item < kSubsampleItems; ++item) {
    const int i = team.first_place() + item * kWarpSize;
    if (i < subsample_size) copy_async(subsample + i, keys + strata.position(i));
  }
  await_copies();  // No barrier: each thread goes on to read what it copied.

  const RowOrder order(team, subsample, subsample_size);
  order.find(level.codec);
  for (int i = team.rank; i < children.count - 1; i += team.size()) {
    const int rank = (i + 1) * subsample_size / children.count - 1;
    const int chosen = order.source_of(rank);
    const auto key = level.codec.encode(subsample[chosen]);
    const bool is_common =
        key == level.codec.encode(subsample[order.source_of(rank + kCommonKeyRun)]);
    level.splitters[children.first + i] = {key,
                                           is_common ? strata.position(chosen) : kAfterAllTies};
  }
}

}  // namespace gemcut::cuda
