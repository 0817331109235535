// Radix sort from the lowest byte up, for rows of any length. It takes one pass per byte of key,
// so it is for 8- and 16-bit keys, for sorts by few low bits, and for rows past 2^32 elements.

#include "cuda/sort/distribute.cuh"
#include "cuda/sort/variants.h"

namespace gemcut::cuda {
namespace {

template <class Bits>
struct ByDigit {
  struct Table {};

  KeyCodec codec;
  int shift;

  __device__ TileBuckets classify_first(const PassTile& /*tile*/, Table& /*table*/,
                                        const Bits (&keys)[kPassItems]) const {
    __syncthreads();
    return digits_of(keys);
  }

  __device__ TileBuckets stage_keys(const Pass& pass, const PassTile& tile, Bits* staged) const {
    Bits keys[kPassItems];
    load_keys(pass, tile, keys);
#pragma unroll
    for (int i = 0; i < kPassItems; ++i) staged[i * kWarpSize] = keys[i];
    return digits_of(keys);
  }

  __device__ void note_bucket(const PassTile& /*tile*/, int /*bucket*/,
                              std::int64_t /*start*/) const {}

  __device__ TileBuckets digits_of(const Bits (&keys)[kPassItems]) const {
    TileBuckets buckets{};
#pragma unroll
    for (int i = 0; i < kPassItems; ++i)
      buckets.add(i, codec.encode_unsigned(keys[i]) >> shift & 0xFF);
    return buckets;
  }
};

template <class Bits, class Carry>
void sort_by_digits(const LongRows& rows, Queue& queue) {
  const int digits = ceil_div(rows.codec.bits, 8);
  Pass pass = Pass::plan({rows.count, rows.length, rows.key_pitch}, /*are_rows=*/true,
                         rows.elements(), pass_threads<Bits, Carry>(rows, queue.gpu()));
  Relay relay;
  const Scratch scratch(queue.allocator(), [&](Scratch::Cutter& cutter) {
    relay = Relay(rows, digits, sizeof(Carry), cutter);
    pass.counts = cutter.take<Carry>(pass.tiles * kBuckets);
  });
  for (int digit = 0; digit < digits; ++digit) {
    pass.source = relay.source(digit);
    pass.target = relay.target(digit);
    distribute<Bits, Carry>(pass, ByDigit<Bits>{rows.codec, 8 * digit}, queue);
    pass.segments.key_pitch = rows.length;
  }
}

void sort_rows(const LongRows& rows, Queue& queue) {
  with_width(rows.key_width, [&]<class Bits>(Bits) {
    if (rows.needs_wide_carry()) return sort_by_digits<Bits, std::uint64_t>(rows, queue);
    sort_by_digits<Bits, std::uint32_t>(rows, queue);
  });
}

}  // namespace

void sort_by_radix(const SortProblem& problem, const Context& context, TileSize tile_size) {
  sort_long_rows(problem, context, sort_rows, tile_size);
}

}  // namespace gemcut::cuda
