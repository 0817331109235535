// One pass that moves the elements of every segment into up to 256 buckets, keeping their order.
//
// A segment is cut into chunks of whole tiles. A first kernel counts each chunk's buckets; a second
// sorts each tile by bucket in shared memory and writes its runs behind those of earlier chunks.
// No block waits for another. A classifier names an element's bucket: see radix.cu and partition.cu.
#pragma once

#include <algorithm>

#include "cuda/intrinsics.cuh"
#include "cuda/sort/long_rows.cuh"

namespace gemcut::cuda {

inline constexpr int kBuckets = 256;
inline constexpr int kPassThreads = kBuckets;  // Each thread keeps one bucket's accounts.
inline constexpr int kPassItems = 16;
inline constexpr int kPassTile = kPassThreads * kPassItems;

/// A thread's buckets within a tile, a byte for each item.
struct alignas(16) TileBuckets {
  std::uint32_t packed[kPassItems / 4];

  __device__ std::uint32_t operator[](int item) const {
    return __byte_perm(packed[item / 4], 0, 0x4440 + item % 4);
  }
  /// The item's byte must be zero.
  __device__ void set(int item, std::uint32_t bucket) {
    packed[item / 4] += bucket << (8 * (item % 4));
  }
};

/// Where a thread's item stands in its tile. A warp holds one range, so that warps rank apart.
__device__ __forceinline__ int tile_position(int item) {
  return (warp_index() * kPassItems + item) * kWarpSize + lane_index();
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
  int chunk_shift;             ///< A chunk has 2^chunk_shift elements.
  unsigned chunks_per_row;     ///< If the segments are the rows.
  std::int64_t chunks;         ///< Spare numbers included.
  std::int32_t* chunk_owners;  ///< Else each chunk's segment, which the caller's kernel fills in.
  void* counts;                ///< Per chunk and bucket.
  bool counts_are_summed;      ///< Whether each count includes those of the chunks before it.

  /// Leaves the arrays to the caller: `chunks` owners and `chunks * kBuckets` counts.
  static Pass plan(const Segments& segments, bool are_rows, std::int64_t elements, const Gpu& gpu);

  [[nodiscard]] GEMCUT_PORTABLE std::int64_t first_chunk(std::int64_t segment,
                                                         std::int64_t begin) const {
    return segments.bounds != nullptr ? (begin >> chunk_shift) + segment : segment * chunks_per_row;
  }
};

/// Adds to each count those of the same bucket in the segment's earlier chunks.
template <class Count>
void sum_counts(const Pass& pass, Queue& queue);

/// The part of a segment that one block takes.
struct Chunk {
  std::int64_t segment;
  std::int64_t segment_begin;
  std::int64_t segment_length;
  std::int64_t key_offset;  ///< Of the segment.
  int index;                ///< Among the segment's chunks.
  std::int64_t begin;       ///< From the segment's start.
  int length;               ///< Not positive for a spare number.

  __device__ explicit Chunk(const Pass& pass) {
    const Segments& segments = pass.segments;
    segment = segments.bounds != nullptr ? pass.chunk_owners[blockIdx.x]
                                         : blockIdx.x / pass.chunks_per_row;
    segment_begin = segments.begin(segment);
    segment_length = segments.begin(segment + 1) - segment_begin;
    key_offset = segments.key_offset(segment, segment_begin);
    index = static_cast<int>(blockIdx.x - pass.first_chunk(segment, segment_begin));
    begin = std::int64_t{index} << pass.chunk_shift;
    length = static_cast<int>(min(segment_length - begin, std::int64_t{1} << pass.chunk_shift));
  }

  /// A number that no other tile of the pass has, for the tile at `start` in this chunk.
  __device__ std::int64_t tile_number(int start) const {
    return first_piece(segment, segment_begin, kPassTile) + (begin + start) / kPassTile;
  }
};

/// How many of this thread's items a tile of `length` has; it may come out above `kPassItems`.
__device__ __forceinline__ int items_within(int length) {
  return ceil_div(static_cast<unsigned>(max(length - tile_position(0), 0)), kWarpSize);
}

template <class Bits>
__device__ __forceinline__ void load_tile(const Bits* tile, int length, Bits (&keys)[kPassItems]) {
  const Bits* const first = pinned(tile + tile_position(0));
  const int own = items_within(length);
#pragma unroll
  for (int i = 0; i < kPassItems; ++i) keys[i] = i < own ? first[i * kWarpSize] : 0;
}

template <class Bits, class Count, class Classifier>
__global__ __launch_bounds__(kPassThreads, sizeof(Bits) == 8 ? 3 : 4) void count_buckets(
    const __grid_constant__ Pass pass, const __grid_constant__ Classifier classifier) {
  auto* const counts = reinterpret_cast<unsigned*>(dynamic_shared_memory());
  auto& table = *reinterpret_cast<typename Classifier::Table*>(counts + kBuckets);
  await_previous_kernel();
  const Chunk chunk(pass);
  if (chunk.length <= 0) return;
  const Bits* const source = static_cast<const Bits*>(pass.source.keys) + chunk.key_offset + chunk.begin;
  counts[thread_index()] = 0;
  const auto search = classifier.prepare(chunk, table);

  for (int start = 0; start < chunk.length; start += kPassTile) {
    Bits keys[kPassItems];
    load_tile(source + start, chunk.length - start, keys);
    const TileBuckets buckets = classifier.classify(chunk, start, table, search, keys);
    const int own = items_within(chunk.length - start);
    if (own >= kPassItems) {
#pragma unroll
      for (int i = 0; i < kPassItems; ++i) atomicAdd(&counts[buckets[i]], 1U);
    } else {
#pragma unroll
      for (int i = 0; i < kPassItems; ++i) {
        if (i < own) atomicAdd(&counts[buckets[i]], 1U);
      }
    }
  }
  __syncthreads();
  static_cast<Count*>(pass.counts)[std::int64_t{blockIdx.x} * kBuckets + thread_index()] =
      counts[thread_index()];
}

/// `Carry` holds a payload or a position between passes, and any count within a segment.
template <class Bits, class Carry>
class Scatter {
 public:
  static constexpr int kWarps = kPassThreads / kWarpSize;

  struct Shared {
    Carry warp_sums[kWarps];
    Carry shifts[kBuckets];  ///< From a rank in the tile to a place in the segment.
    std::uint16_t counts[kWarps][kBuckets];
    std::uint32_t origins[kPassTile];  ///< By rank: the bucket above the position in the tile.
    Bits keys[kPassTile];
    Carry payload[kPassTile];  ///< Last, because passes that read no payload leave it out.
  };

  static std::size_t shared_bytes(const Pass& pass) {
    return pass.source.payload != nullptr ? sizeof(Shared) : offsetof(Shared, payload);
  }

  __device__ Scatter(const Pass& pass, const Chunk& chunk)
      : pass_(pass), chunk_(chunk), shared_(*reinterpret_cast<Shared*>(dynamic_shared_memory())) {}

  template <class Classifier>
  __device__ void run(const Classifier& classifier) const {
    Carry next = 0;  // Where this thread's bucket goes on, from the segment's start.
    for (int start = 0; start < chunk_.length; start += kPassTile) {
      const int length = min(chunk_.length - start, kPassTile);
      const TileBuckets buckets = stage(classifier, start, length);
      if (start == 0) next = first_place(classifier);
      next += rank(buckets, length, next);
      await_copies();
      __syncthreads();
      store(start, length);
      __syncthreads();
    }
  }

 private:
  /// The sum of `value` over the threads below this one.
  __device__ Carry sum_below(Carry value) const {
    const Carry in_warp = warp_running_sum(value);
    if (lane_index() == kWarpSize - 1) shared_.warp_sums[warp_index()] = in_warp;
    __syncthreads();
    Carry sum = in_warp - value;
#pragma unroll
    for (int warp = 0; warp < kWarps - 1; ++warp) {
      if (warp < warp_index()) sum += shared_.warp_sums[warp];
    }
    return sum;
  }

  template <class Classifier>
  __device__ Carry first_place(const Classifier& classifier) const {
    const Carry* const counts = static_cast<const Carry*>(pass_.counts) +
                                std::int64_t{blockIdx.x - chunk_.index} * kBuckets + thread_index();
    const auto last = static_cast<int>((chunk_.segment_length - 1) >> pass_.chunk_shift);
    Carry before = 0;
    Carry total = 0;
    if (pass_.counts_are_summed) {
      if (chunk_.index > 0) before = counts[std::int64_t{chunk_.index - 1} * kBuckets];
      total = counts[std::int64_t{last} * kBuckets];
    } else {
#pragma unroll 16
      for (int index = 0; index <= last; ++index) {
        const Carry count = counts[std::int64_t{index} * kBuckets];
        total += count;
        if (index < chunk_.index) before += count;
      }
    }
    const Carry bucket_start = sum_below(total);
    if (chunk_.index == 0) classifier.note_bucket(chunk_, thread_index(), bucket_start);
    return bucket_start + before;
  }

  /// Starts the tile on its way to shared memory, and returns this thread's buckets.
  template <class Classifier>
  __device__ TileBuckets stage(const Classifier& classifier, int start, int length) const {
    const std::int64_t first = chunk_.begin + start;
    if (pass_.source.payload != nullptr) stage_payload(chunk_.segment_begin + first, length);
    const Bits* const source = static_cast<const Bits*>(pass_.source.keys) + chunk_.key_offset + first;
    if constexpr (Classifier::kRemembersBuckets) {
      const TileBuckets buckets = classifier.recall(chunk_, start);
      copy_tile(source, length, shared_.keys);
      return buckets;
    } else {
      Bits keys[kPassItems];
      load_tile(source, length, keys);
#pragma unroll
      for (int i = 0; i < kPassItems; ++i) (shared_.keys + tile_position(0))[i * kWarpSize] = keys[i];
      return classifier.classify(chunk_, start, {}, {}, keys);
    }
  }

  template <class T>
  __device__ static void copy_tile(const T* source, int length, T* staged) {
    copy_items_async<kPassItems, kWarpSize>(staged + tile_position(0), source + tile_position(0),
                                            items_within(length));
  }

  __device__ void stage_payload(std::int64_t first, int length) const {
    with_width(pass_.source.payload_width, [&]<class T>(T) {
      const T* const source = static_cast<const T*>(pass_.source.payload) + first;
      if constexpr (sizeof(T) == sizeof(Carry)) {
        copy_tile(source, length, shared_.payload);
      } else if constexpr (sizeof(T) < sizeof(Carry)) {
#pragma unroll 4
        for (int i = thread_index(); i < length; i += kPassThreads) shared_.payload[i] = source[i];
      }
    });
  }

  /// Fills `origins` and `shifts`, and returns the size of this thread's bucket in the tile.
  __device__ int rank(TileBuckets buckets, int length, Carry next) const {
    if (length < kPassTile) {
      // Places past the end join the last bucket, where they rank behind every element.
#pragma unroll
      for (int i = 0; i < kPassItems; ++i) {
        if (i >= items_within(length)) buckets.packed[i / 4] |= 0xFFU << (8 * (i % 4));
      }
    }
    std::uint16_t* const counts = shared_.counts[warp_index()];
#pragma unroll
    for (int i = 0; i < kBuckets; i += kWarpSize) counts[i + lane_index()] = 0;
    sync_warp();

    int ranks[kPassItems];  // Among the warp's elements of the same bucket.
#pragma unroll
    for (int i = 0; i < kPassItems; ++i) {
      const LaneMask peers = lanes_with_same_byte(buckets[i]);
      ranks[i] = counts[buckets[i]] + count_lanes_below(peers);
      sync_warp();
      if (peers >> lane_index() == 1) counts[buckets[i]] = static_cast<std::uint16_t>(ranks[i] + 1);
      sync_warp();
    }
    __syncthreads();

    int before_warp[kWarps];
    int size = 0;
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp) {
      before_warp[warp] = size;
      size += shared_.counts[warp][thread_index()];
    }
    const Carry first_rank = sum_below(size);
    shared_.shifts[thread_index()] = next - first_rank;
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp) {
      shared_.counts[warp][thread_index()] = static_cast<std::uint16_t>(first_rank + before_warp[warp]);
    }
    __syncthreads();

#pragma unroll
    for (int i = 0; i < kPassItems; ++i) {
      shared_.origins[counts[buckets[i]] + ranks[i]] = (buckets[i] << 16) + tile_position(0) + i * kWarpSize;
    }
    return size;
  }

  __device__ void store(int start, int length) const {
    const Arrays& target = pass_.target;
    const int own = ceil_div(static_cast<unsigned>(max(length - thread_index(), 0)), kPassThreads);
    int sources[kPassItems];
    Carry places[kPassItems];
#pragma unroll
    for (int i = 0; i < kPassItems; ++i) {
      const int rank = thread_index() + i * kPassThreads;
      const std::uint32_t origin = shared_.origins[rank];
      sources[i] = origin & 0xFFFF;
      places[i] = shared_.shifts[origin >> 16] + rank;
    }
    const auto write = [&]<class T>(T* array, const auto& value_of) {
      T* const segment = pinned(array + chunk_.segment_begin);
      if (length == kPassTile) {
#pragma unroll
        for (int i = 0; i < kPassItems; ++i) segment[places[i]] = static_cast<T>(value_of(sources[i]));
      } else {
#pragma unroll
        for (int i = 0; i < kPassItems; ++i) {
          if (i < own) segment[places[i]] = static_cast<T>(value_of(sources[i]));
        }
      }
    };
    if (target.keys != nullptr) {
      write(static_cast<Bits*>(target.keys), [&](int from) { return shared_.keys[from]; });
    }
    if (target.payload == nullptr) return;
    const bool makes_positions = pass_.source.payload == nullptr;
    const auto first = static_cast<Carry>(chunk_.begin + start);
    with_width(target.payload_width, [&]<class T>(T) {
      write(static_cast<T*>(target.payload),
            [&](int from) { return makes_positions ? first + from : shared_.payload[from]; });
    });
  }

  const Pass& pass_;
  const Chunk& chunk_;
  Shared& shared_;
};

template <class Bits, class Carry, class Classifier>
__global__ __launch_bounds__(kPassThreads, sizeof(Bits) + sizeof(Carry) <= 8 ? 4 : 3) void scatter_buckets(
    const __grid_constant__ Pass pass, const __grid_constant__ Classifier classifier) {
  await_previous_kernel();
  const Chunk chunk(pass);
  Scatter<Bits, Carry>(pass, chunk).run(classifier);
}

template <class Bits, class Carry, class Classifier>
void distribute(const Pass& pass, const Classifier& classifier, Queue& queue) {
  constexpr std::size_t kCountBytes =
      kBuckets * sizeof(unsigned) + sizeof(typename Classifier::Table);
  queue.launch<count_buckets<Bits, Carry, Classifier>>({pass.chunks, kPassThreads, kCountBytes},
                                                       pass, classifier);
  if (pass.counts_are_summed) sum_counts<Carry>(pass, queue);
  queue.launch<scatter_buckets<Bits, Carry, Classifier>>(
      {pass.chunks, kPassThreads, Scatter<Bits, Carry>::shared_bytes(pass)}, pass, classifier);
}

}  // namespace gemcut::cuda
