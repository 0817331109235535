// Finds the stable order of a contiguous row that fits in the cache.
//
// Each key becomes one 32-bit word, a prefix of the key above its position, which sorts two or
// three times as fast as whole keys with indices would. The few runs that share a prefix and are
// out of order are then sorted again, by the bits that their prefix left out.
#pragma once

#include <algorithm>
#include <bit>
#include <span>

#include "cpu/sort/vector_kernels.h"

namespace gemcut::cpu {

/// Bounded by the L2 cache, and by the 18 bits that such a row's words have left for a prefix.
inline constexpr int kMaxOrderedLength = 1 << 14;

template <class Bits>
class RowOrder {
 public:
  using Key = KeyOf<Bits>;

  RowOrder(const KeyCodec& codec, Isa isa)
      : codec_(codec),
        kernels_(VectorKernels<Bits>::of(codec, isa)),
        integers_(IntegerKernels<Word>::of(isa)) {}

  static WordLayout layout_for(std::size_t length) {
    return {.index_bits = bit_width((length - 1) | 1)};
  }

  [[nodiscard]] const VectorKernels<Bits>& kernels() const { return kernels_; }
  [[nodiscard]] const IntegerKernels<Word>& integers() const { return integers_; }
  [[nodiscard]] const KeyCodec& codec() const { return codec_; }

  /// Fills `words`, unsorted. Returns whether their prefixes tell all keys apart.
  bool make_words(std::span<const Bits> elements, WordLayout layout, Word* words) const {
    // Any range does for narrow keys, which always fit.
    const auto range = sizeof(Bits) <= 2
                           ? MagnitudeRange<Key>{.below_lowest = 0, .highest = INT16_MAX}
                           : kernels_.measure(elements, codec_);
    const auto prefix = KeyPrefix<Key>::fit(range, 32 - layout.index_bits);
    kernels_.make_words(elements, codec_, prefix, layout, words);
    return prefix.is_exact();
  }

  /// Afterwards the index in `words[rank]` is where the element of that rank stands.
  void find(std::span<const Bits> row, Word* words) const {
    const WordLayout layout = layout_for(row.size());
    sort(row.data(), {words, row.size()}, layout, make_words(row, layout, words));
  }

  /// Puts some of a row's words in the order of their elements.
  void sort(const Bits* row, std::span<Word> words, WordLayout layout, bool is_exact) const {
    integers_.sort(words);
    if (!is_exact) settle(row, words, layout);
  }

  [[nodiscard]] bool descends(Bits first, Bits second) const {
    return first != second && codec_.encode(first) > codec_.encode(second);
  }

 private:
  /// Up to here, moving a word down one place at a time is quicker than sorting its run.
  static constexpr int kShortRun = 12;

  /// Puts right each run of sorted words that share a prefix.
  void settle(const Bits* row, std::span<Word> words, WordLayout layout) const {
    const auto element = [&](int rank) { return row[layout.index_in(words[rank])]; };
    const auto pairs = static_cast<int>(words.size()) - 1;
    for (int first = 0; first < pairs;) {
      const int count = std::min(pairs - first, 64);
      int next = first + count;
      std::uint64_t shared = kernels_.shared_prefixes(&words[first], count, 1, layout.index_bits);
      if (shared == UINT64_MAX && are_alike(row, words.subspan(first, count + 1), layout))
        shared = 0;
      for (; shared != 0; shared &= shared - 1) {
        int rank = first + std::countr_zero(shared);
        if (!descends(element(rank), element(rank + 1))) continue;
        const std::span<Word> run = run_around(words, rank, layout);
        if (run.size() > kShortRun) {
          sort_run(row, run, layout);
          next = static_cast<int>(run.data() + run.size() - words.data());
          break;
        }
        const auto run_start = static_cast<int>(run.data() - words.data());
        do {
          std::swap(words[rank], words[rank + 1]);
          --rank;
        } while (rank >= run_start && descends(element(rank), element(rank + 1)));
      }
      first = next;
    }
  }

  /// A flood of ties, as masking leaves, is quicker to see whole than pair by pair.
  static bool are_alike(const Bits* row, std::span<const Word> words, WordLayout layout) {
    const Bits first = row[layout.index_in(words.front())];
    Bits differences = 0;
#pragma GCC unroll 4
    for (const Word word : words) differences |= row[layout.index_in(word)] ^ first;
    return differences == 0;
  }

  static std::span<Word> run_around(std::span<Word> words, std::size_t rank, WordLayout layout) {
    const auto belongs = [&](std::size_t other) {
      return (words[other] ^ words[rank]) >> layout.index_bits == 0;
    };
    std::size_t begin = rank;
    std::size_t end = rank + 2;
    while (begin > 0 && belongs(begin - 1)) --begin;
    while (end < words.size() && belongs(end)) ++end;
    return words.subspan(begin, end - begin);
  }

  /// Gives the run's words new prefixes, scaled to its own keys. Each round resolves at least 17
  /// more bits, which bounds the recursion.
  void sort_run(const Bits* row, std::span<Word> run, WordLayout layout) const {
    const auto key_of = [&](Word word) { return codec_.encode(row[layout.index_in(word)]); };
    const auto [least, greatest] = std::ranges::minmax(run, {}, key_of);
    // Unsigned, since a row that another thread changes may make any difference.
    const std::make_unsigned_t<Key> base = key_of(least);
    const int shift = std::max(0, bit_width(key_of(greatest) - base) - (31 - layout.index_bits));
    for (Word& word : run) {
      word = static_cast<Word>((key_of(word) - base) >> shift << layout.index_bits) |
             layout.index_in(word);
    }
    integers_.sort(run);
    if (shift != 0) settle(row, run, layout);
  }

  KeyCodec codec_;
  const VectorKernels<Bits>& kernels_;
  const IntegerKernels<Word>& integers_;
};

}  // namespace gemcut::cpu
