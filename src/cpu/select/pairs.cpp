// Many very short rows, a row to a lane. An element's rank is the number of elements that go before
// it, which comparing every pair of whole keys gives with no sort and nothing to put right. For a
// top-k of very few, each element is compared only with the best so far.

#include <bit>
#include <limits>

#include "cpu/highway_targets.h"
#include "cpu/isa.h"
#include "cpu/select/lane_answers.h"
#include "cpu/select/variants.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/select/pairs.cpp"
#include <hwy/foreach_target.h>
// Highway's other headers must follow that one.
#include <hwy/highway.h>

#include "cpu/vector_keys-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gemcut::cpu::HWY_NAMESPACE {
namespace {

template <class Bits>
class Ranker {
 public:
  /// Its arrays then take some 30 KiB of the stack.
  static constexpr int kLanes = sizeof(Bits) == 8 ? 32 : 64;

  explicit Ranker(const SelectProblem& problem)
      : problem_(problem), length_(static_cast<int>(problem.keys.length)) {
    // Lanes that the last tile leaves unused keep earlier elements, or these zeros.
    std::fill_n(elements_, length_ * kLanes, 0);
  }

  void answer(Range rows) {
    const Question& question = problem_.question;
    lanes_ = round_up(static_cast<int>(rows.size()), kGroup);
    lay_side_by_side(problem_.keys, problem_.keys.elements<Bits>(), rows, length_, elements_,
                     kLanes);
    const bool has_nan = encode() && question.heeds_nan();
    if (!has_few_leaders(question)) {
      rank();
      has_nan || question.answers > kFewAnswers ? find_all_ranks() : find_targets();
    } else if (question.answers <= 2) {
      keep_leaders<2>();
    } else if (question.answers == 3) {
      keep_leaders<3>();
    } else {
      keep_leaders<kMaxLaneLeaders>();
    }
    if (problem_.ties != nullptr && question.answers <= kMaxLaneLeaders) mark_ties(rows);
    const LaneAnswers<Bits, kLanes> answers{problem_, rows, elements_, order_, {.index_bits = 8}};
    has_nan ? answers.write_each_row() : answers.write_alike();
  }

 private:
  using Key = KeyOf<Bits>;
  using Keys = VectorKeys<Bits>;
  using Vector = Keys::Vector;
  static constexpr auto kTag = Keys::kTag;
  static constexpr int kWidth = hn::MaxLanes(kTag);
  /// Vectors that share a loop's overhead.
  static constexpr int kVectors = 4;
  static constexpr int kGroup = kVectors * kWidth;
  /// Finding a rank costs a vector operation for each element, and finding all a scalar one.
  static constexpr int kFewAnswers = kWidth / 2;

  /// Returns whether any key is that of a NaN.
  bool encode() {
    const Keys keys(problem_.codec);
    auto greatest = hn::Zero(kTag);
    for (int i = 0; i < length_; ++i) {
      for (int slot = i * kLanes; slot < i * kLanes + lanes_; slot += kWidth) {
        const Vector key = keys.load(elements_ + slot);
        greatest = hn::Max(greatest, key);
        hn::Store(key, kTag, keys_ + slot);
      }
    }
    return hn::ReduceMax(kTag, greatest) == problem_.codec.nan_key;
  }

  void store_positions(Vector positions, std::int64_t rank, int lane) {
    hn::StoreU(Keys::low_32_bits(positions), hn::Rebind<Word, decltype(kTag)>(),
               order_ + rank * kLanes + lane);
  }

  /// Goes backwards, so that an element displaces its ties, and also the empty places.
  template <int Leaders>
  void keep_leaders() {
    for (int lane = 0; lane < lanes_; lane += kWidth) {
      Vector best[Leaders];
      Vector positions[Leaders];
      for (int rank = 0; rank < Leaders; ++rank) {
        best[rank] = hn::Set(kTag, std::numeric_limits<Key>::max());
        positions[rank] = hn::Zero(kTag);
      }
      for (int i = length_ - 1; i >= 0; --i) {
        const Vector key = hn::Load(kTag, keys_ + i * kLanes + lane);
        const Vector here = hn::Set(kTag, i);
        for (int rank = Leaders - 1; rank >= 0; --rank) {
          const auto stays = hn::Gt(key, best[rank]);
          const Vector from =
              rank == 0 ? here
                        : hn::IfThenElse(hn::Gt(key, best[rank - 1]), here, positions[rank - 1]);
          positions[rank] = hn::IfThenElse(stays, positions[rank], from);
          best[rank] = hn::Min(best[rank], rank == 0 ? key : hn::Max(key, best[rank - 1]));
        }
      }
      for (int rank = 0; rank < Leaders; ++rank) {
        store_positions(positions[rank], rank, lane);
        hn::Store(best[rank], kTag, leaders_ + rank * kLanes + lane);
      }
    }
  }

  [[nodiscard]] Vector answer_keys(int answer, int lane) const {
    if (has_few_leaders(problem_.question))
      return hn::Load(kTag, leaders_ + answer * kLanes + lane);
    const Vector wanted = hn::Set(kTag, static_cast<Key>(problem_.question.fixed_rank + answer));
    Vector found = hn::Zero(kTag);
    for (int slot = lane; slot < length_ * kLanes; slot += kLanes) {
      const auto is_it = hn::Eq(hn::Load(kTag, ranks_ + slot), wanted);
      found = hn::IfThenElse(is_it, hn::Load(kTag, keys_ + slot), found);
    }
    return found;
  }

  void mark_ties(Range rows) const {
    const auto k = static_cast<int>(problem_.question.answers);
    const Vector nan =
        hn::Set(kTag, static_cast<Key>(problem_.codec.nan_key ^ problem_.codec.flip));
    for (int lane = 0; lane < rows.size(); lane += kWidth) {
      const auto leader = [&](int rank) HWY_ATTR { return answer_keys(rank, lane); };
      const Vector last = leader(k - 1);
      Vector equals = hn::Zero(kTag);
      for (int i = 0; i < length_; ++i) {
        const Vector key = hn::Load(kTag, keys_ + i * kLanes + lane);
        equals = hn::Sub(equals, hn::VecFromMask(kTag, hn::Eq(key, last)));
      }
      auto is_tied = hn::Gt(equals, hn::Set(kTag, 1));
      for (int rank = 1; rank < k; ++rank)
        is_tied = hn::Or(is_tied, hn::Eq(leader(rank - 1), leader(rank)));
      if (problem_.ties->any_nan_ties)
        is_tied = hn::Or(is_tied, hn::Or(hn::Eq(leader(0), nan), hn::Eq(last, nan)));
      is_tied = hn::And(is_tied, hn::FirstN(kTag, rows.size() - lane));
      for (std::uint64_t left = Keys::bits_of(is_tied); left != 0; left &= left - 1)
        problem_.ties->mark(rows.begin + lane + std::countr_zero(left));
    }
  }

  void rank() {
    const int length = length_;
    for (int lane = 0; lane < lanes_; lane += kGroup) {
      const auto key = [&](int i, int v) HWY_ATTR {
        return hn::Load(kTag, keys_ + i * kLanes + lane + v * kWidth);
      };
      for (int i = 0; i < length; ++i) {
        Vector own[kVectors];
        Vector ranks[kVectors];
        for (int v = 0; v < kVectors; ++v) {
          own[v] = key(i, v);
          ranks[v] = hn::Set(kTag, i);
        }
        for (int earlier = 0; earlier < i; ++earlier) {
          for (int v = 0; v < kVectors; ++v)
            ranks[v] = hn::Add(ranks[v], Keys::minus_one_if_above(key(earlier, v), own[v]));
        }
        for (int later = i + 1; later < length; ++later) {
          for (int v = 0; v < kVectors; ++v)
            ranks[v] = hn::Sub(ranks[v], Keys::minus_one_if_above(own[v], key(later, v)));
        }
        for (int v = 0; v < kVectors; ++v)
          hn::Store(ranks[v], kTag, ranks_ + i * kLanes + lane + v * kWidth);
      }
    }
  }

  void find(std::int64_t rank) {
    const Vector wanted = hn::Set(kTag, static_cast<Key>(rank));
    for (int lane = 0; lane < lanes_; lane += kWidth) {
      Vector found = hn::Zero(kTag);
      for (int i = 1; i < length_; ++i) {
        const auto is_it = hn::Eq(hn::Load(kTag, ranks_ + i * kLanes + lane), wanted);
        found = hn::Or(found, hn::IfThenElseZero(is_it, hn::Set(kTag, i)));
      }
      store_positions(found, rank, lane);
    }
  }

  void find_targets() {
    for (std::int64_t answer = 0; answer < problem_.question.answers; ++answer) {
      const Target target = problem_.question.target(answer, length_, 0);
      for (std::int64_t rank = target.lower; rank <= target.upper; ++rank) find(rank);
    }
  }

  void find_all_ranks() {
    for (int i = 0, lanes = lanes_; i < length_; ++i) {
      for (int lane = 0; lane < lanes; ++lane)
        order_[ranks_[i * kLanes + lane] * kLanes + lane] = i;
    }
  }

  alignas(64) Bits elements_[kMaxPairedLength * kLanes];
  alignas(64) Key keys_[kMaxPairedLength * kLanes];
  alignas(64) Key ranks_[kMaxPairedLength * kLanes];
  alignas(64) Key leaders_[kMaxLaneLeaders * kLanes];
  alignas(64) Word order_[kMaxPairedLength * kLanes];
  const SelectProblem& problem_;
  int length_;
  int lanes_ = 0;
};

template <class Bits>
void answer_rows(const SelectProblem& problem, Range rows) {
  constexpr int kLanes = Ranker<Bits>::kLanes;
  Ranker<Bits> ranker(problem);
  for (std::int64_t first = rows.begin; first < rows.end; first += kLanes) {
    ranker.answer({.begin = first, .end = std::min(first + kLanes, rows.end)});
  }
}

}  // namespace
}  // namespace gemcut::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gemcut::cpu {

void select_by_pairs(const SelectProblem& problem, const Context& context) {
  const Rows& keys = problem.keys;
  const Workers workers =
      Workers(context).at_most(keys.count * (keys.length + 2) / kShortRowsGrain);
  with_width(keys.width, [&]<class Bits>(Bits) {
    const auto answer = GEMCUT_FOR_ISA(isa_for(context), answer_rows<Bits>);
    workers.run([&](int worker) { answer(problem, workers.share(worker, keys.count)); });
  });
}

}  // namespace gemcut::cpu
#endif
