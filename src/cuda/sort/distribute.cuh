// One pass that moves the elements of every segment into up to 256 buckets, keeping their order.
//
// A first kernel counts each tile's buckets; a second sorts each tile by bucket in shared memory
// and writes its runs behind those of earlier tiles. No block waits for another. Neighbouring tiles
// run at the same time, so the sectors that their runs share are completed while still in the L2
// cache.
//
// A classifier (digits.cuh, splitters.cuh) names the buckets of a thread's keys: `classify_first`
// for the first kernel, after a barrier, and `stage_keys` for the second, as it starts the keys on
// their way to shared memory. `note_bucket` tells it where each bucket starts.
#pragma once

#include "cuda/sort/pass.cuh"

namespace gemcut::cuda {

/// A thread's buckets within a tile, a byte for each item.
struct alignas(16) TileBuckets {
  std::uint32_t packed[kPassItems / 4];

  __device__ std::uint32_t operator[](int item) const {
    return __byte_perm(packed[item / 4], 0, 0x4440 + item % 4);
  }
  __device__ void add(int item, std::uint32_t bucket) {
    packed[item / 4] |= bucket << (8 * (item % 4));
  }
};

/// This thread's, among those of every tile and thread.
__device__ __forceinline__ TileBuckets& own_buckets(TileBuckets* all) {
  return all[thread_in_grid()];
}

template <class Bits>
__device__ __forceinline__ void load_keys(const Pass& pass, const PassTile& tile,
                                          Bits (&keys)[kPassItems]) {
  const Bits* const first = pinned(tile.own_keys<Bits>(pass));
#pragma unroll
  for (int i = 0; i < kPassItems; ++i) keys[i] = i < tile.own_items ? first[i * kWarpSize] : 0;
}

template <class Bits, class Count, class Classifier>
__global__ __launch_bounds__(kMaxPassThreads,
                             2) void count_buckets(const __grid_constant__ Pass pass,
                                                   const __grid_constant__ Classifier classifier) {
  auto* const counts = reinterpret_cast<unsigned*>(dynamic_shared_memory());
  auto& table = *reinterpret_cast<typename Classifier::Table*>(counts + kBuckets);
  await_previous_kernel();
  if (pass.gate.is_shut()) return;
  const PassTile tile(pass);
  if (tile.length <= 0) return;
  Bits keys[kPassItems];
  load_keys(pass, tile, keys);
  if (keeps_bucket()) counts[thread_index()] = 0;

  const TileBuckets buckets = classifier.classify_first(tile, table, keys);
  if (tile.own_items >= kPassItems) {
#pragma unroll
    for (int i = 0; i < kPassItems; ++i) atomicAdd(&counts[buckets[i]], 1U);
  } else {
#pragma unroll
    for (int i = 0; i < kPassItems; ++i) {
      if (i < tile.own_items) atomicAdd(&counts[buckets[i]], 1U);
    }
  }
  __syncthreads();
  if (keeps_bucket()) *pass.own_count<Count>(blockIdx.x) = counts[thread_index()];
}

/// `Carry` holds a payload or a position between passes, and any count within a segment.
template <class Bits, class Carry>
class Scatter {
 public:
  static std::size_t shared_bytes(int threads, bool reads_payload) {
    return sizeof(Accounts) + threads / kWarpSize * kBuckets * sizeof(std::uint16_t) +
           threads * kPassItems *
               (sizeof(std::uint32_t) + sizeof(Bits) + (reads_payload ? sizeof(Carry) : 0));
  }

  __device__ Scatter(const Pass& pass, const PassTile& tile)
      : pass_(pass),
        tile_(tile),
        accounts_(*reinterpret_cast<Accounts*>(dynamic_shared_memory())),
        warp_counts_(reinterpret_cast<std::uint16_t*>(&accounts_ + 1)),
        origins_(reinterpret_cast<std::uint32_t*>(warp_counts_ + warps() * kBuckets)),
        keys_(reinterpret_cast<Bits*>(origins_ + blockDim.x * kPassItems)),
        payload_(reinterpret_cast<Carry*>(keys_ + blockDim.x * kPassItems)) {}

  template <class Classifier>
  __device__ void run(const Classifier& classifier) const {
    if (pass_.source.payload != nullptr) stage_payload();
    TileBuckets buckets = classifier.stage_keys(pass_, tile_, keys_ + tile_position(0));
    const SegmentCount count = keeps_bucket() ? segment_count() : SegmentCount{};
    if (tile_.own_items < kPassItems) {
      // Places past the end join the last bucket, where they rank behind every element.
#pragma unroll
      for (int i = 0; i < kPassItems; ++i) buckets.add(i, i < tile_.own_items ? 0 : kBuckets - 1);
    }

    int ranks[kPassItems];
    rank_within_warp(buckets, ranks);
    __syncthreads();
    const Carry bucket_start = place_buckets(count);
    if (tile_.index == 0 && keeps_bucket())
      classifier.note_bucket(tile_, thread_index(), bucket_start);
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kPassItems; ++i) {
      origins_[own_counts()[buckets[i]] + ranks[i]] = (buckets[i] << 16) + tile_position(i);
    }
    await_copies();
    __syncthreads();
    store(classifier);
  }

 private:
  static constexpr int kBucketWarps = kBuckets / kWarpSize;

  struct Accounts {
    Carry shifts[kBuckets];  ///< From a rank in the tile to a place in the segment.
    Carry in_segment[kBucketWarps];
    int in_tile[kBucketWarps];
  };

  /// The elements of one bucket.
  struct SegmentCount {
    Carry before_tile = 0;
    Carry total = 0;
  };

  __device__ static int warps() { return static_cast<int>(blockDim.x / kWarpSize); }
  __device__ std::uint16_t* own_counts() const { return warp_counts_ + warp_index() * kBuckets; }

  __device__ void stage_payload() const {
    const std::int64_t first = tile_.segment_begin + tile_.begin;
    with_width(pass_.source.payload_width, [&]<class T>(T) {
      const T* const source = static_cast<const T*>(pass_.source.payload) + first;
      if constexpr (sizeof(T) == sizeof(Carry)) {
        copy_items_async<kPassItems, kWarpSize>(payload_ + tile_position(0),
                                                source + tile_position(0), tile_.own_items);
      } else if constexpr (sizeof(T) < sizeof(Carry)) {
#pragma unroll 8
        for (int i = thread_index(); i < tile_.length; i += blockDim.x)
          payload_[i] = __ldg(source + i);
      }
    });
  }

  __device__ SegmentCount segment_count() const {
    const Carry* const counts = pass_.own_count<Carry>(blockIdx.x - tile_.index);
    const auto last = static_cast<int>((tile_.segment_length - 1) >> pass_.tile_shift);
    if (pass_.counts_are_summed) {
      return {tile_.index > 0 ? counts[std::int64_t{tile_.index - 1} * kBuckets] : 0,
              counts[std::int64_t{last} * kBuckets]};
    }
    SegmentCount sum;
#pragma unroll 16
    for (int index = 0; index <= last; ++index) {
      const Carry count = counts[std::int64_t{index} * kBuckets];
      sum.total += count;
      if (index < tile_.index) sum.before_tile += count;
    }
    return sum;
  }

  /// Each element's rank among the warp's elements of the same bucket.
  __device__ void rank_within_warp(const TileBuckets& buckets, int (&ranks)[kPassItems]) const {
    std::uint16_t* const counts = own_counts();
#pragma unroll
    for (int i = 0; i < kBuckets; i += kWarpSize) counts[i + lane_index()] = 0;
    sync_warp();
#pragma unroll
    for (int i = 0; i < kPassItems; ++i) {
      const LaneMask peers = lanes_with_same_byte(buckets[i]);
      ranks[i] = counts[buckets[i]] + count_lanes_below(peers);
      sync_warp();
      if (peers >> lane_index() == 1) counts[buckets[i]] = static_cast<std::uint16_t>(ranks[i] + 1);
      sync_warp();
    }
  }

  /// Turns the warps' counts into first ranks in the tile, and sets the shifts. Returns where this
  /// thread's bucket starts in the segment.
  __device__ Carry place_buckets(SegmentCount count) const {
    std::uint16_t* const column = warp_counts_ + thread_index();
    int first_rank = 0;
    Carry start = 0;
    if (keeps_bucket()) {
      int size = 0;
#pragma unroll 8
      for (int warp = 0; warp < warps(); ++warp) size += column[warp * kBuckets];
      first_rank = warp_running_sum(size);
      start = warp_running_sum(count.total);
      if (lane_index() == kWarpSize - 1) {
        accounts_.in_tile[warp_index()] = first_rank;
        accounts_.in_segment[warp_index()] = start;
      }
      first_rank -= size;
      start -= count.total;
    }
    __syncthreads();
    if (!keeps_bucket()) return 0;
#pragma unroll
    for (int warp = 0; warp < kBucketWarps - 1; ++warp) {
      first_rank += warp < warp_index() ? accounts_.in_tile[warp] : 0;
      start += warp < warp_index() ? accounts_.in_segment[warp] : 0;
    }
    accounts_.shifts[thread_index()] = start + count.before_tile - first_rank;
#pragma unroll 8
    for (int warp = 0; warp < warps(); ++warp) {
      const int size = column[warp * kBuckets];
      column[warp * kBuckets] = static_cast<std::uint16_t>(first_rank);
      first_rank += size;
    }
    return start;
  }

  template <class Classifier>
  __device__ void store(const Classifier& classifier) const {
    const Arrays& target = pass_.target;
    int sources[kPassItems];
    Carry places[kPassItems];
#pragma unroll
    for (int i = 0; i < kPassItems; ++i) {
      const std::uint32_t origin = (origins_ + tile_position(0))[i * kWarpSize];
      sources[i] = origin & 0xFFFF;
      places[i] = accounts_.shifts[origin >> 16] + tile_position(i);
    }
    const auto write = [&]<class T>(T* array, const auto& value_of) {
      T* const segment = pinned(array + tile_.segment_begin);
#pragma unroll
      for (int i = 0; i < kPassItems; ++i) {
        const auto value = static_cast<T>(value_of(sources[i]));
        store_if(i < tile_.own_items, segment + places[i], value);
      }
    };
    const auto write_keys = [&] {
      if constexpr (requires { classifier.widener(); }) {
        if (classifier.widens) {
          const auto widened = classifier.widener();
          return write(static_cast<std::uint64_t*>(target.keys),
                       [&](int from) { return widened(keys_[from]); });
        }
      }
      write(static_cast<Bits*>(target.keys), [&](int from) { return keys_[from]; });
    };
    if (target.keys != nullptr) write_keys();
    if (target.payload == nullptr) return;
    const bool makes_positions = pass_.source.payload == nullptr;
    const auto first = static_cast<Carry>(tile_.begin);
    with_width(target.payload_width, [&]<class T>(T) {
      write(static_cast<T*>(target.payload),
            [&](int from) { return makes_positions ? first + from : payload_[from]; });
    });
  }

  const Pass& pass_;
  const PassTile& tile_;
  Accounts& accounts_;
  std::uint16_t* warp_counts_;
  std::uint32_t* origins_;  ///< By rank: the bucket above the position in the tile.
  Bits* keys_;
  Carry* payload_;
};

template <class Bits, class Carry, class Classifier>
__global__ __launch_bounds__(kMaxPassThreads, 2) void scatter_buckets(
    const __grid_constant__ Pass pass, const __grid_constant__ Classifier classifier) {
  await_previous_kernel();
  if (pass.gate.is_shut()) return;
  const PassTile tile(pass);
  if (tile.length > 0) Scatter<Bits, Carry>(pass, tile).run(classifier);
}

/// Larger tiles write longer runs, with fewer part-filled sectors; smaller ones spread a small
/// problem over more of the GPU.
template <class Bits, class Carry>
int pass_threads(const LongRows& rows, const Gpu& gpu) {
  const bool is_much = rows.length >= 8 * kBuckets * kPassItems && rows.elements() >= 6'000'000;
  const bool is_large =
      rows.tile_size == TileSize::usual ? is_much : rows.tile_size == TileSize::large;
  return is_large && gpu.has_shared(Scatter<Bits, Carry>::shared_bytes(kMaxPassThreads, true))
             ? kMaxPassThreads
             : kBuckets;
}

template <class Bits, class Carry, class Classifier>
void distribute(const Pass& pass, const Classifier& classifier, Queue& queue) {
  Grid grid{.blocks = pass.tiles,
            .threads = pass.threads(),
            .shared_bytes = kBuckets * sizeof(unsigned) + sizeof(typename Classifier::Table)};
  queue.launch<count_buckets<Bits, Carry, Classifier>>(grid, pass, classifier);
  if (pass.counts_are_summed) sum_counts<Carry>(pass, queue);
  grid.shared_bytes =
      Scatter<Bits, Carry>::shared_bytes(grid.threads, pass.source.payload != nullptr);
  queue.launch<scatter_buckets<Bits, Carry, Classifier>>(grid, pass, classifier);
}

}  // namespace gemcut::cuda
