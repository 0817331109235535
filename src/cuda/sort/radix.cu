// Radix sort from the lowest byte up, for rows of any length. It takes one pass per byte of key,
// so it is for 8- and 16-bit keys, for sorts by few low bits, and for rows past 2^32 elements.

#include "cuda/sort/digits.cuh"
#include "cuda/sort/variants.h"

namespace gemcut::cuda {
namespace {

template <class Bits>
struct ByDigit : DigitClassifier<Bits, ByDigit<Bits>> {
  KeyCodec codec;
  int shift;

  __device__ auto digit_finder() const {
    return [this](Bits key) { return codec.encode_unsigned(key) >> shift & 0xFF; };
  }
};

template <class Bits, class Carry>
void sort_by_digits(const LongRows& rows, Queue& queue) {
  const int digits = ceil_div(rows.codec.bits, 8);
  Pass pass = Pass::plan({rows.count, rows.length, rows.key_pitch}, /*are_rows=*/true,
                         rows.elements(), pass_threads<Bits, Carry>(rows, queue.gpu()));
  Relay relay;
  TileBuckets* remembered = nullptr;
  const Scratch scratch(queue.allocator(), [&](Scratch::Cutter& cutter) {
    relay = Relay(rows, digits, sizeof(Carry), cutter);
    pass.counts = cutter.take<Carry>(pass.tiles * kBuckets);
    remembered = cutter.take<TileBuckets>(pass.tiles * pass.threads());
  });
  for (int digit = 0; digit < digits; ++digit) {
    pass.source = relay.source(digit);
    pass.target = relay.target(digit);
    distribute<Bits, Carry>(
        pass, ByDigit<Bits>{{digit == 0 ? remembered : nullptr}, rows.codec, 8 * digit}, queue);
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
