// The loops here use no comparisons, so that the compiler makes vectors of them at any width.

#include "gemcut/detail/ties.h"

#include <atomic>

#include "core/floats.h"
#include "core/key_codec.h"
#include "core/rows.h"
#include "cpu/copy_rows.h"
#include "cpu/skeletons/tiles.h"
#include "gemcut/detail/layout.h"

namespace gemcut::detail {
namespace {

constexpr std::int64_t kGrain = 1 << 15;

/// Tests that answer in the top bit.
template <class Bits>
struct Tests {
  static constexpr Bits kTop = Bits{1} << (8 * sizeof(Bits) - 1);

  Bits magnitude_mask;
  Bits infinity;

  explicit Tests(const KeyCodec& codec)
      : magnitude_mask(static_cast<Bits>(codec.is_float() ? codec.magnitude_mask : -1)),
        infinity(static_cast<Bits>(codec.max_magnitude)) {}

  static Bits is_zero(Bits bits) { return static_cast<Bits>(bits - 1) & static_cast<Bits>(~bits); }
  [[nodiscard]] Bits is_nan(Bits bits) const { return infinity - (bits & magnitude_mask); }
  [[nodiscard]] Bits are_equal(Bits a, Bits b) const {
    return is_zero(a ^ b) | is_zero((a | b) & magnitude_mask);
  }
};

/// Gathers `test(offset)` along a line.
template <class Bits>
Bits gathered(std::int64_t length, std::int64_t step, const auto& test) {
  Bits found = 0;
  if (step == 1) {
    for (std::int64_t i = 0; i < length; ++i) found |= test(i);
  } else {
    for (std::int64_t i = 0; i < length; ++i) found |= test(i * step);
  }
  return found;
}

template <class Bits>
bool has_equal_neighbours(const Bits* first, std::int64_t pairs, std::int64_t step,
                          Tests<Bits> tests) {
  return gathered<Bits>(pairs, step, [=](std::int64_t at) {
           return tests.are_equal(first[at], first[at + step]);
         }) >= tests.kTop;
}

/// NaNs lie at one end.
template <class Bits>
bool has_nans(const Bits* row, const Rows& rows, std::int64_t count, const KeyCodec& codec) {
  return rows.length >= count && (codec.is_nan(row[(count - 1) * rows.step]) ||
                                  codec.is_nan(row[(rows.length - count) * rows.step]));
}

/// A quick first look, in the order of memory, since most data has no ties at all.
template <class Bits>
bool has_any_equal_neighbours(const View& sorted, int axis, Tests<Bits> tests,
                              const cpu::Workers& workers) {
  Dims sizes = sorted.sizes();
  if (--sizes[axis] == 0) return false;
  const std::int64_t distance = sorted.strides()[axis];
  // Dense rows are read as one: a false alarm is rare, and short lines are slow.
  const Loop<1> loop = in_memory_order(
      even_spacing(sorted) == 1 && distance > 0
          ? View(sorted.data(), sorted.dtype(), {sorted.element_count() - distance}, {1},
                 sorted.device())
          : View(sorted.data(), sorted.dtype(), sizes, sorted.strides(), sorted.device()));
  std::atomic<bool> has_any = false;
  cpu::for_each_tile(
      loop, cpu::TileShape::of(loop, kGrain), workers, [&](const cpu::Tile<1>& tile) {
        for (std::int64_t line = 0; line < tile.lines && !has_any; ++line) {
          const Bits* const first =
              static_cast<const Bits*>(sorted.data()) + tile.start[0] + line * tile.across[0];
          const auto test = [=](std::int64_t at) {
            return tests.are_equal(first[at], first[at + distance]);
          };
          if (gathered<Bits>(tile.length, tile.along[0], test) >= tests.kTop) has_any = true;
        }
      });
  return has_any;
}

}  // namespace

std::int64_t count_tied_rows(const View& sorted, int axis, bool any_nan_ties, const View* flags,
                             const Context& context) {
  if (sorted.element_count() == 0) return 0;
  const KeyCodec codec = KeyCodec::of(sorted.dtype(), false);
  const MemoryOrder order(sorted);
  const Rows rows = Rows::along(sorted, axis, order);
  const Rows marks = flags != nullptr ? Rows::along(*flags, axis, order) : Rows{};
  const cpu::Workers workers = cpu::Workers(context).at_most(sorted.element_count() / kGrain);
  std::atomic<std::int64_t> count = 0;
  with_width(rows.width, [&]<class Bits>(Bits) {
    const Tests<Bits> tests(codec);
    const bool may_be_equal = has_any_equal_neighbours(sorted, axis, tests, workers);
    const cpu::Workers team = workers.at_most(rows.count);
    team.run([&](int worker) {
      const cpu::Range share = team.share(worker, rows.count);
      std::int64_t own = 0;
      for (std::int64_t number = share.begin; number < share.end; ++number) {
        const Bits* const row = rows.elements<Bits>() + rows.offset(number);
        const bool is_tied =
            has_nans(row, rows, any_nan_ties ? 1 : 2, codec) ||
            (may_be_equal && has_equal_neighbours(row, rows.length - 1, rows.step, tests));
        own += is_tied ? 1 : 0;
        if (marks) marks.elements<bool>()[marks.offset(number)] = is_tied;
      }
      count += own;
    });
  });
  return count;
}

void copy_columns(const View& from, int axis, std::int64_t first, const View& to,
                  const Context& context) {
  if (to.element_count() == 0) return;
  const MemoryOrder order(from);
  const Rows target = Rows::along(to, axis, order);
  Rows source = Rows::along(from, axis, order);
  source.data = source.elements<std::byte>() + first * source.step * source.width;
  source.length = target.length;
  cpu::copy_rows(source, target, cpu::Workers(context));
}

Lookalikes find_lookalikes(const View& view, const Context& context) {
  if (!is_float(view.dtype()) || view.element_count() == 0) return {};
  const Loop<1> loop = in_memory_order(view);
  const cpu::Workers workers = cpu::Workers(context).at_most(loop.count / kGrain);
  enum : std::uint8_t { kNan = 1, kZero = 2, kNegativeZero = 4 };
  std::atomic<unsigned> found = 0;
  with_width(size_of(view.dtype()), [&]<class Bits>(Bits) {
    const Tests<Bits> tests(KeyCodec::of(view.dtype(), false));
    cpu::for_each_tile(
        loop, cpu::TileShape::of(loop, kGrain), workers, [&](const cpu::Tile<1>& tile) {
          for (std::int64_t line = 0; line < tile.lines; ++line) {
            const Bits* const first =
                static_cast<const Bits*>(view.data()) + tile.start[0] + line * tile.across[0];
            const auto has = [&](const auto& test) {
              return gathered<Bits>(tile.length, tile.along[0],
                                    [=](std::int64_t at) { return test(first[at]); }) >= tests.kTop;
            };
            if (!has([=](Bits bits) {
                  return tests.is_nan(bits) | tests.is_zero(bits & tests.magnitude_mask);
                }))
              continue;
            if (has([=](Bits bits) { return tests.is_nan(bits); })) found |= kNan;
            if (has(tests.is_zero)) found |= kZero;
            if (has([=](Bits bits) { return tests.is_zero(bits ^ tests.kTop); }))
              found |= kNegativeZero;
          }
        });
  });
  return {.has_nan = (found & kNan) != 0,
          .has_zero = (found & kZero) != 0,
          .has_negative_zero = (found & kNegativeZero) != 0};
}

}  // namespace gemcut::detail
