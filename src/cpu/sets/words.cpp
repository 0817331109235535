// Slices. Each becomes one word, and if that holds all of it, the words are made unique instead.
// Otherwise they are sorted, and slices that share a word are compared in full.

#include <algorithm>

#include "cpu/sets/passes.h"
#include "cpu/sets/runs.h"
#include "cpu/sort/variants.h"
#include "problems/slices.h"
#include "problems/sorted_copy.h"

namespace gemcut::cpu {
namespace {

template <class Bits, class Word>
class PackedSlices {
 public:
  PackedSlices(const UniqueProblem& problem, const SlicePacking& packing, const Context& context)
      : problem_(problem),
        slices_(Slices<Bits>::of(problem)),
        packing_(packing),
        context_(context),
        workers_(Workers(context).at_most(problem.count * problem.length / kPassGrain)),
        scratch_(workers_.allocator(),
                 [&](Scratch::Cutter& cutter) { words_ = cutter.take<Word>(problem.count); }) {}

  void solve() const {
    workers_.run([&, slices = slices_, packing = packing_](int worker) {
      const auto [begin, end] = workers_.share(worker, problem_.count);
      for (std::int64_t i = begin; i < end; ++i)
        words_[i] = static_cast<Word>(slices.word(i, packing));
    });
    if (packing_.is_exact) return solve_for_words();
    const SortedCopy sorted(
        {.codec = packing_.codec(), .keys = Rows::packed(words_, sizeof(Word), 1, problem_.count)},
        true, workers_.allocator(), context_);
    workers_.run([&](int worker) {
      settle(static_cast<const Word*>(sorted.elements()), sorted.order(),
             workers_.share(worker, problem_.count));
    });
    write_runs(problem_, nullptr, sorted.order(), context_);
  }

 private:
  void solve_for_words() const {
    const EntriesOfWords found(problem_, packing_, words_, workers_.allocator(), context_);
    workers_.run([&, entries = found.entries(), length = problem_.length](int worker) {
      const auto [begin, end] = workers_.share(worker, found.total());
      for (std::int64_t i = begin; i < end; ++i) {
        const Bits* const slice = slices_.at(entries.first_indices[i]);
        for (std::int64_t k = 0; k < length; ++k) {
          static_cast<Bits*>(entries.values)[i * length + k] = slice[k];
        }
      }
    });
  }

  /// Sorts each run of equal words that starts in the share.
  void settle(const Word* words, std::int64_t* order, Range share) const {
    const auto precedes = [this](auto first, auto second) {
      return slices_.precedes(first, second);
    };
    std::int64_t begin = share.begin;
    while (0 < begin && begin < share.end && words[begin] == words[begin - 1]) ++begin;
    for (std::int64_t end = begin; begin < share.end; begin = end) {
      while (end < problem_.count && words[end] == words[begin]) ++end;
      if (!std::is_sorted(order + begin, order + end, precedes)) {
        // Unlike std::sort, a heap stays in bounds if another thread changes what it compares.
        std::make_heap(order + begin, order + end, precedes);
        std::sort_heap(order + begin, order + end, precedes);
      }
    }
  }

  const UniqueProblem& problem_;
  Slices<Bits> slices_;
  SlicePacking packing_;
  const Context& context_;
  Workers workers_;
  Word* words_ = nullptr;
  Scratch scratch_;
};

}  // namespace

void unique_by_words(const UniqueProblem& problem, const Context& context) {
  const SlicePacking packing = SlicePacking::fit(
      problem,
      Elements::of(problem, context).measure(problem.count * problem.length, Workers(context)));
  with_width(problem.width, [&]<class Bits>(Bits) {
    if (packing.width == 4)
      return PackedSlices<Bits, std::uint32_t>(problem, packing, context).solve();
    PackedSlices<Bits, std::uint64_t>(problem, packing, context).solve();
  });
}

}  // namespace gemcut::cpu
