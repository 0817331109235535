// The loops of the mask family that are compiled once per instruction set.
#pragma once

#include <array>
#include <cstdint>

#include "cpu/isa.h"
#include "problems/mask.h"

namespace gemcut::cpu {

/// The places of a chunk's marks, with room for a vector's excess.
using MarkList = std::array<std::int32_t, Marks::kChunk + 64>;

/// A contiguous line. Either of its two choices may be a single element that is broadcast.
struct BlendLine {
  void* output;
  const std::uint8_t* mask;
  const void* if_true;
  const void* if_false;
  bool repeats_true;
  bool repeats_false;
  bool is_boolean;
  std::int64_t length;
};

/// Elements are of the width that it was chosen for.
struct MaskKernels {
  static const MaskKernels& of(int width, Isa isa);

  /// Writes the words of a chunk that has `count` elements, and returns its trues.
  int (*mark)(const void* elements, int count, std::uint64_t significant, std::uint64_t* words);
  /// Returns how many marks the chunk has.
  int (*list)(const std::uint64_t* words, MarkList& places);
  /// Splits off one dimension, of `size`, from places that count from `first`. It writes each
  /// place's coordinate along that dimension, and replaces the place by the quotient. `size` is 0
  /// if no place can pass the dimension's end.
  void (*split)(std::int32_t* places, int count, std::int64_t first, std::int64_t size,
                std::int64_t* coordinates);

  /// Both move the marked elements of `count` words, and touch `room` packed places at most.
  void (*pack)(const std::uint64_t* words, std::int64_t count, void* full, void* packed,
               std::int64_t room, bool is_boolean);
  decltype(pack) unpack;

  void (*blend)(const BlendLine& line);

  bool (*finds_along)(const void* words, std::int64_t count, const TruthTest& test);
  /// Sets `found` for each of the rows, which lie side by side, where it finds something.
  void (*find_across)(const void* words, std::int64_t step, int rows, int length,
                      const TruthTest& test, std::uint8_t* found);
};

}  // namespace gemcut::cpu
