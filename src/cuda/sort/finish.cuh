// The last step of a partition sort: a block sorts one bucket in shared memory.
#pragma once

#include "cuda/sort/long_rows.cuh"
#include "cuda/sort/row_order.cuh"

namespace gemcut::cuda {

struct Finish {
  KeyCodec codec;
  const std::int64_t* bounds;
  Arrays source;
  Arrays target;
  Gate gate;
};

template <class Bits, class Carry, int Items>
class Bucket {
 public:
  static std::size_t shared_bytes(int threads, bool has_payload) {
    return Team<Items>::slots(threads) * sizeof(Word) +
           threads * Items * (sizeof(Bits) + (has_payload ? sizeof(Carry) : 0));
  }

  __device__ Bucket(const Finish& finish, std::int64_t begin, int threads)
      : finish_(finish),
        begin_(begin),
        team_{threads, thread_index(), reinterpret_cast<Word*>(dynamic_shared_memory())},
        keys_(reinterpret_cast<Bits*>(team_.words_of(threads))),
        payload_(reinterpret_cast<Carry*>(keys_ + threads * Items)) {}

  __device__ void sort(int length) const {
    const bool may_be_flat = source_keys()[0] == source_keys()[length - 1];
    load(0, length);
    const Order order(team_, keys_, length);
    int sources[Items];
    if (may_be_flat && is_flat(length)) {
#pragma unroll
      for (int i = 0; i < Items; ++i) sources[i] = team_.first_place() + i * kWarpSize;
    } else {
      order.find(finish_.codec);
      order.own_sources(sources);
    }
    store(0, length, sources, finish_.target);
  }

  /// For the rare bucket that is too large for the block: sorts it in runs, where it lies, and
  /// merges those.
  __device__ __noinline__ static void sort_in_runs(Bucket self, std::int64_t length) {
    const int capacity = self.team_.size() * Items;
    for (std::int64_t start = 0; start < length; start += capacity) {
      const auto run = static_cast<int>(min(length - start, std::int64_t{capacity}));
      self.load(start, run);
      __syncthreads();
      const Order order(self.team_, self.keys_, run);
      order.find_slowly(self.finish_.codec);
      int sources[Items];
      order.own_sources(sources);
      self.store(start, run, sources, self.finish_.source);
      __syncthreads();
    }
    self.merge(length, capacity);
  }

 private:
  using Order = RowOrder<Bits, Team<Items>>;

  /// Each thread loads its own places, which it may read without a barrier.
  __device__ void load(std::int64_t start, int length) const {
    const int first = team_.first_place();
    const int own = team_.places_within(length);
    copy_items_async<Items, kWarpSize>(keys_ + first, source_keys() + start + first, own);
    if (finish_.source.payload != nullptr) {
      copy_items_async<Items, kWarpSize>(payload_ + first, source_payload() + start + first, own);
    }
    await_copies();
  }

  __device__ bool is_flat(int length) const {
    const Bits first = source_keys()[0];
    bool all_equal = true;
    for (int i = 0; i < min(team_.places_within(length), Items); ++i) {
      all_equal &= keys_[team_.first_place() + i * kWarpSize] == first;
    }
    return __syncthreads_and(all_equal);
  }

  __device__ void store(std::int64_t start, int length, const int (&sources)[Items],
                        const Arrays& target) const {
    const std::int64_t first = begin_ + start + team_.first_place();
    const int own = team_.places_within(length);
    if (target.keys != nullptr) {
      store_items<kWarpSize>(static_cast<Bits*>(target.keys) + first, own, sources,
                             [&](int from) { return keys_[from]; });
    }
    if (target.payload == nullptr) return;
    with_width(target.payload_width, [&]<class T>(T) {
      store_items<kWarpSize>(static_cast<T*>(target.payload) + first, own, sources,
                             [&](int from) { return payload_[from]; });
    });
  }

  /// Merges sorted runs of `run` elements into the target: an element's place is the number of
  /// elements before it in every run.
  __device__ void merge(std::int64_t length, int run) const {
    const Bits* const keys = source_keys();
    const Arrays& target = finish_.target;
    for (std::int64_t i = team_.rank; i < length; i += team_.size()) {
      const auto key = finish_.codec.encode(keys[i]);
      std::int64_t place = begin_;
      for (std::int64_t start = 0; start < length; start += run) {
        std::int64_t low = start;
        for (std::int64_t high = min(start + run, length); low < high;) {
          const std::int64_t middle = (low + high) / 2;
          const auto other = finish_.codec.encode(keys[middle]);
          if (other < key || (other == key && middle < i)) {
            low = middle + 1;
          } else {
            high = middle;
          }
        }
        place += low - start;
      }
      if (target.keys != nullptr) static_cast<Bits*>(target.keys)[place] = keys[i];
      if (target.payload == nullptr) continue;
      with_width(target.payload_width, [&]<class T>(T) {
        static_cast<T*>(target.payload)[place] = static_cast<T>(source_payload()[i]);
      });
    }
  }

  __device__ const Bits* source_keys() const {
    return static_cast<const Bits*>(finish_.source.keys) + begin_;
  }
  __device__ const Carry* source_payload() const {
    return static_cast<const Carry*>(finish_.source.payload) + begin_;
  }

  const Finish& finish_;
  std::int64_t begin_;
  Team<Items> team_;
  Bits* keys_;
  Carry* payload_;
};

/// Warps that a bucket doesn't need leave at once.
template <class Bits, class Carry, int Items, int MaxThreads>
__global__ __launch_bounds__(MaxThreads,
                             2) void finish_buckets(const __grid_constant__ Finish finish) {
  await_previous_kernel();
  if (finish.gate.is_shut()) return;
  const std::int64_t begin = finish.bounds[blockIdx.x];
  const std::int64_t length = finish.bounds[blockIdx.x + 1] - begin;
  const int capacity = static_cast<int>(blockDim.x) * Items;
  const bool overflows = length > capacity;
  const int threads =
      round_up(ceil_div(overflows ? capacity : static_cast<int>(length), Items), kWarpSize);
  if (thread_index() >= threads) return;

  const Bucket<Bits, Carry, Items> bucket(finish, begin, threads);
  if (overflows) return bucket.sort_in_runs(bucket, length);
  bucket.sort(static_cast<int>(length));
}

}  // namespace gemcut::cuda
