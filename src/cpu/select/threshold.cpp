// Top-k for a small k of rows that fit in the L1 cache. A row is laid out in about 2k columns. At
// least k elements are as good as the k-th best of the columns' bests, and few more are, so that
// key rules out nearly all others. Those that pass are ranked by comparing every pair.

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>

#include "cpu/highway_targets.h"
#include "cpu/isa.h"
#include "cpu/select/variants.h"
#include "cpu/workers.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/select/threshold.cpp"
#include <hwy/foreach_target.h>
// Highway's other headers must follow that one.
#include <hwy/highway.h>

#include "cpu/vector_keys-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gemcut::cpu::HWY_NAMESPACE {
namespace {

template <class Bits>
class RowFilter {
 public:
  explicit RowFilter(const SelectProblem& problem)
      : encoder_(problem.codec),
        length_(static_cast<int>(problem.keys.length)),
        k_(static_cast<int>(problem.question.answers)),
        columns_(std::min(round_up(2 * k_, kWidth), round_up(length_, kWidth))),
        seeks_ties_(problem.ties != nullptr) {}

  /// The positions of the best k elements, in order.
  HWY_INLINE const int* find(const Bits* row) {
    encode(row);
    if (k_ > 1 && row[0] == row[k_ - 1] && begins_with_its_best()) {
      std::iota(leading_, leading_ + k_, 0);
      ranked_ = k_;
      return leading_;
    }
    const int count = collect(bound());
    ranked_ = std::min(count, k_ + int{seeks_ties_});
    if (count <= 2 * columns_) {
      rank_by_pairs(count);
    } else {
      rank_by_insertion(count);
    }
    return leading_;
  }

  /// Whether one of those equals another element.
  [[nodiscard]] HWY_INLINE bool found_a_tie() const {
    bool is_tied = false;
    for (int rank = 1; rank < ranked_; ++rank)
      is_tied |= keys_[leading_[rank - 1]] == keys_[leading_[rank]];
    return is_tied;
  }

 private:
  using Key = KeyOf<Bits>;
  using Keys = VectorKeys<Bits>;
  using Vector = Keys::Vector;
  static constexpr auto kTag = Keys::kTag;
  static constexpr int kWidth = hn::MaxLanes(kTag);
  static constexpr int kMaxColumns = 2 * kMaxThresholdAnswers;
  static constexpr Key kLastKey = std::numeric_limits<Key>::max();

  HWY_INLINE void encode(const Bits* row) {
    const Keys encoder = encoder_;
    const int length = length_;
    int i = 0;
    for (; i + kWidth <= length; i += kWidth) hn::Store(encoder.load(row + i), kTag, keys_ + i);
    if (i == length) return;
    hn::Store(hn::IfThenElse(hn::FirstN(kTag, length - i), encoder.load_up_to(row + i, length - i),
                             hn::Set(kTag, kLastKey)),
              kTag, keys_ + i);
  }

  /// Whether the first k elements are equal, and none is better, as in a constant row.
  HWY_INLINE bool begins_with_its_best() const {
    const Vector first = hn::Set(kTag, keys_[0]);
    Vector best = first;
    for (int i = 0; i < length_; i += kWidth) best = hn::Min(best, hn::Load(kTag, keys_ + i));
    return hn::AllTrue(kTag, hn::Eq(best, first)) && std::count(keys_, keys_ + k_, keys_[0]) == k_;
  }

  HWY_INLINE Key bound() {
    const int columns = columns_;
    const int length = length_;
    Key* const bests = passed_keys_;
    for (int column = 0; column < columns; column += kWidth) {
      Vector best = hn::Load(kTag, keys_ + column);
      for (int i = column + columns; i < length; i += columns)
        best = hn::Min(best, hn::Load(kTag, keys_ + i));
      hn::Store(best, kTag, bests + column);
    }
    Vector bound = hn::Set(kTag, std::numeric_limits<Key>::min());
    for (int column = 0; column < columns; column += kWidth) {
      const Vector own = hn::Load(kTag, bests + column);
      Vector room = hn::Set(kTag, k_);
      for (int first = 0; first < columns; first += kWidth) {
        for (int i = 0; i < kWidth; ++i)
          room = hn::Add(room, Keys::minus_one_if_above(own, hn::Set(kTag, bests[first + i])));
      }
      bound = hn::IfThenElse(hn::Gt(room, hn::Zero(kTag)), hn::Max(bound, own), bound);
    }
    return hn::ReduceMax(kTag, bound);
  }

  /// Lists the positions of the keys up to `bound`, and returns their number. Once there are k,
  /// later ties of the bound can't win; one more shows whether there is any.
  HWY_INLINE int collect(Key bound) {
    const int length = length_;
    int count = 0;
    for (int first = 0; first < length; first += 64) {
      const bool has_enough = count >= k_ + int{seeks_ties_};
      if (has_enough && bound == std::numeric_limits<Key>::min()) break;
      const Vector bounds = hn::Set(kTag, has_enough ? bound - 1 : bound);
      const int size = std::min(length - first, 64);
      std::uint64_t above = 0;
      for (int i = 0; i < size; i += kWidth) {
        above |= Keys::bits_of(hn::Gt(hn::Load(kTag, keys_ + first + i), bounds)) << i;
      }
      std::uint64_t left = ~above & (~std::uint64_t{0} >> (64 - size));
      // Taking four at a time, whether or not they are there, spares most of the missed branches.
      int* next = passed_ + count;
      count += std::popcount(left);
      do {
        for (int i = 0; i < 4; ++i, left &= left - 1) *next++ = first + std::countr_zero(left);
      } while (left != 0);
    }
    return count;
  }

  HWY_INLINE void rank_by_pairs(int count) {
    for (int i = 0; i < count; ++i) passed_keys_[i] = keys_[passed_[i]];
    HWY_ALIGN Key ranks[kWidth];
    for (int first = 0; first < count; first += kWidth) {
      const Vector own = hn::Load(kTag, passed_keys_ + first);
      const Vector places = hn::Iota(kTag, first);
      Vector rank = hn::Zero(kTag);
      for (int i = 0; i < count; ++i) {
        const Vector other = hn::Set(kTag, passed_keys_[i]);
        const auto is_earlier_tie = hn::And(hn::Eq(own, other), hn::Gt(places, hn::Set(kTag, i)));
        rank = hn::Sub(rank, hn::VecFromMask(kTag, hn::Or(hn::Gt(own, other), is_earlier_tie)));
      }
      // Lanes past the end write to a place of their own.
      hn::Store(
          hn::IfThenElse(hn::FirstN(kTag, count - first), rank, hn::Set(kTag, 2 * kMaxColumns)),
          kTag, ranks);
      for (int i = 0; i < kWidth; ++i) leading_[ranks[i]] = passed_[first + i];
    }
  }

  /// For rows with many ties, or whose best elements share a few columns.
  HWY_NOINLINE void rank_by_insertion(int count) {
    const int k = ranked_;
    for (int i = 0; i < count; ++i) {
      const Key key = keys_[passed_[i]];
      if (i >= k && key >= passed_keys_[k - 1]) continue;
      int rank = std::min(i, k - 1);
      for (; rank > 0 && key < passed_keys_[rank - 1]; --rank) {
        passed_keys_[rank] = passed_keys_[rank - 1];
        leading_[rank] = leading_[rank - 1];
      }
      passed_keys_[rank] = key;
      leading_[rank] = passed_[i];
    }
  }

  alignas(64) Key keys_[kMaxThresholdLength];
  alignas(64) Key passed_keys_[2 * kMaxColumns];
  Keys encoder_;
  int passed_[kMaxThresholdLength + kWidth + 4];
  int leading_[2 * kMaxColumns + 1];
  int length_;
  int k_;
  int columns_;
  bool seeks_ties_;
  int ranked_ = 0;
};

template <class Bits>
void answer_rows(const SelectProblem& problem, Range rows) {
  RowFilter<Bits> filter(problem);
  const std::int64_t k = problem.question.answers;
  for (std::int64_t index = rows.begin; index < rows.end; ++index) {
    const Bits* const row = problem.keys.elements<Bits>() + problem.keys.offset(index);
    const int* const leading = filter.find(row);
    const Answers<Bits> answers(problem, index);
    for (std::int64_t rank = 0; rank < k; ++rank) {
      answers.write(rank, {.element = row[leading[rank]], .position = leading[rank]});
    }
    if (const TieMarks* const ties = problem.ties) {
      const auto is_nan = [&](std::int64_t rank) {
        return problem.codec.is_nan(row[leading[rank]]);
      };
      if (filter.found_a_tie() || (ties->any_nan_ties && (is_nan(0) || is_nan(k - 1))))
        ties->mark(index);
    }
  }
}

}  // namespace
}  // namespace gemcut::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gemcut::cpu {

void select_by_threshold(const SelectProblem& problem, const Context& context) {
  const Rows& keys = problem.keys;
  const Workers workers = Workers(context).at_most(
      std::min(keys.count,
               keys.count * (keys.length / 2 + 16 * problem.question.answers) / kShortRowsGrain));
  with_width(keys.width, [&]<class Bits>(Bits) {
    const auto answer = GEMCUT_FOR_ISA(isa_for(context), answer_rows<Bits>);
    workers.run([&](int worker) { answer(problem, workers.share(worker, keys.count)); });
  });
}

}  // namespace gemcut::cpu
#endif
