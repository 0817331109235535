// Sorts integers that fit in the L1 cache with a bitonic network. Compiled once per Highway target.
//
// The keys are a table with a vector to a row, and are sorted down its columns: key i is in lane
// i / rows. All but a few stages then compare whole vectors, three stages to a load and a store.
#if defined(GEMCUT_CPU_SORT_BITONIC_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GEMCUT_CPU_SORT_BITONIC_INL_H
#undef GEMCUT_CPU_SORT_BITONIC_INL_H
#else
#define GEMCUT_CPU_SORT_BITONIC_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <span>

HWY_BEFORE_NAMESPACE();
namespace gemcut::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class Key, std::size_t MostLanes>
class Bitonic {
  using Tag = hn::CappedTag<Key, MostLanes>;
  using Vector = hn::Vec<Tag>;
  static constexpr Tag kTag{};
  static constexpr std::size_t kLanes = hn::MaxLanes(kTag);
  static constexpr int kPassStages = 3;
  static constexpr std::size_t kPassRows = 1 << kPassStages;

 public:
  /// Sorting fewer keys takes as long as sorting this many.
  static constexpr std::size_t kLeastSize = kLanes * std::max(kLanes, kPassRows);

  /// `table` has room for the keys, rounded up to a power of two and to `kLeastSize`.
  static void sort(std::span<Key> keys, Key* table) {
    const std::size_t rows = std::max(std::bit_ceil(keys.size()), kLeastSize) / kLanes;
    if constexpr (kLanes <= kPassRows) {
      if (rows == kPassRows) return sort_in_registers<kPassRows>(keys);
    }
    if (rows == 2 * kPassRows) return sort_in_registers<2 * kPassRows>(keys);
    fill_with_sorted_groups(keys, table, rows);
    for (int stages = kPassStages + 1; std::size_t{1} << stages <= rows; ++stages) {
      merge_rows<true>(table, rows, stages);
    }
    merge_lanes<2>(table, rows);
    write_columns(table, rows, keys);
  }

 private:
  static HWY_INLINE void order(Vector& low, Vector& high) {
    const Vector first = low;
    if constexpr (HWY_TARGET == HWY_AVX3) {  // Intel's have one port for minimum and maximum.
      low = hn::Min(first, high);
      high = hn::Xor3(first, high, low);
    } else if constexpr (sizeof(Key) == 8) {  // There is no minimum of that width.
      const auto swaps = hn::Gt(first, high);
      low = hn::IfThenElse(swaps, high, first);
      high = hn::IfThenElse(swaps, first, high);
    } else {
      low = hn::Min(first, high);
      high = hn::Max(first, high);
    }
  }

  /// With `Mirrors` it merges two sorted halves; without, it sorts a bitonic sequence.
  template <std::size_t Count, bool Mirrors>
  static HWY_INLINE void merge(Vector* vectors) {
    if constexpr (Count > 1) {
#pragma GCC unroll 8
      for (std::size_t i = 0; i < Count / 2; ++i) {
        order(vectors[i], vectors[Mirrors ? Count - 1 - i : i + Count / 2]);
      }
      merge<Count / 2, false>(vectors);
      merge<Count / 2, false>(vectors + Count / 2);
    }
  }

  template <std::size_t Count>
  static HWY_INLINE void sort_vectors(Vector* vectors) {
    if constexpr (Count > 1) {
      sort_vectors<Count / 2>(vectors);
      sort_vectors<Count / 2>(vectors + Count / 2);
      merge<Count, true>(vectors);
    }
  }

  /// Places past the end get keys that sort last.
  static HWY_INLINE Vector load_at(std::span<const Key> keys, std::size_t at) {
    if (at + kLanes <= keys.size()) return hn::LoadU(kTag, &keys[at]);
    const Vector last = hn::Set(kTag, std::numeric_limits<Key>::max());
    return at < keys.size() ? hn::LoadNOr(last, kTag, &keys[at], keys.size() - at) : last;
  }

  template <std::size_t Rows>
  static void sort_in_registers(std::span<Key> keys) {
    Vector vectors[Rows];
#pragma GCC unroll 16
    for (std::size_t i = 0; i < Rows; ++i) vectors[i] = load_at(keys, i * kLanes);
    sort_vectors<Rows>(vectors);
    merge_lanes_of<2, Rows>(vectors);
#pragma GCC unroll 4
    for (std::size_t row = 0; row < Rows; row += kLanes)
      write_square(vectors + row, row, Rows, keys);
  }

  template <std::size_t Group, std::size_t Rows>
  static HWY_INLINE void merge_lanes_of(Vector* vectors) {
    if constexpr (Group <= kLanes) {
#pragma GCC unroll 8
      for (std::size_t i = 0; i < Rows / 2; ++i)
        merge_across<Group>(vectors[i], vectors[Rows - 1 - i]);
      merge<Rows, false>(vectors);
      merge_lanes_of<2 * Group, Rows>(vectors);
    }
  }

  static void fill_with_sorted_groups(std::span<const Key> keys, Key* table, std::size_t rows) {
    for (std::size_t first = 0; first < rows * kLanes; first += kPassRows * kLanes) {
      Vector vectors[kPassRows];
#pragma GCC unroll 8
      for (std::size_t i = 0; i < kPassRows; ++i) vectors[i] = load_at(keys, first + i * kLanes);
      sort_vectors<kPassRows>(vectors);
#pragma GCC unroll 8
      for (std::size_t i = 0; i < kPassRows; ++i)
        hn::Store(vectors[i], kTag, table + first + i * kLanes);
    }
  }

  /// The first `Stages` stages of a merge in each group of `group_rows` rows.
  template <int Stages, bool Mirrors>
  static void pass(Key* table, std::size_t rows, std::size_t group_rows) {
    constexpr std::size_t kCount = 1 << Stages;
    const std::size_t pitch = group_rows / kCount * kLanes;
    for (Key* group = table; group != table + rows * kLanes; group += group_rows * kLanes) {
      for (std::size_t offset = 0; offset < pitch; offset += kLanes) {
        const std::size_t upper_offset = Mirrors ? pitch - kLanes - offset : offset;
        const auto at = [&](std::size_t i) {
          return group + i * pitch + (i < kCount / 2 ? offset : upper_offset);
        };
        Vector vectors[kCount];
#pragma GCC unroll 8
        for (std::size_t i = 0; i < kCount; ++i) vectors[i] = hn::Load(kTag, at(i));
        merge<kCount, Mirrors>(vectors);
#pragma GCC unroll 8
        for (std::size_t i = 0; i < kCount; ++i) hn::Store(vectors[i], kTag, at(i));
      }
    }
  }

  /// A whole merge in each group of 2^`stages` rows.
  template <bool Mirrors>
  static void merge_rows(Key* table, std::size_t rows, int stages) {
    const int odd = (stages - 1) % kPassStages + 1;
    constexpr std::array kPasses{pass<1, Mirrors>, pass<2, Mirrors>, pass<3, Mirrors>};
    kPasses[odd - 1](table, rows, std::size_t{1} << stages);
    for (stages -= odd; stages > 0; stages -= kPassStages) {
      pass<kPassStages, false>(table, rows, std::size_t{1} << stages);
    }
  }

  template <std::size_t Group>
  static HWY_INLINE Vector mirrored(Vector vector) {
    if constexpr (Group == 1) return vector;
    if constexpr (Group == 2) return hn::Reverse2(kTag, vector);
    if constexpr (Group == 4) return hn::Reverse4(kTag, vector);
    if constexpr (Group == 8) return hn::Reverse8(kTag, vector);
    if constexpr (Group == 16) return hn::Reverse(kTag, vector);
  }

  /// `front` in the lower half of each group of lanes, and `back` in the upper.
  template <std::size_t Group>
  static HWY_INLINE Vector halves(Vector front, Vector back) {
    if constexpr (Group == 2) return hn::OddEven(back, front);
    return hn::IfThenElse(hn::TestBit(hn::Iota(kTag, 0), hn::Set(kTag, Group / 2)), back, front);
  }

  template <std::size_t Group>
  static HWY_INLINE Vector merge_within(Vector low) {
    if constexpr (Group == 1) {
      return low;
    } else {
      Vector high = mirrored<Group / 2>(mirrored<Group>(low));
      order(low, high);
      return merge_within<Group / 2>(halves<Group>(low, high));
    }
  }

  /// The stages of a merge that compare one lane with another, for a row and its mirror image.
  template <std::size_t Group>
  static HWY_INLINE void merge_across(Vector& top, Vector& bottom) {
    Vector low = top;
    Vector high = mirrored<Group>(bottom);
    order(low, high);
    top = merge_within<Group / 2>(halves<Group>(low, high));
    bottom = merge_within<Group / 2>(mirrored<Group>(halves<Group>(high, low)));
  }

  /// Merges the columns in groups of `Group`, and then in ever larger ones.
  template <std::size_t Group>
  static void merge_lanes(Key* table, std::size_t rows) {
    if constexpr (Group <= kLanes) {
      for (Key *top = table, *bottom = table + (rows - 1) * kLanes; top < bottom;
           top += kLanes, bottom -= kLanes) {
        Vector low = hn::Load(kTag, top);
        Vector high = hn::Load(kTag, bottom);
        merge_across<Group>(low, high);
        hn::Store(low, kTag, top);
        hn::Store(high, kTag, bottom);
      }
      merge_rows<false>(table, rows, std::countr_zero(rows));
      merge_lanes<2 * Group>(table, rows);
    }
  }

  static void write_columns(const Key* table, std::size_t rows, std::span<Key> keys) {
    for (std::size_t row = 0; row < rows; row += kLanes) {
      Vector vectors[kLanes];
#pragma GCC unroll 16
      for (std::size_t i = 0; i < kLanes; ++i)
        vectors[i] = hn::Load(kTag, table + (row + i) * kLanes);
      write_square(vectors, row, rows, keys);
    }
  }

  /// Writes the table's rows from `row` on, as many as a vector has lanes.
  static HWY_INLINE void write_square(Vector* vectors, std::size_t row, std::size_t rows,
                                      std::span<Key> keys) {
#pragma GCC unroll 4
    for (std::size_t round = 1; round < kLanes; round *= 2) {  // Together, a transposition.
      Vector dealt[kLanes];
#pragma GCC unroll 8
      for (std::size_t i = 0; i < kLanes / 2; ++i) {
        dealt[i] = hn::ConcatEven(kTag, vectors[2 * i + 1], vectors[2 * i]);
        dealt[kLanes / 2 + i] = hn::ConcatOdd(kTag, vectors[2 * i + 1], vectors[2 * i]);
      }
#pragma GCC unroll 16
      for (std::size_t i = 0; i < kLanes; ++i) vectors[i] = dealt[i];
    }
#pragma GCC unroll 16
    for (std::size_t lane = 0; lane < kLanes; ++lane) {
      const std::size_t at = lane * rows + row;
      if (at + kLanes <= keys.size()) {
        hn::StoreU(vectors[lane], kTag, &keys[at]);
      } else if (at < keys.size()) {
        hn::StoreN(vectors[lane], kTag, &keys[at], keys.size() - at);
      }
    }
  }
};

}  // namespace gemcut::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
