// Selection by brackets (problems/bracket.h): each pass keeps a few percent of the candidates, in
// their order, until sorting them is cheap.

#include <cmath>
#include <vector>

#include "cpu/select/row_tools.h"
#include "cpu/select/vector_kernels.h"

namespace gemcut::cpu {
namespace {

/// Below this, sorting the candidates costs less than another subsample and pass.
constexpr std::int64_t kFewCandidates = 1000;

/// The elements of a row that are still in question, in the row's order.
template <class Bits>
struct List {
  std::span<const Bits> elements;
  const std::uint32_t* positions = nullptr;  ///< Null for the whole row.

  [[nodiscard]] std::uint32_t size() const { return static_cast<std::uint32_t>(elements.size()); }
  [[nodiscard]] Found<Bits> at(std::int64_t index) const {
    return {.element = elements[index],
            .position = positions != nullptr ? positions[index] : index};
  }
};

/// Finds one window of one row.
template <class Bits>
class Task {
 public:
  Task(const SelectProblem& problem, const Context& context, const Answers<Bits>& answers,
       std::int64_t answer, bool is_tight)
      : problem_(problem),
        question_(problem.question),
        context_(context),
        kernels_(SelectKernels<Bits>::of(problem.codec, isa_for(context))),
        answers_(answers),
        answer_(answer),
        is_tight_(is_tight) {}

  /// `window` is null for the whole row, where it depends on the NaNs that the pass will count.
  void narrow(const List<Bits>& list, const Target* window, const Workers& workers) {
    while (!try_to_narrow(list, window, workers.at_most(list.size() / kSelectGrain))) {
    }
  }

 private:
  using Key = KeyOf<Bits>;

  struct Aim {
    Bracket<Key> bracket;
    std::int64_t capacity;
  };

  Aim take_aim(const List<Bits>& list, const Target* window, const Workers& workers) {
    // Balances the cost of the subsample against that of the candidates.
    const auto root = static_cast<int>(std::cbrt(static_cast<float>(list.size())));
    const int subsample_size = std::clamp(root * root / 2, 1, kMaxOrderedLength);
    const float deviations = list.size() < kSelectGrain ? 2 : 3;
    Subsampling subsampling{
        .subsample_size = subsample_size, .deviations = deviations, .group = kCollectGroup};
    const Strata strata(list.size(), subsample_size, seed_ += subsample_size);
    const Buffer<Bits> subsample(workers, subsample_size);
    workers.run([&](int worker) {
      const Range share = workers.share(worker, subsample_size);
      for (std::int64_t i = share.begin; i < share.end; ++i)
        subsample[i] = list.elements[strata.position(i)];
    });
    const Order order(subsample.first(subsample_size), problem_.codec, workers, context_);
    const auto key_at = [&](int rank) { return problem_.codec.encode(subsample[order[rank]]); };
    const Target aim =
        window != nullptr ? *window : likely_window(problem_, answer_, subsample_size, key_at);
    const std::int64_t capacity = subsampling.capacity(aim, list.size());
    if (is_tight_) subsampling.deviations = 0.3F;
    return {.bracket = subsampling.bracket<Key>(
                aim, list.size(), key_at, [&](int rank) { return strata.position(order[rank]); }),
            .capacity = capacity};
  }

  bool try_to_narrow(const List<Bits>& list, const Target* window, const Workers& workers) {
    const auto [bracket, capacity] = take_aim(list, window, workers);
    const Buffer<Bits> elements(workers, capacity);
    const Buffer<std::uint32_t> positions(workers, capacity);
    const Tally tally =
        collect(list, bracket, workers,
                {elements.data(), positions.data(), static_cast<std::uint32_t>(capacity)});

    const std::int64_t nans = window == nullptr && question_.heeds_nan() ? tally.nans : 0;
    if (question_.is_nan(list.size(), nans)) {
      answer_with_nan(list);
      return true;
    }
    Target ranks = window != nullptr ? *window : window_of(question_, answer_, list.size(), nans);
    if (tally.inside > capacity || !tally.holds(ranks)) return false;

    ranks.lower -= tally.below;
    ranks.upper -= tally.below;
    for (std::uint32_t i = 0; list.positions != nullptr && i < tally.inside; ++i) {
      positions[i] = list.positions[positions[i]];
    }
    const List<Bits> inside{.elements = elements.first(tally.inside),
                            .positions = positions.data()};
    if (tally.inside > kFewCandidates + 2 * (ranks.upper - ranks.lower)) {
      narrow(inside, &ranks, workers);
    } else {
      answer_by_sorting(inside, ranks, workers);
    }
    return true;
  }

  /// Workers first assume that the candidates are spread evenly over their shares. If they aren't,
  /// their counts say where each belongs in a second pass.
  [[nodiscard]] Tally collect(const List<Bits>& list, const Bracket<Key>& bracket,
                              const Workers& workers, Candidates<Bits> to) const {
    if (workers.size() == 1) return kernels_.collect(list.elements, 0, problem_.codec, bracket, to);
    std::vector<Range> places(workers.size());
    std::vector<Tally> tallies(workers.size());
    const auto pass = [&](int worker) {
      const Range groups = workers.share(worker, ceil_div(list.size(), kCollectGroup));
      const auto begin = static_cast<std::uint32_t>(groups.begin * kCollectGroup);
      const auto end =
          std::min(static_cast<std::uint32_t>(groups.end * kCollectGroup), list.size());
      const Range own = places[worker];
      tallies[worker] = kernels_.collect(list.elements.subspan(begin, end - begin), begin,
                                         problem_.codec, bracket,
                                         {to.elements + own.begin, to.indices + own.begin,
                                          static_cast<std::uint32_t>(own.size())});
    };
    for (int worker = 0; worker < workers.size(); ++worker)
      places[worker] = workers.share(worker, to.room);
    workers.run(pass);

    Tally total;
    bool all_fit = true;
    for (int worker = 0; worker < workers.size(); ++worker) {
      const auto [below, inside, nans] = tallies[worker];
      const Range own = places[worker];
      all_fit &= inside <= own.size();
      if (all_fit) {
        std::memmove(to.elements + total.inside, to.elements + own.begin, inside * sizeof(Bits));
        std::memmove(to.indices + total.inside, to.indices + own.begin,
                     inside * sizeof(std::uint32_t));
      }
      places[worker] = {.begin = total.inside, .end = total.inside + inside};
      total = {
          .below = total.below + below, .inside = total.inside + inside, .nans = total.nans + nans};
    }
    if (!all_fit && total.inside <= to.room) {
      workers.run([&](int worker) {
        if (tallies[worker].inside != 0) pass(worker);
      });
      // A row that has changed since the first pass leaves gaps, and is tried again.
      for (int worker = 0; worker < workers.size(); ++worker) {
        if (tallies[worker].inside != places[worker].size()) total.inside = 0;
      }
    }
    return total;
  }

  void answer_with_nan(const List<Bits>& row) const {
    const int step = question_.takes_last_nan() ? -1 : 1;
    std::int64_t index = step < 0 ? row.size() - 1 : 0;
    const std::int64_t last = row.size() - 1 - index;
    while (index != last && !problem_.codec.is_nan(row.elements[index])) index += step;
    answers_.write(answer_, row.at(index), row.at(index), 0);
  }

  void answer_by_sorting(const List<Bits>& list, const Target& ranks,
                         const Workers& workers) const {
    const Order order(list.elements, problem_.codec, workers, context_);
    const auto at = [&](std::int64_t rank) { return list.at(order[rank]); };
    if (question_.wants_one_window()) {
      return write_leading(answers_, question_.answers, workers,
                           [&](std::int64_t i) { return at(ranks.lower + i); });
    }
    answers_.write(answer_, at(ranks.lower), at(ranks.upper), ranks.weight);
  }

  const SelectProblem& problem_;
  const Question& question_;
  const Context& context_;
  const SelectKernels<Bits>& kernels_;
  const Answers<Bits>& answers_;
  std::int64_t answer_;
  bool is_tight_;
  std::uint32_t seed_ = fresh_seed();
};

void select(const SelectProblem& problem, const Context& context, bool is_tight) {
  const Question& question = problem.question;
  const std::int64_t windows = question.wants_one_window() ? 1 : question.answers;
  with_width(problem.keys.width, [&]<class Bits>(Bits) {
    for_each_row<Bits>(
        problem, context, kSelectGrain / 2,
        [&](std::span<const Bits> row, const Answers<Bits>& answers, const Workers& team) {
          for (std::int64_t answer = 0; answer < windows; ++answer) {
            Task<Bits>(problem, context, answers, answer, is_tight)
                .narrow({.elements = row}, nullptr, team);
          }
        });
  });
}

}  // namespace

bool fits_bracket(const SelectProblem& problem) {
  return problem.keys.length < Subsampling::kMaxLength;
}

void select_by_bracket(const SelectProblem& problem, const Context& context) {
  select(problem, context, false);
}

void select_by_tight_bracket(const SelectProblem& problem, const Context& context) {
  select(problem, context, true);
}

}  // namespace gemcut::cpu
