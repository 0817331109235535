#include "core/key_codec.h"

namespace gemcut {
namespace {

std::int64_t low_mask(int bits) { return static_cast<std::int64_t>(~0ULL >> (64 - bits)); }

KeyCodec signed_codec(int width, bool descending) {
  const std::int64_t largest = low_mask(width == 8 ? 63 : 31);
  return {.magnitude_mask = -1,
          .negative_mask = 0,
          .max_magnitude = largest,
          .nan_key = largest,
          .flip = descending ? -1 : 0,
          .bits = 8 * width};
}

KeyCodec float_codec(int width, int fraction_bits, bool descending) {
  KeyCodec codec = signed_codec(width, descending);
  codec.magnitude_mask = low_mask(8 * width - 1);
  codec.negative_mask = ~codec.magnitude_mask;
  codec.max_magnitude = codec.magnitude_mask & ~low_mask(fraction_bits);
  codec.nan_key = codec.max_magnitude + 1;
  return codec;
}

}  // namespace

KeyCodec KeyCodec::of(DType dtype, bool descending) {
  const int width = size_of(dtype);
  switch (dtype) {
    case DType::float16:
      return float_codec(width, 10, descending);
    case DType::bfloat16:
      return float_codec(width, 7, descending);
    case DType::float32:
      return float_codec(width, 23, descending);
    case DType::float64:
      return float_codec(width, 52, descending);
    case DType::int8:
    case DType::int16:
    case DType::int32:
    case DType::int64:
      return signed_codec(width, descending);
    case DType::boolean:
    case DType::uint8:
    case DType::uint16:
    case DType::uint32:
    case DType::uint64:
      break;
  }
  return of_low_bits(width, 8 * width, descending);
}

KeyCodec KeyCodec::of_low_bits(int width, int bits, bool descending) {
  KeyCodec codec = signed_codec(width, descending);
  if (bits == codec.bits) {
    codec.flip ^= ~low_mask(bits - 1);
  } else {
    codec.magnitude_mask = low_mask(bits);
    codec.bits = bits;
  }
  return codec;
}

}  // namespace gemcut
