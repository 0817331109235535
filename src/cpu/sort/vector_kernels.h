// The loops that are compiled once per instruction set. The algorithms around them are plain C++.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "core/key_codec.h"
#include "core/key_prefix.h"
#include "cpu/isa.h"
#include "cpu/sort/integers.h"

namespace gemcut::cpu {

/// A key's prefix above an index. Words are unique, so any sort of them is stable.
using Word = std::int32_t;

/// Arrays of words have room for this many more, so that vectors can run past their end.
inline constexpr int kWordSlack = 16;

/// Word i gets the index `i >> lane_bits` in its low `index_bits` bits.
struct WordLayout {
  int index_bits = 0;
  int lane_bits = 0;

  [[nodiscard]] int index_in(Word word) const { return word & ((1 << index_bits) - 1); }
};

/// For 64 elements, which are below some key, and which above it.
using UnequalMarks = std::array<std::uint64_t, 2>;

template <class Bits>
struct VectorKernels {
  using Key = KeyOf<Bits>;

  static const VectorKernels& of(const KeyCodec& codec, Isa isa);

  bool (*is_sorted)(std::span<const Bits> elements, const KeyCodec& codec);
  MagnitudeRange<Key> (*measure)(std::span<const Bits> elements, const KeyCodec& codec);
  void (*make_words)(std::span<const Bits> elements, const KeyCodec& codec,
                     const KeyPrefix<Key>& prefix, WordLayout layout, Word* words);
  /// Returns how many are below the key, and how many above it.
  std::array<std::int64_t, 2> (*mark_unequal)(std::span<const Bits> elements, const KeyCodec& codec,
                                              Key key, UnequalMarks* marks);

  /// Bit i is set if `words[i]` and `words[i + distance]` share a prefix, for i below `count`
  /// <= 64.
  std::uint64_t (*shared_prefixes)(const Word* words, int count, int distance, int index_bits);
};

}  // namespace gemcut::cpu
