#include "cpu/sort/vector_kernels.h"

#include <bit>

#include "cpu/highway_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/sort/vector_kernels.cpp"
#include <hwy/foreach_target.h>
// Highway's other headers must follow that one.
#include <hwy/highway.h>

#include "cpu/vector_keys-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gemcut::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <class Bits, bool IsFloat>
bool is_sorted(std::span<const Bits> elements, const KeyCodec& codec) {
  const VectorKeys<Bits, IsFloat> keys(codec);
  const std::size_t pairs = elements.size() - 1;
  for (std::size_t i = 0; i < pairs; i += keys.lanes()) {
    const auto descends = hn::Gt(keys.load_up_to(&elements[i], pairs - i),
                                 keys.load_up_to(&elements[i + 1], pairs - i));
    if (!hn::AllFalse(keys.kTag, descends)) return false;
  }
  return true;
}

template <class Bits, bool IsFloat>
MagnitudeRange<KeyOf<Bits>> measure(std::span<const Bits> elements, const KeyCodec& codec) {
  using Range = MagnitudeRange<KeyOf<Bits>>;
  // Rows are often padded with the least or the greatest integer, which would stretch the range so
  // far that all others shared a prefix. Those two count as one step beyond the rest instead.
  constexpr bool kSkipsPadding = !IsFloat && sizeof(Bits) >= 4;
  const VectorKeys<Bits, IsFloat> keys(codec);
  const auto d = keys.kTag;
  const auto largest = hn::Set(d, Range::kLargest);
  using Vector = hn::Vec<decltype(d)>;
  // Two sets, because without AVX-512 a 64-bit minimum takes several cycles.
  Vector below_lowest[2] = {largest, largest};
  Vector highest[2] = {hn::Zero(d), hn::Zero(d)};
  const auto include = [&](int set, Vector key) HWY_ATTR {
    const auto magnitude = hn::Xor(key, hn::BroadcastSignBit(key));
    below_lowest[set] =
        hn::Min(below_lowest[set], hn::And(hn::Sub(magnitude, hn::Set(d, 1)), largest));
    highest[set] =
        hn::Max(highest[set],
                kSkipsPadding ? hn::And(hn::Add(magnitude, hn::Set(d, 1)), largest) : magnitude);
  };
  std::size_t i = 0;
  for (; i + 2 * keys.lanes() <= elements.size(); i += 2 * keys.lanes()) {
    include(0, keys.load(&elements[i]));
    include(1, keys.load(&elements[i + keys.lanes()]));
  }
  for (; i < elements.size(); i += keys.lanes()) {
    const std::size_t rest = elements.size() - i;
    include(0, hn::IfThenElseZero(hn::FirstN(d, rest), keys.load_up_to(&elements[i], rest)));
  }
  const KeyOf<Bits> top = hn::ReduceMax(d, hn::Max(highest[0], highest[1]));
  const KeyOf<Bits> below = hn::ReduceMin(d, hn::Min(below_lowest[0], below_lowest[1]));
  return {.below_lowest = top > 0 ? std::min<KeyOf<Bits>>(below, top - 1) : below, .highest = top};
}

template <class Bits, bool IsFloat>
void make_words(std::span<const Bits> elements, const KeyCodec& codec,
                const KeyPrefix<KeyOf<Bits>>& prefix, WordLayout layout, Word* words) {
  const VectorKeys<Bits, IsFloat> keys(codec);
  const auto d = keys.kTag;
  const hn::Rebind<Word, decltype(d)> word_tag;
  const auto lowest = hn::Set(d, prefix.lowest);
  const int shift = prefix.shift;
  const auto index_mask = hn::Set(word_tag, (1 << layout.index_bits) - 1);
  // It bounds padding, and any element that has changed since the range was measured.
  const auto most_scaled = hn::Set(d, prefix.limit - 2);
  auto positions = hn::Iota(word_tag, 0);

  const auto word_of = [&](auto key) HWY_ATTR {
    const auto sign = hn::BroadcastSignBit(key);
    const auto above = hn::Sub(hn::Xor(key, sign), lowest);
    // An unsigned shift, because AVX2 has no signed one of 64 bits.
    const hn::RebindToUnsigned<decltype(d)> unsigned_tag;
    const auto scaled = hn::BitCast(d, hn::ShiftRightSame(hn::BitCast(unsigned_tag, above), shift));
    const auto size = hn::AndNot(hn::BroadcastSignBit(above),
                                 hn::Add(hn::Min(scaled, most_scaled), hn::Set(d, 1)));
    const auto index = hn::And(hn::ShiftRightSame(positions, layout.lane_bits), index_mask);
    positions = hn::Add(positions, hn::Set(word_tag, static_cast<Word>(keys.lanes())));
    return hn::Or(hn::ShiftLeftSame(keys.low_32_bits(hn::Xor(size, sign)), layout.index_bits),
                  index);
  };
  std::size_t i = 0;
  for (; i + keys.lanes() <= elements.size(); i += keys.lanes()) {
    hn::StoreU(word_of(keys.load(&elements[i])), word_tag, words + i);
  }
  if (i < elements.size()) {
    hn::StoreU(word_of(keys.load_up_to(&elements[i], elements.size() - i)), word_tag, words + i);
  }
}

template <class Bits, bool IsFloat>
std::array<std::int64_t, 2> mark_unequal(std::span<const Bits> elements, const KeyCodec& codec,
                                         KeyOf<Bits> key, UnequalMarks* marks) {
  const VectorKeys<Bits, IsFloat> keys(codec);
  const auto middle = hn::Set(keys.kTag, key);
  std::array<std::int64_t, 2> counts{};
  for (std::size_t first = 0; first < elements.size(); first += 64) {
    const std::size_t size = std::min<std::size_t>(elements.size() - first, 64);
    UnequalMarks own{};
    for (std::size_t i = 0; i < size; i += keys.lanes()) {
      const auto loaded = keys.load_up_to(&elements[first + i], size - i);
      own[0] |= keys.bits_of(hn::Lt(loaded, middle)) << i;
      own[1] |= keys.bits_of(hn::Gt(loaded, middle)) << i;
    }
    for (int side = 0; side < 2; ++side)
      counts[side] += std::popcount(own[side] &= ~std::uint64_t{0} >> (64 - size));
    *marks++ = own;
  }
  return counts;
}

std::uint64_t shared_prefixes(const Word* words, int count, int distance, int index_bits) {
  const hn::CappedTag<Word, kWordSlack> d;
  const auto prefix_mask = hn::Set(d, -(1 << index_bits));
  std::uint64_t shared = 0;
  for (int i = 0; i < count; i += static_cast<int>(hn::Lanes(d))) {
    const auto difference = hn::Xor(hn::LoadU(d, words + i), hn::LoadU(d, words + i + distance));
    std::uint64_t bits = 0;
    hn::StoreMaskBits(d, hn::Eq(hn::And(difference, prefix_mask), hn::Zero(d)),
                      reinterpret_cast<std::uint8_t*>(&bits));
    shared |= bits << i;
  }
  return shared & (~std::uint64_t{0} >> (64 - count));
}

template <class Bits, bool IsFloat>
constexpr VectorKernels<Bits> kKernels{.is_sorted = is_sorted<Bits, IsFloat>,
                                       .measure = measure<Bits, IsFloat>,
                                       .make_words = make_words<Bits, IsFloat>,
                                       .mark_unequal = mark_unequal<Bits, IsFloat>,
                                       .shared_prefixes = shared_prefixes};

template <class Bits>
const VectorKernels<Bits>& kernels_for(const KeyCodec& codec) {
  return codec.is_float() ? kKernels<Bits, true> : kKernels<Bits, false>;
}

}  // namespace
}  // namespace gemcut::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gemcut::cpu {

template <class Bits>
const VectorKernels<Bits>& VectorKernels<Bits>::of(const KeyCodec& codec, Isa isa) {
  return GEMCUT_FOR_ISA(isa, kernels_for<Bits>)(codec);
}

template struct VectorKernels<std::uint8_t>;
template struct VectorKernels<std::uint16_t>;
template struct VectorKernels<std::uint32_t>;
template struct VectorKernels<std::uint64_t>;

}  // namespace gemcut::cpu
#endif
