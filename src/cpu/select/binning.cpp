// A few ranks of rows that fit in the cache. A row's words (sort/row_order.h) are counted into bins
// by their top bits, and only the bins that hold a wanted rank are sorted. Elements that share a
// prefix share a bin, so the bins are in the order of the whole keys.

#include <algorithm>
#include <numeric>
#include <utility>

#include "cpu/select/row_tools.h"

namespace gemcut::cpu {
namespace {

constexpr int kMaxBinBits = 11;
constexpr int kMaxBins = 1 << kMaxBinBits;
constexpr int kMaxAnswers = 32;

class Bins {
 public:
  explicit Bins(std::span<const Word> words)
      : bits_(std::clamp(bit_width(words.size()) - 3, 1, kMaxBinBits)), count_(1 << bits_) {
    std::fill_n(ends_.begin(), count_, 0);
    std::fill_n(is_wanted_.begin(), count_, 0);
    const int bits = bits_;
#pragma GCC unroll 4
    for (const Word word : words) ++ends_[bin_of(word, bits)];
    std::partial_sum(ends_.begin(), ends_.begin() + count_, ends_.begin());
  }

  void want(std::int64_t rank) {
    const auto bin = static_cast<int>(
        std::upper_bound(ends_.begin(), ends_.begin() + count_, rank) - ends_.begin());
    if (std::exchange(is_wanted_[bin], 1) == 0) wanted_[wanted_count_++] = bin;
  }

  /// Moves the words of the wanted bins to the front, and returns them.
  [[nodiscard]] std::span<Word> keep_wanted(std::span<Word> words) const {
    const int bits = bits_;
    std::size_t kept = 0;
#pragma GCC unroll 4
    for (const Word word : words) {
      words[kept] = word;
      kept += is_wanted_[bin_of(word, bits)];
    }
    return words.first(kept);
  }

  /// What a wanted rank becomes among the words that are kept.
  [[nodiscard]] std::int64_t rank_among_kept(std::int64_t rank) const {
    std::int64_t kept_before = 0;
    for (const int bin : std::span(wanted_).first(wanted_count_)) {
      const int start = bin == 0 ? 0 : ends_[bin - 1];
      kept_before += std::clamp<std::int64_t>(rank - start, 0, ends_[bin] - start);
    }
    return kept_before;
  }

 private:
  static std::size_t bin_of(Word word, int bits) {
    return (static_cast<std::uint32_t>(word) ^ 0x80000000U) >> (32 - bits);
  }

  std::array<int, kMaxBins> ends_;
  std::array<std::uint8_t, kMaxBins> is_wanted_;
  std::array<int, 2 * kMaxAnswers> wanted_;
  int wanted_count_ = 0;
  int bits_;
  int count_;
};

template <class Bits>
int count_nans(std::span<const Bits> row, KeyCodec codec) {
  int nans = 0;
  for (const Bits element : row) nans += static_cast<int>(codec.is_nan(element));
  return nans;
}

template <class Bits>
void answer_row(const SelectProblem& problem, const RowOrder<Bits>& order,
                std::span<const Bits> row, const Answers<Bits>& answers, const Workers& workers) {
  const Question& question = problem.question;
  const std::int64_t length = std::ssize(row);
  const Buffer<Word> buffer(workers, length + kWordSlack);
  const std::span words(buffer.data(), row.size());
  // Narrow keys fill only the low bits of their prefixes, unless the index takes the others.
  const WordLayout layout =
      sizeof(Bits) <= 2 ? WordLayout{.index_bits = 15} : order.layout_for(row.size());
  const bool is_exact = order.make_words(row, layout, words.data());

  Bins bins(words);
  const int nans = question.heeds_nan() ? count_nans(row, problem.codec) : 0;
  std::array<Target, kMaxAnswers> targets;
  for (std::int64_t answer = 0; answer < question.answers; ++answer) {
    targets[answer] = question.target(answer, length, nans);
    bins.want(targets[answer].lower);
    bins.want(targets[answer].upper);
  }
  order.sort(row.data(), bins.keep_wanted(words), layout, is_exact);

  const auto at = [&](std::int64_t rank) {
    const int position = layout.index_in(words[bins.rank_among_kept(rank)]);
    return Found<Bits>{.element = row[position], .position = position};
  };
  for (std::int64_t answer = 0; answer < question.answers; ++answer) {
    answers.write(answer, at(targets[answer].lower), at(targets[answer].upper),
                  targets[answer].weight);
  }
}

}  // namespace

bool fits_binning(const SelectProblem& problem) {
  return problem.question.kind != Question::Kind::leading &&
         problem.question.answers <= kMaxAnswers && problem.keys.length <= kMaxOrderedLength;
}

void select_by_binning(const SelectProblem& problem, const Context& context) {
  with_width(problem.keys.width, [&]<class Bits>(Bits) {
    const RowOrder<Bits> order(problem.codec, isa_for(context));
    for_each_row<Bits>(
        problem, context, kSortGrain,
        [&](std::span<const Bits> row, const Answers<Bits>& answers, const Workers& team) {
          answer_row(problem, order, row, answers, team);
        });
  });
}

}  // namespace gemcut::cpu
