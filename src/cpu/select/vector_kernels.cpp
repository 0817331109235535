#include "cpu/select/vector_kernels.h"

#include "cpu/highway_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/select/vector_kernels.cpp"
#include <hwy/foreach_target.h>
// Highway's other headers must follow that one.
#include <hwy/highway.h>

#include "cpu/vector_keys-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gemcut::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <class Bits, bool IsFloat>
struct Loops {
  using Keys = VectorKeys<Bits, IsFloat>;
  using Key = KeyOf<Bits>;
  static constexpr auto kTag = Keys::kTag;

  static int trend(std::span<const Bits> elements, const KeyCodec& codec) {
    const Keys keys(codec);
    bool rises = false;
    bool falls = false;
    for (std::size_t i = 0; i + 1 < elements.size(); i += Keys::lanes()) {
      const Bits* const first = &elements[std::min(i, elements.size() - 1 - Keys::lanes())];
      const auto own = keys.load(first);
      const auto next = keys.load(first + 1);
      rises |= !hn::AllFalse(kTag, hn::Lt(own, next));
      falls |= !hn::AllFalse(kTag, hn::Lt(next, own));
      if (rises && falls) return 0;
    }
    return falls ? -1 : 1;
  }

  static void heat_winners(std::span<const Bits> elements, const KeyCodec& codec, int heat,
                           Key* winners) {
    const Keys keys(codec);
    const std::size_t lanes = Keys::lanes();
    const Bits* next = elements.data();
    for (std::size_t whole = elements.size() / heat; whole > 0; --whole) {
      auto even = keys.load(next);
      auto odd = keys.load(next + heat - lanes);
      for (std::size_t i = lanes; i + lanes < static_cast<std::size_t>(heat); i += 2 * lanes) {
        even = hn::Min(even, keys.load(next + i));
        odd = hn::Min(odd, keys.load(next + i + lanes));
      }
      *winners++ = hn::ReduceMin(kTag, hn::Min(even, odd));
      next += heat;
    }
    const std::size_t rest = elements.size() % heat;
    if (rest == 0) return;
    auto least = hn::Set(kTag, Bracket<Key>::kMax);
    for (std::size_t i = 0; i < rest; i += lanes) {
      least = hn::IfThenElse(hn::FirstN(kTag, rest - i),
                             hn::Min(least, keys.load_up_to(next + i, rest - i)), least);
    }
    *winners = hn::ReduceMin(kTag, least);
  }

  static std::uint32_t collect_heats(std::span<const Bits> elements, const KeyCodec& codec,
                                     int heat, std::span<const std::uint32_t> heats, Key limit,
                                     Candidates<Bits> to) {
    const Keys keys(codec);
    std::uint32_t count = 0;
    for (std::size_t which = 0; which < heats.size(); ++which) {
      if (which + 8 < heats.size())
        __builtin_prefetch(&elements[std::size_t{heats[which + 8]} * heat]);
      const bool takes_ties = count < heats.size();
      if (!takes_ties && limit == Bracket<Key>::kMin) break;
      const auto bound = hn::Set(kTag, takes_ties ? limit : limit - 1);
      const std::size_t begin = std::size_t{heats[which]} * heat;
      const std::size_t end = std::min(begin + heat, elements.size());
      for (std::size_t first = begin; first < end; first += kCollectGroup) {
        const std::size_t size = std::min<std::size_t>(end - first, kCollectGroup);
        std::uint64_t above = 0;
        std::size_t i = 0;
        for (; i + Keys::lanes() <= size; i += Keys::lanes()) {
          above |= Keys::bits_of(hn::Gt(keys.load(&elements[first + i]), bound)) << i;
        }
        if (i < size) {
          above |= Keys::bits_of(hn::Gt(keys.load_up_to(&elements[first + i], size - i), bound))
                   << i;
        }
        count = append(~above & low_bits(size), &elements[first], first, to, count);
      }
    }
    return count;
  }

  static Tally collect(std::span<const Bits> elements, std::uint32_t first, const KeyCodec& codec,
                       const Bracket<Key>& bracket, Candidates<Bits> to) {
    const Keys keys(codec);
    const auto nan = hn::Set(kTag, static_cast<Key>(codec.nan_key));
    auto nans = hn::Zero(kTag);
    Tally tally;
    const auto take = [&](const Bits* group, std::uint32_t index, std::uint64_t valid) HWY_ATTR {
      const KeyLimits<Key> limits = bracket.at(index);
      const auto low = hn::Set(kTag, limits.low);
      const auto high = hn::Set(kTag, limits.high);
      std::uint64_t below = 0;
      std::uint64_t above = 0;
#pragma GCC unroll 16
      for (std::size_t i = 0; i < kCollectGroup; i += hn::MaxLanes(kTag)) {
        const auto key = keys.load(group + i);
        below |= Keys::bits_of(hn::Gt(low, key)) << i;
        above |= Keys::bits_of(hn::Gt(key, high)) << i;
        if constexpr (IsFloat) nans = hn::Sub(nans, hn::VecFromMask(kTag, hn::Eq(key, nan)));
      }
      tally.below += std::popcount(limits.all_are_below ? valid : below & valid);
      const std::uint64_t inside = limits.none_is_inside ? 0 : ~(below | above) & valid;
      if (tally.inside + kCollectGroup <= to.room ||
          tally.inside + std::popcount(inside) <= to.room) {
        append(inside, group, index, to, tally.inside);
      }
      tally.inside += std::popcount(inside);
    };
    const std::size_t rest = elements.size() % kCollectGroup;
    const auto whole = static_cast<std::uint32_t>(elements.size() - rest);
    for (std::uint32_t i = 0; i < whole; i += kCollectGroup)
      take(&elements[i], first + i, low_bits(64));
    if (rest != 0) {
      Bits padded[kCollectGroup]{};  // Zero is never a NaN.
      std::ranges::copy(elements.last(rest), padded);
      take(padded, first + whole, low_bits(rest));
    }
    tally.nans = static_cast<std::uint32_t>(hn::ReduceSum(kTag, nans));
    return tally;
  }

 private:
  static HWY_INLINE std::uint64_t low_bits(std::size_t count) {
    return ~std::uint64_t{0} >> (64 - count);
  }

  static HWY_INLINE std::uint32_t append(std::uint64_t chosen, const Bits* group, std::size_t first,
                                         const Candidates<Bits> to, std::uint32_t count) {
    for (; chosen != 0; chosen &= chosen - 1, ++count) {
      const int i = std::countr_zero(chosen);
      to.elements[count] = group[i];
      to.indices[count] = static_cast<std::uint32_t>(first + i);
    }
    return count;
  }
};

template <class Bits, bool IsFloat>
constexpr SelectKernels<Bits> kKernels{.trend = Loops<Bits, IsFloat>::trend,
                                       .heat_winners = Loops<Bits, IsFloat>::heat_winners,
                                       .collect_heats = Loops<Bits, IsFloat>::collect_heats,
                                       .collect = Loops<Bits, IsFloat>::collect};

template <class Bits>
const SelectKernels<Bits>& kernels_for(const KeyCodec& codec) {
  return codec.is_float() ? kKernels<Bits, true> : kKernels<Bits, false>;
}

}  // namespace
}  // namespace gemcut::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gemcut::cpu {

template <class Bits>
const SelectKernels<Bits>& SelectKernels<Bits>::of(const KeyCodec& codec, Isa isa) {
  return GEMCUT_FOR_ISA(isa, kernels_for<Bits>)(codec);
}

template struct SelectKernels<std::uint8_t>;
template struct SelectKernels<std::uint16_t>;
template struct SelectKernels<std::uint32_t>;
template struct SelectKernels<std::uint64_t>;

}  // namespace gemcut::cpu
#endif
