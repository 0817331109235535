// The loops of the sets family that are compiled once per instruction set.
#pragma once

#include <cstdint>

#include "cpu/isa.h"
#include "problems/ranked_bits.h"
#include "problems/search_tree.h"
#include "problems/sets.h"

namespace gemcut::cpu {

/// Offsets that are made at once, and stay in the L1 cache.
inline constexpr int kOffsetBlock = 1024;
/// Searches that go down a tree together, so that their cache misses overlap.
inline constexpr int kSearchBlock = 64;
/// The sum of two ranks then fits a key.
inline constexpr std::int64_t kMaxVectorBisection = INT32_MAX / 2;

/// Rows up to this long are compared pair by pair, this many of them side by side.
inline constexpr int kMaxBallot = 64;
inline constexpr int kBallotLanes = 32;

/// A node is a cache line.
template <class Bits>
using TreeFor = SearchTree<64 / sizeof(KeyOf<Bits>)>;

/// Elements are of the width that it was chosen for, and there is at least one.
struct SetsKernels {
  static const SetsKernels& of(const KeyCodec& codec, int width, Isa isa);

  KeyRange (*measure)(const void* elements, std::int64_t count, const KeyCodec& codec);
  /// How far each key lies above `least`, up to `most`. It may write up to a multiple of 16 of
  /// them.
  void (*make_offsets)(const void* elements, int count, const KeyCodec& codec, std::int64_t least,
                       std::uint32_t most, std::uint32_t* offsets);
  /// Bit i of the cells says whether element i differs from the one before, which must exist.
  void (*mark_changes)(const void* elements, std::int64_t count, const KeyCodec& codec,
                       RankedBits::Cell* cells);

  /// Sets `before` in each cell, and the total.
  void (*number)(RankedBits& bits);
  void (*replace_by_ranks)(std::uint32_t* offsets, int count, const RankedBits& bits);

  /// The position of the mode of each of `rows` lanes, where element i of a lane is `i *
  /// kBallotLanes` on.
  void (*elect)(const void* elements, int length, int rows, const KeyCodec& codec, int* positions);

  /// Answers the queries from `first` to `end` with PyTorch's probes. There is no sorter, and there
  /// are from one to `kMaxVectorBisection` boundaries.
  void (*bisect)(const SearchProblem& problem, std::int64_t first, std::int64_t end);
  /// Answers the queries from `first` to `end`. `tree` is a `TreeFor` with a top of no keys.
  void (*search)(const SearchProblem& problem, const void* tree, const void* slots,
                 std::int64_t first, std::int64_t end);
};

}  // namespace gemcut::cpu
