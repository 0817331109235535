#include "cpu/sets/vector_kernels.h"

#include <algorithm>

#include "cpu/highway_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/sets/vector_kernels.cpp"
#include <hwy/foreach_target.h>
// Highway's other headers must follow that one.
#include <hwy/highway.h>

#include "cpu/vector_keys-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gemcut::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <class Bits, bool IsFloat>
KeyRange measure(const void* data, std::int64_t count, const KeyCodec& codec) {
  const auto* const elements = static_cast<const Bits*>(data);
  const VectorKeys<Bits, IsFloat> keys(codec);
  const auto d = keys.kTag;
  const auto lanes = static_cast<std::int64_t>(keys.lanes());
  const auto first = hn::Set(d, codec.encode(elements[0]));
  // Two sets, because without AVX-512 a 64-bit minimum takes several cycles.
  hn::Vec<decltype(d)> least[2] = {first, first};
  hn::Vec<decltype(d)> greatest[2] = {first, first};
  const auto include = [&](int set, auto key) HWY_ATTR {
    least[set] = hn::Min(least[set], key);
    greatest[set] = hn::Max(greatest[set], key);
  };
  std::int64_t i = 0;
  for (; i + 2 * lanes <= count; i += 2 * lanes) {
    include(0, keys.load(elements + i));
    include(1, keys.load(elements + i + lanes));
  }
  for (; i < count; i += lanes) {
    include(0, hn::IfThenElse(hn::FirstN(d, count - i), keys.load_up_to(elements + i, count - i),
                              first));
  }
  return {.least = hn::ReduceMin(d, hn::Min(least[0], least[1])),
          .greatest = hn::ReduceMax(d, hn::Max(greatest[0], greatest[1]))};
}

template <class Bits, bool IsFloat>
void make_offsets(const void* data, int count, const KeyCodec& codec, std::int64_t least,
                  std::uint32_t most, std::uint32_t* offsets) {
  const auto* const elements = static_cast<const Bits*>(data);
  const VectorKeys<Bits, IsFloat> keys(codec);
  const hn::Rebind<std::int32_t, decltype(keys.kTag)> words;
  const hn::RebindToUnsigned<decltype(words)> unsigned_words;
  const auto base = hn::Set(words, static_cast<std::int32_t>(least));
  for (int i = 0; i < count; i += static_cast<int>(keys.lanes())) {
    const auto own = hn::Sub(keys.low_32_bits(keys.load_up_to(elements + i, count - i)), base);
    hn::StoreU(hn::Min(hn::BitCast(unsigned_words, own), hn::Set(unsigned_words, most)),
               unsigned_words, offsets + i);
  }
}

template <class Bits, bool IsFloat>
void mark_changes(const void* data, std::int64_t count, const KeyCodec& codec,
                  RankedBits::Cell* cells) {
  constexpr int kBits = RankedBits::kCellBits;
  const auto* elements = static_cast<const Bits*>(data);
  const VectorKeys<Bits, IsFloat> keys(codec);
  const auto nan = hn::Set(keys.kTag, static_cast<KeyOf<Bits>>(codec.nan_key));
  for (; count >= kBits; count -= kBits, elements += kBits) {
    std::uint64_t bits = 0;
    for (std::size_t i = 0; i < kBits; i += keys.lanes()) {
      const auto own = keys.load(elements + i);
      auto changes = hn::Ne(own, keys.load(elements + i - 1));
      if constexpr (IsFloat) changes = hn::Or(changes, hn::Eq(own, nan));
      bits |= keys.bits_of(changes) << i;
    }
    (cells++)->bits = bits;
  }
  if (count == 0) return;
  cells->bits = 0;
  for (int i = 0; i < count; ++i) {
    cells->bits |= static_cast<std::uint64_t>(!are_equal(elements[i], elements[i - 1], codec)) << i;
  }
}

void number(RankedBits& bits) {
  std::int64_t total = 0;
  for (RankedBits::Cell& cell : std::span(bits.cells, bits.cell_count())) {
    cell.before = total;
    total += count_bits(cell.bits);
  }
  bits.total = total;
}

void replace_by_ranks(std::uint32_t* offsets, int count, const RankedBits& bits) {
  const RankedBits::Cell* const cells = bits.cells;
  // An element that has changed since it was marked may rank past the last entry.
  const auto last = static_cast<std::uint32_t>(bits.total - 1);
  for (int i = 0; i < count; ++i) {
    offsets[i] = std::min(last, static_cast<std::uint32_t>(
                                    cells[offsets[i] / RankedBits::kCellBits].rank(offsets[i])));
  }
}

template <class Bits, bool IsFloat>
void elect(const void* data, int length, int rows, const KeyCodec& codec, int* positions) {
  using Key = KeyOf<Bits>;
  const VectorKeys<Bits, IsFloat> keys(codec);
  const auto d = keys.kTag;
  const auto nan = hn::Set(d, static_cast<Key>(codec.nan_key));
  for (int lane = 0; lane < rows; lane += static_cast<int>(keys.lanes())) {
    hn::Vec<decltype(d)> votes[kMaxBallot];
    for (int i = 0; i < length; ++i)
      votes[i] = keys.load(static_cast<const Bits*>(data) + i * kBallotLanes + lane);
    auto best_seconders = hn::Set(d, -1);
    auto best_key = hn::Zero(d);
    auto best_position = hn::Zero(d);
    for (int i = 0; i < length; ++i) {
      // Only later equal elements are counted, so the first of a group gets the highest count.
      auto seconders = hn::Zero(d);
#pragma GCC unroll 4
      for (int later = i + 1; later < length; ++later) {
        seconders = hn::Sub(seconders, hn::VecFromMask(d, hn::Eq(votes[i], votes[later])));
      }
      if constexpr (IsFloat) seconders = hn::IfThenZeroElse(hn::Eq(votes[i], nan), seconders);
      const auto wins =
          hn::Or(hn::Gt(seconders, best_seconders),
                 hn::And(hn::Eq(seconders, best_seconders), hn::Lt(votes[i], best_key)));
      best_seconders = hn::IfThenElse(wins, seconders, best_seconders);
      best_key = hn::IfThenElse(wins, votes[i], best_key);
      best_position = hn::IfThenElse(wins, hn::Set(d, i), best_position);
    }
    hn::StoreU(keys.low_32_bits(best_position), hn::Rebind<std::int32_t, decltype(d)>(),
               positions + lane);
  }
}

/// Only the loads are made one by one.
template <class Bits, bool IsFloat>
void bisect(const SearchProblem& shared, std::int64_t first, std::int64_t end) {
  using Key = KeyOf<Bits>;
  const SearchProblem problem = shared;  // So that the compiler knows that no store changes it.
  const VectorKeys<Bits, IsFloat> encoder(problem.codec);
  const auto d = encoder.kTag;
  const auto lanes = static_cast<int>(encoder.lanes());
  const auto length = hn::Set(d, static_cast<Key>(problem.length));
  const auto one = hn::Set(d, 1);
  const auto last_key = hn::Set(d, static_cast<Key>(problem.codec.nan_key));
  HWY_ALIGN Key bounds[kSearchBlock];
  HWY_ALIGN Key lows[kSearchBlock];
  HWY_ALIGN Key highs[kSearchBlock];
  HWY_ALIGN Key probes[kSearchBlock];
  HWY_ALIGN Bits probed[kSearchBlock]{};
  const Bits* rows[kSearchBlock];
  const auto aim = [&](int i, auto low, auto high) HWY_ATTR {
    hn::Store(low, d, lows + i);
    hn::Store(high, d, highs + i);
    hn::Store(hn::Min(hn::ShiftRight<1>(hn::Add(low, high)), hn::Sub(length, one)), d, probes + i);
  };

  const Bits* row =
      static_cast<const Bits*>(problem.boundaries) + first / problem.queries * problem.length;
  for (std::int64_t in_row = first % problem.queries; first < end; first += kSearchBlock) {
    const auto size = static_cast<int>(std::min<std::int64_t>(kSearchBlock, end - first));
    for (int i = 0; i < size; ++i) {
      rows[i] = row;
      if (++in_row < problem.queries) continue;
      in_row = 0;
      row += problem.length;
    }
    for (int i = 0; i < size; i += lanes) {
      const auto key =
          encoder.load_up_to(static_cast<const Bits*>(problem.values) + first + i, size - i);
      const auto is_last = hn::Eq(key, last_key);
      hn::Store(problem.right ? hn::Add(key, hn::IfThenZeroElse(is_last, one)) : key, d,
                bounds + i);
      const bool may_pass_all = problem.right || IsFloat;
      aim(i, may_pass_all ? hn::IfThenElseZero(is_last, length) : hn::Zero(d), length);
    }
    for (int steps = bit_width(problem.length); steps > 0; --steps) {
#pragma GCC unroll 8
      for (int i = 0; i < size; ++i) probed[i] = rows[i][probes[i]];
      for (int i = 0; i < size; i += lanes) {
        const auto low = hn::Load(d, lows + i);
        const auto high = hn::Load(d, highs + i);
        const auto probe = hn::Load(d, probes + i);
        const auto counts = hn::Lt(encoder.load(probed + i), hn::Load(d, bounds + i));
        aim(i, hn::IfThenElse(hn::And(counts, hn::Lt(low, high)), hn::Add(probe, one), low),
            hn::IfThenElse(counts, high, probe));
      }
    }
    for (int i = 0; i < size; ++i) problem.write(first + i, lows[i]);
  }
}

template <class Key>
HWY_INLINE std::int64_t count_below(const Key* node, Key bound) {
  const hn::CappedTag<Key, 64 / sizeof(Key)> d;
  std::size_t count = 0;
  for (std::size_t i = 0; i < 64 / sizeof(Key); i += hn::Lanes(d)) {
    count += hn::CountTrue(d, hn::Lt(hn::LoadU(d, node + i), hn::Set(d, bound)));
  }
  return static_cast<std::int64_t>(count);
}

template <class Bits, bool IsFloat>
void search(const SearchProblem& shared, const void* layout, const void* slots, std::int64_t first,
            std::int64_t end) {
  using Key = KeyOf<Bits>;
  constexpr int kFanOut = TreeFor<Bits>::kFanOut;
  const SearchProblem problem = shared;  // So that the compiler knows that no store changes it.
  const auto& tree = *static_cast<const TreeFor<Bits>*>(layout);
  const VectorKeys<Bits, IsFloat> encoder(problem.codec);
  HWY_ALIGN Key keys[kSearchBlock]{};
  HWY_ALIGN Key bounds[kSearchBlock];
  std::int64_t counts[kSearchBlock];
  for (; first < end; first += kSearchBlock) {
    const auto size = static_cast<int>(std::min<std::int64_t>(kSearchBlock, end - first));
    const Bits* const values = static_cast<const Bits*>(problem.values) + first;
    for (int i = 0; i < size; i += static_cast<int>(encoder.lanes())) {
      hn::Store(encoder.load_up_to(values + i, size - i), encoder.kTag, keys + i);
    }
    for (int i = 0; i < kSearchBlock; ++i) bounds[i] = problem.bound_for(keys[i]);
    const Key* const root = static_cast<const Key*>(slots) + tree.starts[tree.levels - 1];
    for (int i = 0; i < size; ++i) counts[i] = count_below(root, bounds[i]);
    for (int level = tree.levels - 2; level >= 0; --level) {
      const Key* const nodes = static_cast<const Key*>(slots) + tree.starts[level];
      const Key* const children =
          static_cast<const Key*>(slots) + tree.starts[std::max(level - 1, 0)];
      const std::int64_t child_size = level > 0 ? kFanOut - 1 : 0;
      for (int i = 0; i < size; ++i) {
        counts[i] = counts[i] * kFanOut + count_below(nodes + counts[i] * (kFanOut - 1), bounds[i]);
        __builtin_prefetch(children + counts[i] * child_size);
      }
    }
    for (int i = 0; i < size; ++i) {
      problem.write(first + i, problem.is_past_all(keys[i]) ? problem.length : counts[i]);
    }
  }
}

template <class Bits, bool IsFloat>
constexpr SetsKernels kKernels{.measure = measure<Bits, IsFloat>,
                               .make_offsets = make_offsets<Bits, IsFloat>,
                               .mark_changes = mark_changes<Bits, IsFloat>,
                               .number = number,
                               .replace_by_ranks = replace_by_ranks,
                               .elect = elect<Bits, IsFloat>,
                               .bisect = bisect<Bits, IsFloat>,
                               .search = search<Bits, IsFloat>};

const SetsKernels& kernels_for(const KeyCodec& codec, int width) {
  return *with_width(width, [&]<class Bits>(Bits) {
    return codec.is_float() ? &kKernels<Bits, (sizeof(Bits) > 1)> : &kKernels<Bits, false>;
  });
}

}  // namespace
}  // namespace gemcut::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gemcut::cpu {

const SetsKernels& SetsKernels::of(const KeyCodec& codec, int width, Isa isa) {
  return GEMCUT_FOR_ISA(isa, kernels_for)(codec, width);
}

}  // namespace gemcut::cpu
#endif
