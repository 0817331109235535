// Passes over contiguous elements of any dtype, which `unique` and `mode` share.
#pragma once

#include <array>
#include <mutex>
#include <span>

#include "cpu/sets/variants.h"
#include "cpu/sets/vector_kernels.h"
#include "cpu/workers.h"

namespace gemcut::cpu {

inline constexpr KeyRange kNoKeys{.least = INT64_MAX, .greatest = INT64_MIN};

inline KeyRange joined(KeyRange first, KeyRange second) {
  return {.least = std::min(first.least, second.least),
          .greatest = std::max(first.greatest, second.greatest)};
}

struct Elements {
  const void* data;
  int width;
  const KeyCodec& codec;
  const SetsKernels& kernels;

  static Elements of(const UniqueProblem& problem, const Context& context) {
    return {.data = problem.elements,
            .width = problem.width,
            .codec = problem.codec,
            .kernels = SetsKernels::of(problem.codec, problem.width, isa_for(context))};
  }

  [[nodiscard]] const void* at(std::int64_t index) const {
    return static_cast<const std::byte*>(data) + index * width;
  }

  [[nodiscard]] KeyRange measure(std::int64_t count, const Workers& workers) const {
    const Workers team = workers.at_most(count / kPassGrain);
    if (team.size() == 1) return kernels.measure(data, count, codec);
    KeyRange range = kNoKeys;
    std::mutex mutex;
    team.run([&](int worker) {
      const Range share = team.share(worker, count);
      const KeyRange own = kernels.measure(at(share.begin), share.size(), codec);
      const std::scoped_lock lock(mutex);
      range = joined(range, own);
    });
    return range;
  }

  /// Calls `use(first, offsets)` for each block of elements, with how far their keys lie above
  /// `least`, modulo 2^32. No offset exceeds `most`, whatever another thread does to the elements.
  template <class Use>
  void for_each_block(Range range, std::int64_t least, std::int64_t most, const Use& use) const {
    alignas(64) std::array<std::uint32_t, kOffsetBlock> offsets;
    for (std::int64_t first = range.begin; first < range.end; first += kOffsetBlock) {
      const auto count = static_cast<int>(std::min<std::int64_t>(kOffsetBlock, range.end - first));
      kernels.make_offsets(at(first), count, codec, least, static_cast<std::uint32_t>(most),
                           offsets.data());
      use(first, std::span(offsets).first(count));
    }
  }
};

/// Calls `visit(bit, its rank)` for each set bit in some cells.
template <class Visit>
void for_each_set_bit(const RankedBits& bits, Range cells, Visit visit) {
  for (std::int64_t cell = cells.begin; cell < cells.end; ++cell) {
    auto [left, rank] = bits.cells[cell];
    if (left == UINT64_MAX) {  // Which the compiler can then do in vectors.
      for (int i = 0; i < RankedBits::kCellBits; ++i)
        visit(cell * RankedBits::kCellBits + i, rank + i);
      continue;
    }
    for (; left != 0; left &= left - 1)
      visit(cell * RankedBits::kCellBits + lowest_bit(left), rank++);
  }
}

}  // namespace gemcut::cpu
