// Searches without branches, many at a time, so that the processor overlaps their cache misses.

#include <limits>
#include <span>

#include "cpu/buffer.h"
#include "cpu/sets/variants.h"
#include "cpu/sets/vector_kernels.h"

namespace gemcut::cpu {
namespace {

constexpr std::int64_t kQueryGrain = 2048;
constexpr std::int64_t kStepGrain = 2048;

/// Fewer searches than this are not worth a vector.
constexpr std::int64_t kLeastVectorQueries = 8;

template <class Bits, class OwnProbe>
void bisect_each(const SearchProblem& problem, Range queries) {
  constexpr int kBlock = 16;
  struct Search {
    std::int64_t row_start;
    OwnProbe probe;
    Bisection<std::int64_t> bisection;
  };
  std::array<Search, kBlock> searches;
  for (std::int64_t first = queries.begin; first < queries.end; first += kBlock) {
    const auto block =
        std::span(searches).first(std::min<std::int64_t>(kBlock, queries.end - first));
    for (std::int64_t query = first; Search& search : block) {
      search = {.row_start = query / problem.queries * problem.length,
                .probe = {problem, static_cast<const Bits*>(problem.values)[query]},
                .bisection = {.start = 0, .left = problem.length}};
      ++query;
    }
    for (int steps = bit_width(problem.length); steps > 0; --steps) {
      for (auto& [row_start, probe, bisection] : block) {
        if (bisection.left == 0) continue;
        bisection.step(probe.counts(problem, problem.boundary<Bits>(row_start, bisection.probe())));
      }
    }
    for (std::int64_t query = first; const Search& search : block) {
      problem.write(query++, search.probe.answer(problem, search.bisection.start));
    }
  }
}

/// `queries` are numbered through all rows.
void bisect(const SearchProblem& problem, const SetsKernels& kernels, Range queries) {
  if (problem.sorter == nullptr && 0 < problem.length && problem.length <= kMaxVectorBisection &&
      queries.size() >= kLeastVectorQueries) {
    return kernels.bisect(problem, queries.begin, queries.end);
  }
  with_probe(problem, [&]<class Bits, class OwnProbe>(Bits, OwnProbe) {
    bisect_each<Bits, OwnProbe>(problem, queries);
  });
}

/// Returns whether the boundaries are in order.
template <class Bits>
bool lay_out(const SearchProblem& shared, std::int64_t row, const TreeFor<Bits>& tree,
             const Workers& team, KeyOf<Bits>* slots) {
  using Key = KeyOf<Bits>;
  constexpr int kNodeKeys = TreeFor<Bits>::kFanOut - 1;
  std::atomic<bool> is_sorted = true;
  team.run([&, problem = shared](int worker) {
    const auto key_of = [&](std::int64_t rank) {
      return rank < problem.length ? problem.boundary_key<Bits>(row, rank)
                                   : std::numeric_limits<Key>::max();
    };
    const auto [begin, end] = team.share(worker, tree.slots() / kNodeKeys);
    bool descends = false;
    for (std::int64_t slot = begin * kNodeKeys; slot < end * kNodeKeys; slot += kNodeKeys) {
      const std::int64_t first = tree.rank_in(slot);
      const std::int64_t spacing = tree.rank_in(slot + 1) - first;
      Key* const node = slots + slot;
      for (int i = 0; i < kNodeKeys; ++i) node[i] = key_of(first + i * spacing);
      if (spacing > 1) continue;
      // The leaves and the keys on either side of them are all the keys.
      descends |= (first > 0 && key_of(first - 1) > node[0]) ||
                  node[kNodeKeys - 1] > key_of(first + kNodeKeys);
      for (int i = 1; i < kNodeKeys; ++i) descends |= node[i - 1] > node[i];
    }
    if (descends) is_sorted = false;
  });
  return is_sorted;
}

}  // namespace

void search_by_bisection(const SearchProblem& problem, const Context& context) {
  const std::int64_t total = problem.rows * problem.queries;
  const SetsKernels& kernels = SetsKernels::of(problem.codec, problem.width, isa_for(context));
  const Workers workers =
      Workers(context).at_most(total * (bit_width(problem.length) + 2) / kStepGrain);
  workers.run([&](int worker) { bisect(problem, kernels, workers.share(worker, total)); });
}

void search_by_tree(const SearchProblem& problem, const Context& context) {
  const SetsKernels& kernels = SetsKernels::of(problem.codec, problem.width, isa_for(context));
  const Workers workers = Workers(context).at_most(problem.rows * problem.queries / kQueryGrain);
  with_width(problem.width, [&]<class Bits>(Bits) {
    const TreeFor<Bits> tree(problem.length, 0);
    share_rows(workers, problem.rows, problem.queries / kQueryGrain,
               [&](std::int64_t row, const Workers& team) {
                 const Buffer<KeyOf<Bits>> slots(team, tree.slots());
                 const bool is_sorted = lay_out<Bits>(
                     problem, row, tree, team.at_most(problem.length / kQueryGrain), slots.data());
                 team.run([&](int worker) {
                   const auto [begin, end] = team.share(worker, problem.queries);
                   const Range own{row * problem.queries + begin, row * problem.queries + end};
                   if (!is_sorted) return bisect(problem, kernels, own);
                   kernels.search(problem, &tree, slots.data(), own.begin, own.end);
                 });
               });
  });
}

}  // namespace gemcut::cpu
