// Slices as entries of `unique`: their order, and their leading elements as the digits of a word.
#pragma once

#include <optional>

#include "core/scratch.h"
#include "core/variant.h"
#include "problems/sets.h"

namespace gemcut {

struct SlicePacking {
  std::int64_t least;
  std::uint64_t radix;
  std::int64_t columns;  ///< As many as fit in a word.
  int width;             ///< Of a word: 4 or 8.
  /// Whether equal words mean equal slices.
  bool is_exact;

  static SlicePacking fit(const UniqueProblem& problem, KeyRange range) {
    const std::uint64_t span = range.span();
    std::uint64_t largest = span;
    std::int64_t columns = 1;
    while (columns < problem.length && span != UINT64_MAX &&
           largest <= (UINT64_MAX - span) / (span + 1)) {
      largest = largest * (span + 1) + span;
      ++columns;
    }
    return {.least = range.least,
            .radix = span + 1,
            .columns = columns,
            .width = largest <= UINT32_MAX ? 4 : 8,
            .is_exact = columns == problem.length && !range.has_nan(problem.codec)};
  }

  [[nodiscard]] KeyCodec codec() const { return KeyCodec::of_low_bits(width, 8 * width, false); }
};

/// Makes slices unique by their words, where those are exact. The entries' values are then still to
/// be gathered from their first indices.
class EntriesOfWords {
 public:
  EntriesOfWords(const UniqueProblem& slices, const SlicePacking& packing, const void* words,
                 Allocator& allocator, const Context& context) {
    const auto make = [&](std::int64_t count) {
      total_ = count;
      entries_ = slices.make(count);
      // Not taken sooner, when a sort's scratch is still held.
      if (entries_.first_indices == nullptr) {
        scratch_.emplace(allocator, [&](Scratch::Cutter& cutter) {
          entries_.first_indices = cutter.take<std::int64_t>(count);
        });
      }
      return Entries{.counts = entries_.counts, .first_indices = entries_.first_indices};
    };
    run_best_variant(UniqueProblem{.device = slices.device,
                                   .codec = packing.codec(),
                                   .elements = words,
                                   .width = packing.width,
                                   .count = slices.count,
                                   .inverse = slices.inverse,
                                   .wants_first_indices = true,
                                   .make = make},
                     context);
  }

  [[nodiscard]] const Entries& entries() const { return entries_; }
  [[nodiscard]] std::int64_t total() const { return total_; }

 private:
  Entries entries_;
  std::int64_t total_ = 0;
  std::optional<Scratch> scratch_;
};

template <class Bits>
struct Slices {
  const Bits* elements;
  std::int64_t length;
  KeyCodec codec;

  static Slices of(const UniqueProblem& problem) {
    return {static_cast<const Bits*>(problem.elements), problem.length, problem.codec};
  }

  [[nodiscard]] GEMCUT_PORTABLE const Bits* at(std::int64_t slice) const {
    return elements + slice * length;
  }

  [[nodiscard]] GEMCUT_PORTABLE std::uint64_t word(std::int64_t slice,
                                                   const SlicePacking& packing) const {
    std::uint64_t word = 0;
    for (std::int64_t column = 0; column < packing.columns; ++column) {
      const auto key = static_cast<std::uint64_t>(codec.encode(at(slice)[column]));
      word = word * packing.radix + (key - static_cast<std::uint64_t>(packing.least));
    }
    return word;
  }

  /// The stable, lexicographic order.
  [[nodiscard]] GEMCUT_PORTABLE bool precedes(std::int64_t first, std::int64_t second) const {
    // A merge sort compares its padding with itself, which would read a whole slice.
    for (std::int64_t column = 0; column < length && first != second; ++column) {
      const Bits one = at(first)[column];
      const Bits other = at(second)[column];
      if (one != other && codec.encode(one) != codec.encode(other)) {
        return codec.encode(one) < codec.encode(other);
      }
    }
    return first < second;
  }

  /// Looks at every `stride`-th column from `column` on.
  [[nodiscard]] GEMCUT_PORTABLE bool differ(std::int64_t first, std::int64_t second,
                                            std::int64_t column = 0, int stride = 1) const {
    for (; column < length; column += stride) {
      if (!are_equal(at(first)[column], at(second)[column], codec)) return true;
    }
    return false;
  }
};

}  // namespace gemcut
