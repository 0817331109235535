// What `unique` must know on the host before it can go on: the range of keys, and a number of bits.
#pragma once

#include <algorithm>

#include "core/scratch.h"
#include "cuda/intrinsics.cuh"
#include "cuda/key_extremes.cuh"
#include "cuda/queue.cuh"
#include "problems/ranked_bits.h"
#include "problems/sets.h"

namespace gemcut::cuda {

/// In device memory.
struct alignas(32) KeySummary {
  KeyExtremes extremes;
  std::int64_t total;

  [[nodiscard]] KeyRange range() const { return {extremes.least(), extremes.greatest()}; }
};

/// A summary and a bitmap of `size` bits, in one block of scratch.
class KeyBitmap {
 public:
  KeyBitmap(std::int64_t size, Queue& queue);

  [[nodiscard]] const RankedBits& bits() const { return bits_; }

  /// Sets the bit of each key, modulo the size, which is a power of two or zero; and finds their
  /// range. The bits mean nothing unless it spans less than the size.
  void mark_keys(const UniqueProblem& problem);
  /// For a caller that marks the bits itself, and has a range to tell.
  [[nodiscard]] KeyExtremes* extremes() const { return &summary_->extremes; }

  /// Ranks the bits, and waits for the stream.
  KeySummary finish();

 private:
  Queue& queue_;
  RankedBits bits_;
  KeySummary* summary_ = nullptr;
  std::int64_t* tile_totals_ = nullptr;
  Scratch scratch_;
};

/// Waits for the stream.
KeyRange range_of_keys(const UniqueProblem& problem, Queue& queue);

/// The most bits, a power of two, that `mark_keys` gathers in shared memory.
std::int64_t max_shared_bits(const Gpu& gpu);

inline constexpr int kLastingItems = 8;

/// Calls `use(index, convert(element))` for this thread's share of the grid's. Loads, and those
/// that `convert` makes, are under way together.
template <class Bits, class Convert, class Use>
__device__ __forceinline__ void for_each_element(const Bits* elements, std::int64_t count,
                                                 const Convert& convert, const Use& use) {
  constexpr int kItems = kLastingItems;
  const std::int64_t tile = std::int64_t{kMaxBlockThreads} * kItems;
  for (std::int64_t first = blockIdx.x * tile + threadIdx.x; first < count;
       first += gridDim.x * tile) {
    const auto left = static_cast<int>(min(count - first, tile));
    Bits loaded[kItems];
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      loaded[i] =
          __ldcs(elements + first + (i * kMaxBlockThreads < left ? i * kMaxBlockThreads : 0));
    }
    decltype(convert(Bits{})) converted[kItems];
#pragma unroll
    for (int i = 0; i < kItems; ++i) converted[i] = convert(loaded[i]);
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      if (i * kMaxBlockThreads < left) use(first + i * kMaxBlockThreads, converted[i]);
    }
  }
}

/// For `for_each_element`, with blocks that stay until the end.
inline Grid lasting_grid(std::int64_t count, std::size_t shared_bytes, const Gpu& gpu) {
  const int per_multiprocessor = gpu.has_shared(2 * shared_bytes + kStaticSharedBytes) ? 2 : 1;
  return {std::min<std::int64_t>(ceil_div(count, kMaxBlockThreads * kLastingItems),
                                 gpu.multiprocessors * per_multiprocessor),
          kMaxBlockThreads, shared_bytes};
}

}  // namespace gemcut::cuda
