// Finds the stable order of a row that lies in shared memory.
//
// Each key becomes one 32-bit word: a prefix of the key above its position. Words are unique, so a
// network of single min and max instructions sorts them stably, whatever the key's width. The few
// neighbours that share a prefix are then put right by their full keys. If that doesn't end soon,
// the row is sorted again digit by digit, which bounds the worst case at five networks.
#pragma once

#include "core/key_codec.h"
#include "core/key_prefix.h"
#include "cuda/sort/bitonic.cuh"

namespace gemcut::cuda {

/// Stores `value_of(sources[i])` at `target[i * Stride]`, for the first `count` items. The values
/// are all read first, so that the loops need no branches.
template <int Stride, int Items, class T, class ValueOf>
__device__ __forceinline__ void store_items(T* target, int count, const int (&sources)[Items],
                                            const ValueOf& value_of) {
  target = pinned(target);
  decltype(value_of(0)) values[Items];
#pragma unroll
  for (int i = 0; i < Items; ++i) values[i] = value_of(sources[i]);
#pragma unroll
  for (int i = 0; i < Items; ++i) {
    if (i < count) target[i * Stride] = static_cast<T>(values[i]);
  }
}

template <class Key, class RowTeam>
__device__ __forceinline__ MagnitudeRange<Key> range_over_team(MagnitudeRange<Key> range,
                                                               const RowTeam& team) {
  reduce_min_max(range.below_lowest, range.highest, RowTeam::kLanes);
  if (team.size() <= kWarpSize) return range;
  __shared__ Key of_warps[2][kMaxBlockThreads / kWarpSize];
  if (lane_index() == 0) {
    of_warps[0][warp_index()] = range.below_lowest;
    of_warps[1][warp_index()] = range.highest;
  }
  __syncthreads();
  if (lane_index() < team.size() / kWarpSize) {
    const int warp = warp_index() - team.rank / kWarpSize + lane_index();
    range.include({.below_lowest = of_warps[0][warp], .highest = of_warps[1][warp]});
  }
  reduce_min_max(range.below_lowest, range.highest, kWarpSize);
  return range;
}

template <class Bits, class RowTeam>
class RowOrder {
 public:
  using Key = KeyOf<Bits>;
  static constexpr int kItems = RowTeam::kItems;

  /// `elements` has room for all the team's places. A team with no row has a `length` of zero.
  __device__ RowOrder(const RowTeam& team, const Bits* elements, int length)
      : team_(team),
        elements_(elements),
        length_(length),
        index_bits_(bit_width(team.size() * kItems - 1)) {}

  /// Leaves the order in the team's words, for any thread of the block to read.
  __device__ void find(const KeyCodec& codec) const {
    Word words[kItems];
    const bool is_exact = make_words(codec, words);
    sort_words(words, team_);
#pragma unroll
    for (int i = 0; i < kItems; ++i) team_.words_of(team_.rank)[i] = words[i];
    if (__syncthreads_and(is_exact)) return;
    if constexpr (sizeof(Bits) >= 4) {
      if (!settle(codec, is_exact ? 0 : shared_prefixes(words))) sort_by_digits(*this, codec);
    }
  }

  /// As `find`, for paths that are too rare to deserve a copy of the network.
  __device__ void find_slowly(const KeyCodec& codec) const { sort_by_digits(*this, codec); }

  /// Where the element that a word stands for lies in the row.
  __device__ int index_in(Word word) const { return word & ((1 << index_bits_) - 1); }
  __device__ int source_of(int rank) const { return index_in(team_.words[RowTeam::slot_of(rank)]); }

  /// `source_of` each of this thread's places. Places past the row's end give readable indices.
  __device__ void own_sources(int (&sources)[kItems]) const {
#pragma unroll
    for (int i = 0; i < kItems; ++i) sources[i] = index_in(team_.word_at_place(i));
  }

 private:
  /// Each round settles two places, and costs about a twentieth of sorting by digits.
  static constexpr int kMaxSettlingRounds = 10;

  /// Places past the end get the largest prefix, and their indices keep them last.
  __device__ Word make_word(std::int32_t prefix, int place, bool is_in_row) const {
    return (is_in_row ? prefix : INT32_MAX >> index_bits_) * (1 << index_bits_) + place;
  }

  /// Returns whether the prefixes tell all keys apart.
  __device__ bool make_words(const KeyCodec& codec, Word (&words)[kItems]) const {
    const int first = team_.first_place();
    const int own = team_.places_within(length_);
    Key keys[kItems];
#pragma unroll
    for (int i = 0; i < kItems; ++i) keys[i] = codec.encode(elements_[first + i * RowTeam::kLanes]);
    const auto fill = [&](const auto& prefix_of) {
#pragma unroll
      for (int i = 0; i < kItems; ++i) {
        words[i] = make_word(prefix_of(keys[i]), first + i * RowTeam::kLanes, i < own);
      }
    };
    if constexpr (sizeof(Bits) <= 2) {
      fill([](Key key) { return key; });
      return true;
    } else {
      MagnitudeRange<Key> range;
#pragma unroll
      for (int i = 0; i < kItems; ++i) range.include(i < own ? keys[i] : 0);
      const auto prefix = KeyPrefix<Key>::fit(range_over_team(range, team_), 32 - index_bits_);
      fill(prefix);
      return prefix.is_exact();
    }
  }

  /// Bit i is set if this thread's word i has the prefix of the word after it.
  __device__ std::uint32_t shared_prefixes(const Word (&words)[kItems]) const {
    const int pairs = length_ - 1 - team_.rank * kItems;
    const Word next = pairs >= kItems ? team_.words_of(team_.rank + 1)[0] : 0;
    std::uint32_t shared = 0;
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      const auto difference =
          static_cast<std::uint32_t>(words[i] ^ (i + 1 < kItems ? words[i + 1] : next));
      if (difference < 1U << index_bits_) shared |= 1U << i;
    }
    return pairs >= kItems ? shared : shared & ((1U << max(pairs, 0)) - 1);
  }

  /// Odd-even transposition, over the given pairs alone. Returns whether it came to rest.
  __device__ bool settle(const KeyCodec& codec, std::uint32_t pairs) const {
    if (!__syncthreads_or(pairs != 0)) return true;
    Word* const own = team_.words_of(team_.rank);
#pragma unroll 1
    for (int phase = 0; phase < 2 * kMaxSettlingRounds; ++phase) {
      bool swapped = false;
      for (std::uint32_t left = pairs & (0x55555555U << (phase & 1)); left != 0;) {
        const int i = bit_width(left) - 1;
        left ^= 1U << i;
        const int j = i + (i + 1 < kItems ? 1 : 2);
        const Word first = own[i];
        const Word second = own[j];
        if (codec.encode(elements_[index_in(first)]) > codec.encode(elements_[index_in(second)])) {
          own[i] = second;
          own[j] = first;
          swapped = true;
        }
      }
      // After a quiet phase its own pairs and those of the phase before are all in order.
      if (!__syncthreads_or(swapped) && phase > 0) return true;
    }
    return false;
  }

  /// Least significant digit first, with a digit as wide as a prefix.
  __device__ __noinline__ static void sort_by_digits(RowOrder self, KeyCodec codec) {
    const RowTeam& team = self.team_;
    const int digit_bits = 32 - self.index_bits_;
    const int first = team.rank * kItems;
    Word* const own = team.words_of(team.rank);
    int sources[kItems];
#pragma unroll
    for (int i = 0; i < kItems; ++i) sources[i] = first + i;
#pragma unroll 1
    for (int shift = 0; shift < 8 * static_cast<int>(sizeof(Bits)); shift += digit_bits) {
      Word words[kItems];
#pragma unroll
      for (int i = 0; i < kItems; ++i) {
        const Bits element = self.elements_[sources[i]];
        const auto digit =
            static_cast<Word>(codec.encode_unsigned(element) >> shift & ((1U << digit_bits) - 1));
        words[i] =
            self.make_word(digit - (1 << (digit_bits - 1)), first + i, first + i < self.length_);
      }
      sort_words(words, team);
#pragma unroll
      for (int i = 0; i < kItems; ++i) own[i] = sources[i];
      __syncthreads();
#pragma unroll
      for (int i = 0; i < kItems; ++i)
        sources[i] = team.words[RowTeam::slot_of(self.index_in(words[i]))];
      __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < kItems; ++i) own[i] = sources[i];
    __syncthreads();
  }

  RowTeam team_;
  const Bits* elements_;
  int length_;
  int index_bits_;
};

}  // namespace gemcut::cuda
