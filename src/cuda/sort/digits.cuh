// The classifier of a radix pass, whose buckets are one byte of a key.
#pragma once

#include "cuda/sort/distribute.cuh"

namespace gemcut::cuda {

/// `Self::digit_finder()` gives the function from a key to its digit.
template <class Bits, class Self>
struct DigitClassifier {
  struct Table {};

  /// For a pass over the caller's memory, which may change between its two kernels. The second must
  /// still move what the first has counted.
  TileBuckets* remembered = nullptr;

  __device__ TileBuckets classify_first(const PassTile& /*tile*/, Table& /*table*/,
                                        const Bits (&keys)[kPassItems]) const {
    __syncthreads();
    const TileBuckets buckets = digits_of(keys);
    if (remembered != nullptr) own_buckets(remembered) = buckets;
    return buckets;
  }

  __device__ TileBuckets stage_keys(const Pass& pass, const PassTile& tile, Bits* staged) const {
    Bits keys[kPassItems];
    load_keys(pass, tile, keys);
    const TileBuckets buckets = remembered != nullptr ? own_buckets(remembered) : digits_of(keys);
#pragma unroll
    for (int i = 0; i < kPassItems; ++i) staged[i * kWarpSize] = keys[i];
    return buckets;
  }

  __device__ void note_bucket(const PassTile& /*tile*/, int /*bucket*/,
                              std::int64_t /*start*/) const {}

  __device__ TileBuckets digits_of(const Bits (&keys)[kPassItems]) const {
    const auto digit_of = static_cast<const Self*>(this)->digit_finder();
    TileBuckets buckets{};
#pragma unroll
    for (int i = 0; i < kPassItems; ++i) buckets.add(i, digit_of(keys[i]));
    return buckets;
  }
};

}  // namespace gemcut::cuda
