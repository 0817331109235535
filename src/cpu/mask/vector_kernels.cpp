#include "cpu/mask/vector_kernels.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "cpu/highway_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/mask/vector_kernels.cpp"
#include <hwy/foreach_target.h>
// Highway's other headers must follow that one.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace gemcut::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// The processor's own prefetching stops at the end of each page.
constexpr int kBytesAhead = 2048;

template <class D>
HWY_INLINE std::uint64_t bits_of(D d, hn::Mask<D> mask) {
  std::uint64_t bits = 0;
  hn::StoreMaskBits(d, mask, reinterpret_cast<std::uint8_t*>(&bits));
  return bits;
}

/// From the low bits of a word.
template <class D>
HWY_INLINE hn::Mask<D> mask_of(D d, std::uint64_t word) {
  return hn::LoadMaskBits(d, reinterpret_cast<const std::uint8_t*>(&word));
}

template <class Bits>
HWY_INLINE void prefetch_word(const Bits* elements) {
  for (int at = 0; at < 64 * int{sizeof(Bits)}; at += 64) {
    __builtin_prefetch(reinterpret_cast<const std::byte*>(elements) + kBytesAhead + at);
  }
}

template <class Bits>
int mark(const void* data, int count, std::uint64_t significant, std::uint64_t* words) {
  const hn::ScalableTag<Bits> d;
  constexpr int kLanes = hn::MaxLanes(d);
  const auto* elements = static_cast<const Bits*>(data);
  const auto counted = hn::Set(d, static_cast<Bits>(significant));
  int trues = 0;
  for (int number = 0; number < Marks::kChunkWords; ++number, count -= 64) {
    std::uint64_t word = 0;
    if (count >= 64) {
      prefetch_word(elements + 64 * number);
      for (int i = 0; i < 64; i += kLanes) {
        const auto own = hn::And(hn::LoadU(d, elements + 64 * number + i), counted);
        word |= bits_of(d, hn::Ne(own, hn::Zero(d))) << i;
      }
    } else {
      for (int i = 0; i < count; ++i) {
        word |= std::uint64_t{(elements[64 * number + i] & significant) != 0} << i;
      }
    }
    words[number] = word;
    trues += std::popcount(word);
  }
  return trues;
}

int list(const std::uint64_t* words, MarkList& places) {
  const hn::ScalableTag<std::int32_t> d;
  constexpr int kLanes = hn::MaxLanes(d);
  int trues = 0;
  for (int number = 0; number < Marks::kChunkWords; ++number) trues += std::popcount(words[number]);
  std::int32_t* next = places.data();
  if (trues * kLanes > Marks::kChunk) {
    auto own = hn::Iota(d, 0);
    for (int number = 0; number < Marks::kChunkWords; ++number) {
      for (int i = 0; i < 64; i += kLanes, own = hn::Add(own, hn::Set(d, kLanes))) {
        const auto marked = mask_of(d, words[number] >> i);
        hn::StoreU(hn::Compress(own, marked), d, next);
        next += hn::CountTrue(d, marked);
      }
    }
    return trues;
  }
  // A branch on each word would often be mispredicted.
  std::uint32_t used = 0;
  for (int number = 0; number < Marks::kChunkWords; ++number) {
    used |= (words[number] != 0 ? 1U : 0U) << number;
  }
  for (; used != 0; used &= used - 1) {
    const int number = std::countr_zero(used);
    for (std::uint64_t word = words[number]; word != 0; word &= word - 1) {
      *next++ = 64 * number + std::countr_zero(word);
    }
  }
  return trues;
}

void split(std::int32_t* __restrict places, int count, std::int64_t first, std::int64_t size,
           std::int64_t* __restrict coordinates) {
  if (size == 0 || size - first >= Marks::kChunk) {
    for (int i = 0; i < count; ++i) coordinates[i] = first + places[i];
    if (size != 0) std::fill_n(places, count, 0);
  } else if (size > Marks::kChunk) {
    const auto room = static_cast<std::int32_t>(size - first);
    for (int i = 0; i < count; ++i) {
      coordinates[i] = places[i] + (places[i] >= room ? -room : first);
      places[i] = places[i] >= room ? 1 : 0;
    }
  } else {
    // The quotient of such small numbers is exact.
    const float reciprocal = 1.0F / static_cast<float>(size);
    for (int i = 0; i < count; ++i) {
      const std::int32_t place = places[i] + static_cast<std::int32_t>(first);
      places[i] = static_cast<std::int32_t>((static_cast<float>(place) + 0.5F) * reciprocal);
      coordinates[i] = place - places[i] * static_cast<std::int32_t>(size);
    }
  }
}

/// Turns any true boolean into 1, and leaves other dtypes as they are.
template <class Bits>
class Cleaner {
 public:
  explicit Cleaner(bool is_boolean) : most_(is_boolean ? 1 : ~Bits{0}) {}

  Bits operator()(Bits bits) const { return sizeof(Bits) == 1 ? std::min(bits, most_) : bits; }
  template <class D>
  HWY_INLINE hn::Vec<D> operator()(D d, hn::Vec<D> bits) const {
    if constexpr (sizeof(Bits) == 1) return hn::Min(bits, hn::Set(d, most_));
    return bits;
  }

 private:
  Bits most_;
};

template <class Bits, bool Unpacks>
void pack(const std::uint64_t* words, std::int64_t count, void* full_data, void* packed_data,
          std::int64_t room, bool is_boolean) {
  const hn::ScalableTag<Bits> d;
  constexpr int kLanes = hn::MaxLanes(d);
  const Cleaner<Bits> clean(is_boolean);
  auto* packed = static_cast<Bits*>(packed_data);
  const Bits* const end = packed + room;
  for (std::int64_t number = 0; number < count; ++number) {
    Bits* const full = static_cast<Bits*>(full_data) + 64 * number;
    std::uint64_t word = words[number];
    if (word == 0) continue;
    // Only the mask's last word may be partial, and fewer than 64 places are left there.
    if (end - packed < 64) {
      for (; word != 0; word &= word - 1, ++packed) {
        Bits& own = full[std::countr_zero(word)];
        (Unpacks ? own : *packed) = clean(Unpacks ? *packed : own);
      }
      continue;
    }
    prefetch_word(full);
    for (int i = 0; i < 64; i += kLanes) {
      const auto marked = mask_of(d, word >> i);
      const auto own = hn::LoadU(d, full + i);
      if constexpr (Unpacks) {
        const auto spread = hn::Expand(clean(d, hn::LoadU(d, packed)), marked);
        hn::StoreU(hn::IfThenElse(marked, spread, own), d, full + i);
      } else {
        hn::StoreU(clean(d, hn::Compress(own, marked)), d, packed);
      }
      packed += std::popcount(word >> i & ~std::uint64_t{0} >> (64 - kLanes));
    }
  }
}

/// A line that is shorter than a vector tries narrower ones.
template <class Bits, int MostLanes = HWY_MAX_BYTES / sizeof(Bits)>
void blend(const BlendLine& line) {
  const hn::CappedTag<Bits, MostLanes> d;
  const hn::Rebind<std::uint8_t, decltype(d)> bytes;
  constexpr int kLanes = hn::MaxLanes(d);
  const Cleaner<Bits> clean(line.is_boolean);
  auto* const output = static_cast<Bits*>(line.output);
  const std::uint8_t* const mask = line.mask;
  const auto* const if_true = static_cast<const Bits*>(line.if_true);
  const auto* const if_false = static_cast<const Bits*>(line.if_false);
  const std::int64_t length = line.length;
  const bool repeats_true = line.repeats_true;
  const bool repeats_false = line.repeats_false;
  const auto first_true = hn::Set(d, *if_true);
  const auto first_false = hn::Set(d, *if_false);
  const auto choose = [&](std::int64_t i) HWY_ATTR {
    hn::Vec<decltype(d)> truths;
    if constexpr (sizeof(Bits) == 1) {
      truths = hn::LoadU(d, mask + i);
    } else {
      truths = hn::PromoteTo(d, hn::LoadU(bytes, mask + i));
    }
    const auto chosen = hn::IfThenElse(hn::Eq(truths, hn::Zero(d)),
                                       repeats_false ? first_false : hn::LoadU(d, if_false + i),
                                       repeats_true ? first_true : hn::LoadU(d, if_true + i));
    hn::StoreU(clean(d, chosen), d, output + i);
  };
  if constexpr (kLanes * sizeof(Bits) > 16) {
    if (length < kLanes) return blend<Bits, kLanes / 2>(line);
  }
  if (length < kLanes) {
    for (std::int64_t i = 0; i < length; ++i) {
      const std::array both{if_false[repeats_false ? 0 : i], if_true[repeats_true ? 0 : i]};
      output[i] = clean(both[mask[i] != 0 ? 1 : 0]);
    }
    return;
  }
  // In place, a stretch with no true needs neither reading nor writing.
  constexpr int kStretch = 256;
  std::int64_t i = 0;
  for (; i + kStretch <= length; i += kStretch) {
    if (if_false == output) {
      std::uint8_t some = 0;
      for (int k = 0; k < kStretch; ++k) some |= mask[i + k];
      if (some == 0) continue;
    }
    for (int k = 0; k < kStretch; k += kLanes) choose(i + k);
  }
  for (; i < length; i += kLanes) choose(std::min(i, length - kLanes));
}

template <class Word>
bool finds_along(const void* data, std::int64_t count, const TruthTest& given) {
  constexpr std::int64_t kStretch = 1024 / sizeof(Word);
  const TruthTest test = given;
  const auto* const words = static_cast<const Word*>(data);
  for (std::int64_t first = 0; first < count; first += kStretch) {
    const std::int64_t end = std::min(first + kStretch, count);
    Word found = 0;
    for (std::int64_t i = first; i < end; ++i) found |= test.finds(words[i]);
    if (found != 0) return true;
  }
  return false;
}

template <class Word>
void find_across(const void* data, std::int64_t step, int rows, int length, const TruthTest& given,
                 std::uint8_t* __restrict found) {
  const TruthTest test = given;
  const auto* words = static_cast<const Word*>(data);
  // The last rows are read as whole vectors too, for as long as that ends inside the block.
  constexpr int kWidth = 32;
  const int whole = rows / kWidth * kWidth;
  std::array<Word, kWidth> last{};
  int column = 0;
  for (; whole < rows && (length - 1 - column) * step >= kWidth; ++column, words += step) {
    for (int row = 0; row < whole; ++row) found[row] |= test.finds(words[row]) != 0 ? 1 : 0;
#pragma GCC unroll 1
    for (int i = 0; i < kWidth; ++i) last[i] |= test.finds(words[whole + i]);
  }
  for (int row = whole; row < rows; ++row) found[row] |= last[row - whole] != 0 ? 1 : 0;
  for (; column < length; ++column, words += step) {
    for (int row = 0; row < rows; ++row) found[row] |= test.finds(words[row]) != 0 ? 1 : 0;
  }
}

template <class Bits>
constexpr MaskKernels kKernels{.mark = mark<Bits>,
                               .list = list,
                               .split = split,
                               .pack = pack<Bits, false>,
                               .unpack = pack<Bits, true>,
                               .blend = blend<Bits>,
                               .finds_along = finds_along<Bits>,
                               .find_across = find_across<Bits>};

const MaskKernels& kernels_for(int width) {
  return *with_width(width, []<class Bits>(Bits) { return &kKernels<Bits>; });
}

}  // namespace
}  // namespace gemcut::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gemcut::cpu {

const MaskKernels& MaskKernels::of(int width, Isa isa) {
  return GEMCUT_FOR_ISA(isa, kernels_for)(width);
}

}  // namespace gemcut::cpu
#endif
