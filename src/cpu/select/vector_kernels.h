// The loops of selection that are compiled once per instruction set.
#pragma once

#include <span>

#include "cpu/isa.h"
#include "problems/bracket.h"

namespace gemcut::cpu {

/// `collect` takes this many elements at once.
inline constexpr int kCollectGroup = 64;
/// The size of a heat is a multiple of the widest vector.
inline constexpr int kMinHeat = 16;

/// Where candidates go. Those past `room` are counted, but not kept.
template <class Bits>
struct Candidates {
  Bits* elements;
  std::uint32_t* indices;
  std::uint32_t room;
};

template <class Bits>
struct SelectKernels {
  using Key = KeyOf<Bits>;

  static const SelectKernels& of(const KeyCodec& codec, Isa isa);

  /// 1 if the keys never fall, -1 if they fall but never rise, and otherwise 0. There must be more
  /// than `kMinHeat` elements.
  int (*trend)(std::span<const Bits> elements, const KeyCodec& codec);
  /// The least key of each `heat` consecutive elements; the last heat may be short.
  void (*heat_winners)(std::span<const Bits> elements, const KeyCodec& codec, int heat,
                       Key* winners);
  /// Appends, in order, the elements of the given heats whose keys are at most `limit`.
  /// Once it has as many as there are heats, later ties of `limit` are left out: they can't win.
  /// Returns how many; there must be room for all.
  std::uint32_t (*collect_heats)(std::span<const Bits> elements, const KeyCodec& codec, int heat,
                                 std::span<const std::uint32_t> heats, Key limit,
                                 Candidates<Bits> to);
  /// Appends, in order, what is inside the bracket. `first` is the index of the first element.
  Tally (*collect)(std::span<const Bits> elements, std::uint32_t first, const KeyCodec& codec,
                   const Bracket<Key>& bracket, Candidates<Bits> to);
};

}  // namespace gemcut::cpu
