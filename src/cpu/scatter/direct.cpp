#include "cpu/scatter/direct.h"

#include <array>

#include "cpu/isa.h"
#include "cpu/skeletons/groups.h"
#include "cpu/skeletons/lookups.h"
#include "cpu/skeletons/prefetch.h"

namespace gemcut::cpu {
namespace {

using enum ScatterProblem::Operand;

constexpr int kGroup = kLinesInTurn;
constexpr std::int64_t kLongestShortLine = 128;

template <DType Kind>
struct Half {
  std::uint16_t bits;
};

/// Converting float16 without F16C would cost more than all else, so this needs AVX2.
template <DType Kind>
float number_in(Half<Kind> half) {
#ifdef __x86_64__
  if constexpr (Kind == DType::float16) {
    auto number = same_bits<float>(std::uint32_t{half.bits});
    asm("vcvtph2ps %0, %0" : "+x"(number));  // This file is compiled only for the baseline.
    return number;
  }
#endif
  return float_from(Kind, half.bits);
}
auto number_in(auto number) { return number; }

template <Combine How, class T, class Source>
T combined(T own, Source update) {
  if constexpr (How == Combine::assign) {
    return update;
  } else if constexpr (How == Combine::sum) {
    return own + number_in(update);
  } else if constexpr (std::is_class_v<T>) {
    const float held = number_in(own);
    const float sent = number_in(update);
    const int wins = static_cast<int>(How == Combine::max ? held < sent : sent < held) |
                     static_cast<int>(std::isnan(sent));
    return {static_cast<std::uint16_t>(own.bits ^ ((own.bits ^ update.bits) & -wins))};
  } else {
    if constexpr (std::is_floating_point_v<T>) {
      if (std::isnan(update)) [[unlikely]] {
        return update;
      }
    }
    return How == Combine::max ? std::max(own, update) : std::min(own, update);
  }
}

/// Out of line, so that the loops keep their registers.
[[gnu::noinline, gnu::cold]] std::int64_t position_of_unusual(std::int64_t index,
                                                              const Lookup& lookup) {
  return position_of(index, lookup);
}

/// `bound` is the lookup's, which the caller keeps in a register.
template <class Index>
std::int64_t position_at(const Index* place, std::uint64_t bound, const Lookup& lookup) {
  const std::int64_t index = load_once(place);
  return static_cast<std::uint64_t>(index) < bound ? index : position_of_unusual(index, lookup);
}

/// Where a line has got to in each operand, and how to make its next update.
template <Combine How, class T, class Index, int Length, class Source>
struct Cursor {
  static constexpr std::int64_t kItemBytes = Length * sizeof(T);
  static constexpr std::int64_t kSourceBytes = Length * sizeof(Source);

  std::byte* to;
  const std::byte* from;
  const Index* index;

  [[nodiscard]] Cursor moved(const Offsets<3>& step, std::int64_t times) const {
    return {to + times * step[kOutput], from + times * step[kSource],
            index + times * step[kIndices]};
  }

  void update(std::int64_t offset) const {
    const auto item = *reinterpret_cast<const std::array<Source, Length>*>(from);
    auto& own = *reinterpret_cast<std::array<T, Length>*>(to + offset);
    for (int i = 0; i < Length; ++i) own[i] = combined<How>(own[i], item[i]);
  }
};

/// Makes `count` groups of `Size` updates. A group's indices are all read first, for the reason in
/// groups.h.
template <int Size, bool SharesIndex, class Place>
[[gnu::noinline]] void update_groups(const Lookup& lookup, Place place, const Offsets<3> within,
                                     const Offsets<3> between, std::int64_t count) {
  constexpr std::int64_t kGroupsAhead = 128;
  const auto bound = static_cast<std::uint64_t>(lookup.bound);
  const std::int64_t stride = lookup.stride;
  for (; count > 0; --count, place = place.moved(between, 1)) {
    std::array<std::int64_t, Size> offsets;
#pragma GCC unroll 4
    for (int i = 0; i < (SharesIndex ? 1 : Size); ++i)
      offsets[i] = stride * position_at(place.moved(within, i).index, bound, lookup);
    if constexpr (Size > 1 && !SharesIndex) {
      prefetch_unchecked(place.from, kGroupsAhead * between[kSource]);
      prefetch_unchecked(reinterpret_cast<const std::byte*>(place.index),
                         kGroupsAhead * between[kIndices] * sizeof(*place.index));
    }
#pragma GCC unroll 4
    for (int i = 0; i < Size; ++i) place.moved(within, i).update(offsets[SharesIndex ? 0 : i]);
  }
}

/// The commonest lines, whose table, source and indices are all contiguous. They have constant
/// steps, so there are registers for longer groups. In short lines, prefetches would be most of the
/// work.
template <bool AreShort, class Place>
[[gnu::noinline]] void update_dense_lines(const Lookup& lookup, Place line, std::int64_t length,
                                          const Offsets<3> across, std::int64_t lines) {
  constexpr std::int64_t kAhead = 512;
  const auto bound = static_cast<std::uint64_t>(lookup.bound);
  for (; lines > 0; --lines, line = line.moved(across, 1)) {
    const auto find = [&, indices = line.index](std::int64_t i) {
      return position_at(indices + i, bound, lookup);
    };
    in_groups<AreShort ? 4 : 8>(
        length, find, [place = line](int in_group, std::int64_t position) mutable {
          if (!AreShort && in_group == 0) {
            prefetch_unchecked(place.from, kAhead * Place::kSourceBytes);
            prefetch_unchecked(reinterpret_cast<const std::byte*>(place.index),
                               kAhead * sizeof(*place.index));
          }
          place.update(position * Place::kItemBytes);
          place = place.moved({0, Place::kSourceBytes, 1}, 1);
        });
  }
}

/// Whether neighbours among contiguous indices are often equal.
template <class Index>
bool seems_to_repeat(const Index* indices, std::int64_t length) {
  int repeats = 0;
  for (std::int64_t i = 1; i < std::min<std::int64_t>(length, 17); ++i)
    repeats += indices[i] == indices[i - 1] ? 1 : 0;
  return length <= 16 || repeats >= 3;
}

template <Combine How, class T, class Index, int Length = 1, class Source = T>
void update_tile(std::byte* output, const Lookup& lookup, const std::byte* source,
                 const Tile<3>& tile) {
  using Place = Cursor<How, T, Index, Length, Source>;
  const auto update = [&](Place start, const Offsets<3>& within, const Offsets<3>& between,
                          std::int64_t count) {
    (within[kIndices] == 0
         ? update_groups<kGroup, true, Place>
         : update_groups<kGroup, false, Place>)(lookup, start, within, between, count);
  };
  Place line =
      Place{output, source, static_cast<const Index*>(lookup.indices)}.moved(tile.start, 1);
  std::int64_t left = tile.lines;
  const bool is_dense = tile.along == Offsets<3>{0, Place::kSourceBytes, 1} &&
                        (lookup.stride == Place::kItemBytes || lookup.bound == 1);
  if (is_dense && tile.length <= kLongestShortLine && (How == Combine::assign || lookup.bound > 2))
    return update_dense_lines<true>(lookup, line, tile.length, tile.across, left);
  // An update must wait for the one before it if both have the same place. Updates of different
  // lines never do, so a group may take one from each line.
  const bool may_wait =
      How != Combine::assign && (!is_dense || seems_to_repeat(line.index, tile.length));
  if (tile.along[kOutput] == 0 && tile.across[kOutput] != 0 &&
      (may_wait || tile.across[kIndices] == 0)) {
    for (; left >= kGroup; left -= kGroup, line = line.moved(tile.across, kGroup))
      update(line, tile.across, tile.along, tile.length);
  }
  if (is_dense) return update_dense_lines<false>(lookup, line, tile.length, tile.across, left);
  const std::int64_t whole = tile.length / kGroup * kGroup;
  for (; left > 0; --left, line = line.moved(tile.across, 1)) {
    update(line, tile.along, Offsets<3>{}.moved(tile.along, kGroup), whole / kGroup);
    if (whole < tile.length)
      update_groups<1, true>(lookup, line.moved(tile.along, whole), {}, tile.along,
                             tile.length - whole);
  }
}

/// To save build time, narrow dtypes have kernels only for 64-bit indices.
template <Combine How, class Index>
UpdateTile extreme_kernel_for(DType dtype) {
  using enum DType;
  if (dtype == float32) return update_tile<How, float, Index>;
  if (dtype == float64) return update_tile<How, double, Index>;
  if (dtype == int32) return update_tile<How, std::int32_t, Index>;
  if (dtype == int64) return update_tile<How, std::int64_t, Index>;
  if constexpr (sizeof(Index) == 8) {
    if (dtype == uint8) return update_tile<How, std::uint8_t, Index>;
    if (dtype == float16) return update_tile<How, Half<float16>, Index>;
    if (dtype == bfloat16) return update_tile<How, Half<bfloat16>, Index>;
  }
  return nullptr;
}

UpdateTile float32_kernel_for(const ScatterProblem& problem) {
  using enum DType;
  if (problem.combine != Combine::sum || problem.item_length > 1 || problem.lookups[0].is_narrow)
    return nullptr;
  return problem.dtype == float16
             ? update_tile<Combine::sum, float, std::int64_t, 1, Half<float16>>
             : update_tile<Combine::sum, float, std::int64_t, 1, Half<bfloat16>>;
}

template <class Index>
UpdateTile kernel_for(Combine combine, DType dtype, std::int64_t item_length) {
  using enum Combine;
  constexpr std::array<UpdateTile, 4> kFloatSums{
      update_tile<sum, float, Index, 1>, update_tile<sum, float, Index, 2>,
      update_tile<sum, float, Index, 3>, update_tile<sum, float, Index, 4>};
  if (combine == sum && dtype == DType::float32 && item_length <= std::ssize(kFloatSums))
    return kFloatSums.at(item_length - 1);
  if (item_length > 1 || combine == product || dtype == DType::boolean) return nullptr;
  if (combine == max) return extreme_kernel_for<max, Index>(dtype);
  if (combine == min) return extreme_kernel_for<min, Index>(dtype);
  if (combine == sum && is_float(dtype))
    return dtype == DType::float64 ? update_tile<sum, double, Index> : nullptr;
  return with_width(size_of(dtype), [&]<class Bits>(Bits) -> UpdateTile {
    return combine == sum ? update_tile<sum, Bits, Index> : update_tile<assign, Bits, Index>;
  });
}

/// A batch keeps the sum of such updates in a register.
bool seem_to_have_one_place(const ScatterProblem& problem) {
  const std::int64_t count = problem.loop.count;
  const std::int64_t step = problem.loop.axes[0].step[kIndices];
  if (count <= 1024 || problem.loop.rank > 1 || problem.loop.axes[0].step[kOutput] != 0)
    return false;
  bool is_one = false;
  with_indices(problem.lookups[0], [&](const auto* indices) {
    is_one = indices[0] == indices[count / 2 * step] && indices[0] == indices[(count - 1) * step];
  });
  return is_one;
}

}  // namespace

UpdateTile direct_kernel_for(const ScatterProblem& problem) {
  constexpr std::int64_t kCachedBytes = 1 << 20;
  const auto& line = problem.loop.axes[0];
  const bool moves_whole_lines = line.step[kIndices] == 0 && line.size >= 12;
  if (problem.lookup_count != 1 || problem.scale != 1 || problem.skips ||
      (problem.table_bytes() > kCachedBytes && !moves_whole_lines) ||
      (problem.combine != Combine::assign && seem_to_have_one_place(problem)))
    return nullptr;
  if (problem.dtype == DType::float16 && problem.combine != Combine::assign &&
      detail::active_isa() < Isa::avx2)
    return nullptr;
  if (problem.rounds_once) return float32_kernel_for(problem);
  return (problem.lookups[0].is_narrow
              ? kernel_for<std::int32_t>
              : kernel_for<std::int64_t>)(problem.combine, problem.dtype, problem.item_length);
}

}  // namespace gemcut::cpu
