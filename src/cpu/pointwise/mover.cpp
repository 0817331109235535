// Most shuffles work on 16 bytes, which every processor does quickly, and which keeps up with
// memory. A run's last vector overlaps the one before it, so nothing outside the sheet is written.

#include "cpu/pointwise/mover.h"

#include <bit>
#include <cstring>

#include "cpu/highway_targets.h"
#include "cpu/skeletons/items.h"
#include "cpu/skeletons/prefetch.h"
#include "cpu/skeletons/runs.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/pointwise/mover.cpp"
#include <hwy/foreach_target.h>
// Highway's other headers must follow that one.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace gemcut::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using enum Sheet::Operand;

template <class Bits>
inline constexpr std::int64_t kLanes = 16 / sizeof(Bits);

/// A loop over fewer elements is mostly its own set-up.
constexpr std::int64_t kShort = 12;

/// For a `count` of at least `lanes`.
template <class Visit>
HWY_INLINE void for_each_vector(std::int64_t count, std::int64_t lanes, const Visit& visit) {
  for (std::int64_t i = 0; i < count; i += lanes) visit(std::min(i, count - lanes));
}

template <class Bits, class Visit>
HWY_INLINE void for_each_line(const Sheet sheet, void* to, const void* from, const Visit& visit) {
  for (std::int64_t line = 0; line < sheet.lines; ++line) {
    visit(static_cast<Bits*>(to) + line * sheet.across[kTo],
          static_cast<const Bits*>(from) + line * sheet.across[kFrom]);
  }
}

template <class Bits>
void move_elements(const Sheet& given, void* to, const void* from) {
  const Sheet sheet = given;
  // A few lines may share their cache lines, so they go a piece at a time.
  const std::int64_t piece = sheet.lines > 1 && sheet.lines < kShort ? 128 : sheet.length;
  for (std::int64_t first = 0; first < sheet.length; first += piece) {
    const std::int64_t end = std::min(first + piece, sheet.length);
    for_each_line<Bits>(sheet, to, from, [&](Bits* own, const Bits* source) {
#pragma GCC unroll 4
      for (std::int64_t i = first; i < end; ++i)
        own[i * sheet.along[kTo]] = source[i * sheet.along[kFrom]];
    });
  }
}

template <class Bits>
void move_runs(const Sheet& sheet, void* to, const void* from) {
  const std::int64_t bytes = sheet.length * sizeof(Bits);
  if (bytes > 128) {
    // The processor doesn't foresee a jump to the next run.
    const std::int64_t ahead = ceil_div<std::int64_t>(2048, bytes) * sizeof(Bits);
    const Offsets<2> across = sheet.across;
    return for_each_line<Bits>(sheet, to, from, [&](Bits* own, const Bits* source) HWY_ATTR {
      auto* const run = reinterpret_cast<std::byte*>(own);
      for (std::int64_t at = 0;
           at < std::min<std::int64_t>(bytes, 1024) && across[kTo] != sheet.length; at += 64)
        prefetch_unchecked(run, ahead * across[kTo] + at);
      copy_forwards(run, reinterpret_cast<const std::byte*>(source), bytes);
    });
  }
  with_copy_of(bytes, false, [&](auto copy) HWY_ATTR {
    for_each_line<Bits>(sheet, to, from, [&](Bits* own, const Bits* source) HWY_ATTR {
      copy(reinterpret_cast<std::byte*>(own), reinterpret_cast<const std::byte*>(source));
    });
  });
}

template <class Bits, int Bytes>
void splat(const Sheet& sheet, void* to, const void* from) {
  const hn::CappedTag<Bits, Bytes / sizeof(Bits)> d;
  const std::int64_t length = sheet.length;
  for_each_line<Bits>(sheet, to, from, [&](Bits* own, const Bits* source) HWY_ATTR {
    const auto same = hn::Set(d, *source);
    for_each_vector(length, hn::MaxLanes(d),
                    [&](std::int64_t i) HWY_ATTR { hn::StoreU(same, d, own + i); });
  });
}

/// One run of `Words` words fills the sheet, which is contiguous and holds at least one vector.
template <int Words>
void repeat(const Sheet& sheet, void* to, const void* from) {
  const hn::CappedTag<std::uint32_t, 16> d;
  constexpr int kSize = hn::MaxLanes(d);
  constexpr int kPeriod = kSize / Words * Words;
  static constexpr auto kCycle = [] {
    std::array<std::uint32_t, kSize + Words> cycle{};
    for (int i = 0; i < kSize + Words; ++i) cycle[i] = i % Words;
    return cycle;
  }();
  const auto run = hn::LoadN(d, static_cast<const std::uint32_t*>(from), Words);
  const auto from_word = [&](int word) HWY_ATTR {
    return hn::TableLookupLanes(run, hn::SetTableIndices(d, &kCycle[word]));
  };
  auto* const words = static_cast<std::uint32_t*>(to);
  const std::int64_t last = sheet.lines * Words - kSize;
  const auto pattern = from_word(0);
  for (std::int64_t i = 0; i < last; i += kPeriod) hn::StoreU(pattern, d, words + i);
  hn::StoreU(from_word((Words - kSize % Words) % Words), d, words + last);
}

/// Each element of a contiguous run fills a line of `Length`, and the lines are contiguous too.
template <class Bits, int Length>
void spread(const Sheet& sheet, void* to, const void* from) {
  const hn::CappedTag<Bits, 16> d;
  constexpr int kSize = hn::MaxLanes(d);
  static constexpr auto kSources = [] {
    std::array<Bits, kSize * Length> sources{};
    for (int i = 0; i < kSize * Length; ++i) sources[i] = i / Length;
    return sources;
  }();
  for_each_vector(sheet.lines, kSize, [&](std::int64_t line) HWY_ATTR {
    const auto elements = hn::LoadU(d, static_cast<const Bits*>(from) + line);
#pragma GCC unroll 8
    for (int i = 0; i < Length; ++i) {
      hn::StoreU(hn::TableLookupLanes(elements, hn::SetTableIndices(d, &kSources[i * kSize])), d,
                 static_cast<Bits*>(to) + line * Length + i * kSize);
    }
  });
}

template <class Bits, int Bytes>
void reverse(const Sheet& sheet, void* to, const void* from) {
  const hn::CappedTag<Bits, Bytes / sizeof(Bits)> d;
  constexpr std::int64_t kSize = hn::MaxLanes(d);
  const std::int64_t length = sheet.length;
  for_each_line<Bits>(sheet, to, from, [&](Bits* own, const Bits* source) HWY_ATTR {
    for_each_vector(length, kSize, [&](std::int64_t i) HWY_ATTR {
      hn::StoreU(hn::Reverse(d, hn::LoadU(d, source - i - (kSize - 1))), d, own + i);
    });
  });
}

/// Each line takes one element from each of `Planes` contiguous runs.
template <class Bits, int Planes>
void interleave(const Sheet& sheet, void* to, const void* from) {
  const hn::Full128<Bits> d;
  const std::int64_t pitch = sheet.along[kFrom];
  for_each_vector(sheet.lines, kLanes<Bits>, [&](std::int64_t i) HWY_ATTR {
    const auto plane = [&](int number) HWY_ATTR {
      return hn::LoadU(d, static_cast<const Bits*>(from) + number * pitch + i);
    };
    Bits* const own = static_cast<Bits*>(to) + Planes * i;
    if constexpr (Planes == 2) hn::StoreInterleaved2(plane(0), plane(1), d, own);
    if constexpr (Planes == 3) hn::StoreInterleaved3(plane(0), plane(1), plane(2), d, own);
    if constexpr (Planes == 4)
      hn::StoreInterleaved4(plane(0), plane(1), plane(2), plane(3), d, own);
  });
}

/// The reverse, for all planes or else for the first of each line.
template <class Bits, int Planes, bool TakesAll>
void deinterleave(const Sheet& given, void* to, const void* from) {
  const hn::Full128<Bits> d;
  Sheet sheet = given;
  if (TakesAll) sheet.lines = 1;
  // The last element may have no others after it.
  const std::int64_t whole = sheet.length - (TakesAll ? 0 : 1);
  for_each_line<Bits>(sheet, to, from, [&](Bits* own, const Bits* source) HWY_ATTR {
    for_each_vector(whole, kLanes<Bits>, [&](std::int64_t i) HWY_ATTR {
      std::array<hn::Vec128<Bits>, 4> planes;
      auto& [p0, p1, p2, p3] = planes;
      if constexpr (Planes == 2) hn::LoadInterleaved2(d, source + Planes * i, p0, p1);
      if constexpr (Planes == 3) hn::LoadInterleaved3(d, source + Planes * i, p0, p1, p2);
      if constexpr (Planes == 4) hn::LoadInterleaved4(d, source + Planes * i, p0, p1, p2, p3);
      for (int k = 0; k < (TakesAll ? Planes : 1); ++k)
        hn::StoreU(planes[k], d, own + k * sheet.across[kTo] + i);
    });
    if (!TakesAll) own[whole] = source[Planes * whole];
  });
}

/// Reads a few of the source's runs at a time, to their ends.
template <class Bits>
void transpose(const Sheet& given, void* to, const void* from) {
  const hn::Full128<Bits> d;
  constexpr int kSide = kLanes<Bits>;
  constexpr int kRowsAhead = 16;
  const Sheet sheet = given;
  for_each_vector(sheet.length, kSide, [&](std::int64_t column) HWY_ATTR {
    const Bits* const source = static_cast<const Bits*>(from) + column * sheet.along[kFrom];
    for_each_vector(sheet.lines, kSide, [&](std::int64_t line) HWY_ATTR {
      std::array<hn::Vec128<Bits>, kSide> rows;
      // Each iteration prefetches its share of a later group's cache lines.
      for (int i = 0; i < std::max(kSide / 4, 1); ++i) {
        const std::int64_t row = kRowsAhead + (line / kSide % 4 * (kSide / 4) + i);
        prefetch_unchecked(reinterpret_cast<const std::byte*>(source + line),
                           row * sheet.along[kFrom] * sizeof(Bits));
      }
      for (int i = 0; i < kSide; ++i)
        rows[i] = hn::LoadU(d, source + i * sheet.along[kFrom] + line);
#pragma GCC unroll 4
      for (int round = 1; round < kSide; round *= 2) {
        const auto before = rows;
        for (int i = 0; i < kSide / 2; ++i) {
          rows[2 * i] = hn::InterleaveLower(d, before[i], before[i + kSide / 2]);
          rows[2 * i + 1] = hn::InterleaveUpper(d, before[i], before[i + kSide / 2]);
        }
      }
      for (int i = 0; i < kSide; ++i)
        hn::StoreU(rows[i], d, static_cast<Bits*>(to) + (line + i) * sheet.across[kTo] + column);
    });
  });
}

/// Broadcasts along or across a short last dimension, into a contiguous sheet.
template <class Bits>
MoveSheet broadcast_kernel_for(const Sheet& sheet) {
  const auto& [length, along, lines, across] = sheet;
  if (across[kTo] != length || lines < 8) return nullptr;
  if constexpr (sizeof(Bits) == 4) {
    if (along[kFrom] == 0 && across[kFrom] == 1 && lines >= 16 && (length == 3 || length == 8))
      return length == 3 ? spread<Bits, 3> : spread<Bits, 8>;
  }
  if (sizeof(Bits) < 4 || along[kFrom] != 1 || across[kFrom] != 0) return nullptr;
  const std::int64_t words = length * sizeof(Bits) / 4;
  if (words == 2) return repeat<2>;
  if (words == 3) return repeat<3>;
  return words == 4 ? repeat<4> : nullptr;
}

template <class Bits>
MoveSheet vector_kernel_for(const Sheet& sheet) {
  constexpr std::array kInterleaving{interleave<Bits, 2>, interleave<Bits, 3>, interleave<Bits, 4>};
  constexpr std::array kToPlanes{deinterleave<Bits, 2, true>, deinterleave<Bits, 3, true>,
                                 deinterleave<Bits, 4, true>};
  constexpr std::array kToOnePlane{deinterleave<Bits, 2, false>, deinterleave<Bits, 3, false>,
                                   deinterleave<Bits, 4, false>};
  const auto& [length, along, lines, across] = sheet;
  const std::int64_t step = along[kFrom];
  if (along[kTo] != 1) return nullptr;
  if (const MoveSheet kernel = broadcast_kernel_for<Bits>(sheet)) return kernel;
  if (step == 1) return move_runs<Bits>;
  const bool has_columns = across[kFrom] == 1 && lines >= kLanes<Bits>;
  if (has_columns && length >= 2 && length <= 4 && across[kTo] == length)
    return kInterleaving.at(length - 2);
  if (step == 0 && length * sizeof(Bits) >= 8) {
    if (length * sizeof(Bits) >= 64) return splat<Bits, 64>;
    return length >= kLanes<Bits> ? splat<Bits, 16> : splat<Bits, 8>;
  }
  if (length < kLanes<Bits>) return nullptr;
  if (step == -1) return length * sizeof(Bits) >= 64 ? reverse<Bits, 64> : reverse<Bits, 16>;
  if (step >= 2 && step <= 4 && lines == step && across[kFrom] == 1) return kToPlanes.at(step - 2);
  if (has_columns) return transpose<Bits>;
  return step >= 2 && step <= 4 && length > kLanes<Bits> ? kToOnePlane.at(step - 2) : nullptr;
}

MoveSheet choose(Sheet& sheet, int width) {
  return with_width(width, [&]<class Bits>(Bits) {
    if (const MoveSheet kernel = vector_kernel_for<Bits>(sheet)) return kernel;
    if (sheet.length < kShort && sheet.lines > sheet.length)
      sheet = {sheet.lines, sheet.across, sheet.length, sheet.along};
    return move_elements<Bits>;
  });
}

}  // namespace
}  // namespace gemcut::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gemcut::cpu {

MoveSheet kernel_for(Sheet& sheet, int width, Isa isa) {
  return GEMCUT_FOR_ISA(isa, choose)(sheet, width);
}

}  // namespace gemcut::cpu
#endif
