// Moves the marked items. Single elements go a vector at a time. Anything else goes by a list of a
// chunk's marks, which all the lines that the mask applies to share.

#include "cpu/mask/variants.h"
#include "cpu/mask/vector_kernels.h"
#include "cpu/skeletons/items.h"
#include "cpu/skeletons/prefetch.h"

namespace gemcut::cpu {
namespace {

using enum PackProblem::Operand;

/// Some 3 us of copying.
constexpr std::int64_t kGrainBytes = 64 << 10;

std::int64_t trues_up_to(const Marks& marks, std::int64_t chunk) {
  return chunk < marks.chunks() ? marks.trues_before(chunk) : marks.tile_starts[marks.tiles()];
}

/// Offsets in the full array, and then a few more to prefetch by.
constexpr int kItemsAhead = 16;
using Places = std::array<std::int64_t, Marks::kChunk + kItemsAhead>;

template <class Copy>
[[gnu::noinline]] void move_listed(const PackProblem& problem, std::byte* full, std::byte* packed,
                                   const std::int64_t* places, std::int64_t count, Copy copy) {
  const std::int64_t step = problem.packed_step;
  const std::int64_t item_bytes = problem.item_bytes;
  const bool unpacks = problem.unpacks;
  for (std::int64_t i = 0; i < count; ++i, packed += step) {
    if constexpr (Copy::kIsWide) {
      prefetch_item(full + places[i + kItemsAhead / 4], item_bytes);
    } else {
      __builtin_prefetch(full + places[i + kItemsAhead]);
    }
    unpacks ? copy(full + places[i], packed) : copy(packed, full + places[i]);
  }
}

/// The items of one mark, at some places of a loop.
template <class Copy>
[[gnu::noinline]] void move_along(const Loop<2>& loop, Range part, bool unpacks, std::byte* full,
                                  std::byte* packed, Copy copy) {
  const Offsets<2> step = loop.axes[0].step;
  loop.for_each_line(part.begin, part.size(), [=](auto, Offsets<2> at, auto length) {
    for (; length > 0; --length, at = at.moved(step, 1)) {
      unpacks ? copy(full + at[kFull], packed + at[kPacked])
              : copy(packed + at[kPacked], full + at[kFull]);
    }
  });
}

/// `packed` is the place of the first of the marks.
void move_marks(const PackProblem& problem, std::byte* packed, const std::int64_t* places,
                std::int64_t count, Range lines) {
  const Loop<2>& inner = problem.inner;
  const bool goes_inward =
      inner.axes[0].size >= std::min<std::int64_t>(count, 12) && inner.count > 1;
  with_copy_of(problem.item_bytes, problem.is_boolean, [&](auto copy) {
    // With so few items, setting up each line would cost too much, so the inner loop runs across
    // the lines.
    if (count * inner.count <= 4 && problem.item_bytes <= 32) {
      constexpr std::int64_t kCachedLines = 256;
      for (std::int64_t first = lines.begin; first < lines.end; first += kCachedLines) {
        for (std::int64_t i = 0; i < count * inner.count; ++i) {
          const Offsets<2> at = inner.place_of(i / count);
          move_along(problem.outer, {first, std::min(first + kCachedLines, lines.end)},
                     problem.unpacks, problem.full + at[kFull] + places[i % count],
                     packed + at[kPacked] + i % count * problem.packed_step, copy);
        }
      }
      return;
    }
    problem.outer.for_each_line(lines.begin, lines.size(), [&](auto, Offsets<2> at, auto length) {
      for (; length > 0; --length, at = at.moved(problem.outer.axes[0].step, 1)) {
        for (std::int64_t i = 0; i < (goes_inward ? count : inner.count); ++i) {
          if (goes_inward) {
            move_along(inner, {0, inner.count}, problem.unpacks,
                       problem.full + at[kFull] + places[i],
                       packed + at[kPacked] + i * problem.packed_step, copy);
          } else {
            const Offsets<2> own = at.moved(inner.place_of(i), 1);
            move_listed(problem, problem.full + own[kFull], packed + own[kPacked], places, count,
                        copy);
          }
        }
      }
    });
  });
}

}  // namespace

bool fits_vectors(const PackProblem& problem) {
  const std::int64_t width = problem.item_bytes;
  const auto address_bits = reinterpret_cast<std::intptr_t>(problem.full) |
                            reinterpret_cast<std::intptr_t>(problem.packed);
  std::int64_t step_bits = 0;
  for (const auto& [size, step] : std::span(problem.outer.axes, problem.outer.rank)) {
    step_bits |= step[kFull] | step[kPacked];
  }
  return width <= 8 && std::has_single_bit(static_cast<std::uint64_t>(width)) &&
         (address_bits | step_bits) % width == 0 && (width == 1 || !problem.is_boolean) &&
         problem.inner.count == 1 && problem.places.rank == 1 &&
         problem.places.axes[0].step[0] == width && problem.packed_step == width;
}

void pack_by_vectors(const PackProblem& problem, const Context& context) {
  const Marks& marks = problem.marks;
  const auto width = static_cast<int>(problem.item_bytes);
  const MaskKernels& kernels = MaskKernels::of(width, isa_for(context));
  const Workers workers =
      Workers(context).at_most(problem.outer.count * marks.size * width / kGrainBytes);
  const std::int64_t tiles = marks.tiles();
  Dealer dealer(problem.outer.count * tiles, workers);
  workers.run([&](int worker) {
    dealer.drain(worker, [&](std::int64_t task) {
      const Offsets<2> line = problem.outer.place_of(task / tiles);
      const std::int64_t tile = task % tiles;
      const std::int64_t first = tile * Marks::kTile;
      const std::int64_t before = marks.tile_starts[tile];
      (problem.unpacks ? kernels.unpack : kernels.pack)(
          marks.words + first / 64,
          ceil_div(std::min<std::int64_t>(marks.size - first, Marks::kTile), 64),
          problem.full + line[kFull] + first * width,
          problem.packed + line[kPacked] + before * width, marks.tile_starts[tile + 1] - before,
          problem.is_boolean);
    });
  });
}

void pack_by_lists(const PackProblem& problem, const Context& context) {
  const Marks& marks = problem.marks;
  const MaskKernels& kernels = MaskKernels::of(1, isa_for(context));
  const std::int64_t cost = problem.room * problem.items_per_mark() * (problem.item_bytes + 16);
  const Workers workers = Workers(context).at_most((cost + marks.size / 4) / kGrainBytes);
  // If there are too few chunks for the workers, each is cut into parts: by lines, or else by
  // marks.
  const std::int64_t parts =
      workers.size() > 1 ? ceil_div<std::int64_t>(4 * workers.size(), marks.chunks()) : 1;
  // Lines that interleave are not cut apart, or workers would write to each other's cache lines.
  const bool cuts_lines =
      problem.outer.count >= parts && problem.outer.reach(kFull).extent() >= 256 * parts;
  Dealer dealer(marks.chunks() * parts, workers);
  workers.run([&](int worker) {
    MarkList numbers;
    Places places;
    dealer.drain(worker, [&](std::int64_t task) {
      const std::int64_t chunk = parts > 1 ? task / parts : task;
      const std::int64_t before = marks.trues_before(chunk);
      if (trues_up_to(marks, chunk + 1) == before) return;
      const auto part_of = [&, part = task - chunk * parts](std::int64_t count, bool is_cut) {
        return is_cut && parts > 1 ? Range{count * part / parts, count * (part + 1) / parts}
                                   : Range{0, count};
      };
      const Range own =
          part_of(kernels.list(marks.words + chunk * Marks::kChunkWords, numbers), !cuts_lines);
      if (own.size() == 0) return;
      for (std::int64_t i = 0; i < own.size(); ++i) {
        places[i] = problem.places.place_of(chunk * Marks::kChunk + numbers[own.begin + i])[0];
      }
      std::fill_n(places.begin() + own.size(), kItemsAhead, places[own.size() - 1]);
      move_marks(problem, problem.packed + (before + own.begin) * problem.packed_step,
                 places.data(), own.size(), part_of(problem.outer.count, cuts_lines));
    });
  });
}

}  // namespace gemcut::cpu
