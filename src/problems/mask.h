#pragma once

#include <cmath>
#include <cstdint>

#include "core/floats.h"
#include "core/loop.h"
#include "core/reduction.h"
#include "core/truth.h"

namespace gemcut {

/// A mask as one bit for each element. It is read once, so later steps agree on what it held.
struct Marks {
  static constexpr int kChunk = 1024;
  static constexpr int kChunkWords = kChunk / 64;
  static constexpr int kTileChunks = 16;
  static constexpr int kTile = kChunk * kTileChunks;

  std::int64_t size;
  std::uint64_t* words;         ///< For whole chunks.
  std::uint16_t* chunk_starts;  ///< The trues before each chunk in its tile.
  std::int64_t* tile_starts;    ///< The trues before each tile, and then the total.

  [[nodiscard]] GEMCUT_PORTABLE std::int64_t chunks() const { return ceil_div(size, kChunk); }
  [[nodiscard]] GEMCUT_PORTABLE std::int64_t tiles() const { return ceil_div(size, kTile); }

  /// For a chunk that exists.
  [[nodiscard]] GEMCUT_PORTABLE std::int64_t trues_before(std::int64_t chunk) const {
    return tile_starts[chunk / kTileChunks] + chunk_starts[chunk];
  }
};

/// Fill in the marks of at least one element.
struct MarkProblem {
  Device device;
  DType dtype;
  const void* input;
  Loop<1> loop;  ///< In row-major order.
  Marks marks;
  /// On the host, for the number of trues. If it is null, a GPU asserts that they are at most
  /// `most`.
  std::int64_t* total;
  std::int64_t most;
};

/// Write the coordinates of the marked elements, of which there is at least one.
struct CoordinatesProblem {
  Device device;
  Marks marks;
  std::int64_t total;
  int rank;
  std::int64_t sizes[kMaxRank];
  std::int64_t* output;
  std::int64_t row_step;
  std::int64_t column_step;
};

/// Copy items between the marked places of a full array and the successive places of a packed one.
/// An item is an element, or a run of them that is contiguous on both sides. Loops count bytes.
struct PackProblem {
  enum Operand : std::uint8_t { kFull, kPacked };

  Device device;
  bool unpacks;  ///< Whether it is the full array that is written.
  bool is_boolean;
  Marks marks;
  /// How many places the packed array has. A GPU that is not waited for may find more marks.
  std::int64_t room;
  std::byte* full;
  std::byte* packed;
  std::int64_t item_bytes;
  Loop<1> places;  ///< Of the mask's elements, in the full array.
  std::int64_t packed_step;
  Loop<2> inner;  ///< The dimensions after the mask's.
  Loop<2> outer;  ///< Those before them.

  [[nodiscard]] std::int64_t items_per_mark() const { return inner.count * outer.count; }
};

/// Choose each element from one of two inputs. There is at least one.
struct BlendProblem {
  enum Operand : std::uint8_t { kOutput, kMask, kIfTrue, kIfFalse };

  struct Choice {
    const void* data;  ///< If null, every element has `bits`.
    std::uint64_t bits;
  };

  Device device;
  int width;
  bool is_boolean;
  void* output;
  const std::uint8_t* mask;
  Choice if_true;
  Choice if_false;  ///< May be the output.
  Loop<4> loop;

  [[nodiscard]] bool is_in_place() const { return if_false.data == output; }
};

/// Looks for a true element, or for a false one, in a word that may hold several.
struct TruthTest {
  std::uint64_t significant;
  /// The lowest and the highest bit of each element.
  std::uint64_t lowest;
  std::uint64_t highest;
  bool seeks_false;

  static TruthTest of(DType dtype, bool seeks_false) {
    const int bits = 8 * size_of(dtype);
    const std::uint64_t lowest = ~std::uint64_t{0} / (~std::uint64_t{0} >> (64 - bits));
    return {lowest * significant_bits(dtype), lowest, lowest << (bits - 1), seeks_false};
  }

  /// Not zero if it is found. Taking one from an element borrows only if that is zero.
  template <class Word>
  [[nodiscard]] GEMCUT_PORTABLE Word finds(Word word) const {
    const auto own = static_cast<Word>(word & significant);
    return seeks_false ? static_cast<Word>((own - static_cast<Word>(lowest)) & ~own & highest)
                       : own;
  }
};

/// Whether any, or all, of each row is true. No row is empty, and there is at least one.
struct AnyProblem {
  Device device;
  TruthTest test;
  Reduction input;  ///< In words of one or more elements.
  Rows output;
};

/// Whether each element is among the members. Both are contiguous, and there is an element.
struct MembersProblem {
  Device device;
  DType dtype;
  const void* elements;
  std::int64_t count;
  const void* members;
  std::int64_t member_count;
  bool invert;
  std::uint8_t* output;
};

/// Turns elements into numbers that are equal if the elements are. NaNs are the exception.
struct MemberKeys {
  std::uint64_t significant;
  std::uint64_t most;  ///< Greater magnitudes are NaNs.

  static MemberKeys of(DType dtype) {
    const std::uint64_t significant = significant_bits(dtype);
    if (!is_float(dtype)) return {significant, significant};
    if (dtype == DType::float64) return {significant, same_bits<std::uint64_t>(HUGE_VAL)};
    return {significant, bits_from(dtype, HUGE_VALF)};
  }

  /// Small negative integers stay next to small positive ones.
  template <class Bits>
  [[nodiscard]] GEMCUT_PORTABLE std::uint64_t key(Bits bits) const {
    return (bits & significant) == 0 ? 0 : static_cast<std::make_signed_t<Bits>>(bits);
  }
  [[nodiscard]] GEMCUT_PORTABLE bool is_nan(std::uint64_t bits) const {
    return (bits & significant) > most;
  }
};

/// Open addressing, where zero is a free slot. One more slot, at the end, is set if zero is a key.
struct KeyTable {
  std::uint64_t* slots;
  std::uint64_t size;
  std::uint64_t seed;  ///< New in every call, so that no set of keys is a bad one.

  [[nodiscard]] GEMCUT_PORTABLE std::uint64_t home_of(std::uint64_t key) const {
    std::uint64_t hash = (key ^ seed) * 0x9E3779B97F4A7C15;
    hash = (hash ^ hash >> 32) * 0xD6E8FEB86659FD93;
    return static_cast<std::uint64_t>(static_cast<unsigned __int128>(hash) * size >> 64);
  }
  [[nodiscard]] GEMCUT_PORTABLE std::uint64_t after(std::uint64_t slot) const {
    return slot + 1 == size ? 0 : slot + 1;
  }

  /// Few keys get more room, since most searches then end at their first slot.
  static std::int64_t size_for(std::int64_t keys, std::int64_t cached_slots) {
    return std::max(5 * keys / 2, std::min(16 * keys, cached_slots)) + 1;
  }
};

}  // namespace gemcut
