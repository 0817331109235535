// Sorting keys alone. Each element becomes an integer from which its bits come back, so nothing
// need travel with it. Those integers tell -0 from +0 and one NaN from another, which the order
// doesn't, so a row that has such elements gets them again from the input, in the input's order.
#pragma once

#include <algorithm>
#include <cstdint>
#include <ranges>

#include "core/key_codec.h"
#include "cpu/isa.h"

namespace gemcut::cpu {

template <class T>
struct Strided {
  T* first;
  std::int64_t step = 1;

  T& operator[](std::int64_t index) const { return first[index * step]; }
  [[nodiscard]] Strided from(std::int64_t index) const { return {first + index * step, step}; }
};

template <class Bits>
class PlainKeys {
 public:
  using Key = KeyOf<Bits>;

  PlainKeys(const KeyCodec& codec, Isa isa)
      : codec_(codec),
        magnitude_mask_(codec.is_float() ? static_cast<Key>(codec.magnitude_mask) : 0),
        flip_(static_cast<Key>(codec.flip)),
        loops_(loops_for(isa)) {}

  /// Returns whether `restore_ties` is needed.
  bool encode(Strided<const Bits> from, std::int64_t count, Key* to) const {
    return from.step == 1 ? loops_.encode(*this, from.first, count, to)
                          : encode_from(from, count, to);
  }

  /// `to` may be the keys' own memory.
  void decode(const Key* from, std::int64_t count, Strided<Bits> to) const {
    if (to.step != 1) return decode_to(from, count, to);
    const bool is_in_place = static_cast<const void*>(from) == to.first;
    if (!is_in_place || (magnitude_mask_ | flip_) != 0) loops_.decode(*this, from, count, to.first);
  }

  [[nodiscard]] bool is_float() const { return codec_.is_float(); }

  [[nodiscard]] Bits element(Key key) const {
    return static_cast<Bits>(unfold(key ^ flip_, magnitude_mask_));
  }

  /// Gathers the NaNs from the two ends of a decoded row, and puts them and the zeros in order.
  void restore_ties(Strided<const Bits> input, std::int64_t length, Strided<Bits> sorted) const {
    const auto is_nan = [codec = codec_](Bits element) { return codec.is_nan(element); };
    std::int64_t begin = 0;
    std::int64_t end = length;
    while (begin < end && is_nan(sorted[begin])) ++begin;
    while (begin < end && is_nan(sorted[end - 1])) --end;
    const std::int64_t numbers = end - begin;
    const bool nans_lead = flip_ != 0;
    const std::int64_t first = nans_lead ? length - numbers : 0;
    for (std::int64_t i = 0; first < begin && i < numbers; ++i)
      sorted[first + i] = sorted[begin + i];
    for (std::int64_t i = numbers - 1; first > begin && i >= 0; --i) {
      sorted[first + i] = sorted[begin + i];
    }
    copy_matches(input, length, length - numbers, sorted.from(nans_lead ? 0 : numbers), is_nan);

    const auto zeros = std::ranges::equal_range(
        std::views::iota(first, first + numbers), codec_.encode(Bits{0}), {},
        [&](std::int64_t rank) { return codec_.encode(sorted[rank]); });
    if (zeros.empty() || sorted[zeros.front()] == sorted[zeros.back()]) return;
    copy_matches(input, length, std::ranges::ssize(zeros), sorted.from(zeros.front()),
                 [mask = magnitude_mask_](Bits element) { return (extend(element) & mask) == 0; });
  }

  /// The two loops have no comparisons, and all in locals, so that the compiler makes vectors of
  /// them.
  bool encode_from(auto from, std::int64_t count, Key* __restrict to) const {
    const Key mask = magnitude_mask_;
    const Key flip = flip_;
    const auto infinity = static_cast<Key>(codec_.max_magnitude);
    Key odd = 0;
    for (std::int64_t i = 0; i < count; ++i) {
      const Key element = extend(from[i]);
      const Key magnitude = element & mask;
      odd |= (infinity - magnitude) | ((magnitude - 1) & element);
      to[i] = unfold(element, mask) ^ flip;
    }
    return mask != 0 && odd < 0;
  }

  void decode_to(const Key* from, std::int64_t count, auto to) const {
    const PlainKeys keys = *this;
    for (std::int64_t i = 0; i < count; ++i) to[i] = keys.element(from[i]);
  }

  /// Those loops for contiguous elements, as compiled for one instruction set.
  struct Loops {
    bool (*encode)(const PlainKeys& keys, const Bits* from, std::int64_t count, Key* to);
    void (*decode)(const PlainKeys& keys, const Key* from, std::int64_t count, Bits* to);
  };

 private:
  static Loops loops_for(Isa isa);

  static Key extend(Bits element) { return static_cast<std::make_signed_t<Bits>>(element); }
  /// Applying it twice gives the key back.
  static Key unfold(Key key, Key mask) { return key ^ (key >> (8 * sizeof(Key) - 1) & mask); }

  /// Writes every element, and moves on only past a match: no branch would be predicted.
  static void copy_matches(Strided<const Bits> from, std::int64_t length, std::int64_t count,
                           Strided<Bits> to, const auto& matches) {
    for (std::int64_t i = 0, found = 0; found < count && i < length; ++i) {
      const Bits element = from[i];
      to[found] = element;
      found += matches(element) ? 1 : 0;
    }
  }

  KeyCodec codec_;
  Key magnitude_mask_;  ///< Zero for integers.
  Key flip_;
  Loops loops_;
};

}  // namespace gemcut::cpu
