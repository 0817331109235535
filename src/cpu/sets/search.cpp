// Searches without branches, many at a time, so that the processor overlaps their cache misses.

#include <limits>

#include "cpu/select/row_tools.h"
#include "cpu/sets/variants.h"
#include "cpu/sets/vector_kernels.h"

namespace gemcut::cpu {
namespace {

constexpr std::int64_t kQueryGrain = 2048;

/// `queries` are numbered through all rows.
template <class Bits, class OwnProbe>
void bisect_with(const SearchProblem& shared, Range queries) {
  constexpr int kBlock = 16;
  const SearchProblem problem = shared;  // So that the compiler knows that no store changes it.
  struct Search {
    std::int64_t row_start;
    OwnProbe probe;
    Bisection<std::int64_t> bisection;
  };
  std::array<Search, kBlock> searches;
  const auto counts = [&](const Search& search) {
    return search.probe.counts(problem,
                               problem.boundary<Bits>(search.row_start, search.bisection.probe()));
  };
  std::int64_t row = queries.begin / problem.queries;
  for (std::int64_t first = queries.begin; first < queries.end; first += kBlock) {
    const auto block =
        std::span(searches).first(std::min<std::int64_t>(kBlock, queries.end - first));
    for (std::int64_t query = first; Search& search : block) {
      row += static_cast<int>(query == (row + 1) * problem.queries);
      search = {.row_start = row * problem.length,
                .probe = {problem, static_cast<const Bits*>(problem.values)[query++]},
                .bisection = {.start = 0, .left = problem.length}};
    }
    // Every search takes this many steps, and some one more.
    for (int steps = bit_width(problem.length + 1) - 1; steps > 0; --steps) {
      for (Search& search : block) search.bisection.step(counts(search));
    }
    for (std::int64_t query = first; Search& search : block) {
      const auto [start, left] = search.bisection;
      // Looking in any case is quicker than a branch that can't be foreseen.
      search.bisection.start = std::min(start, problem.length - 1);
      const std::int64_t last = problem.length > 0 && counts(search) ? 1 : 0;
      problem.write(query++, search.probe.answer(problem, start + (left & last)));
    }
  }
}

void bisect(const SearchProblem& problem, Range queries) {
  with_probe(problem, [&]<class Bits, class OwnProbe>(Bits, OwnProbe) {
    bisect_with<Bits, OwnProbe>(problem, queries);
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
  const Workers workers = Workers(context).at_most(total / (kQueryGrain / 4));
  workers.run([&](int worker) { bisect(problem, workers.share(worker, total)); });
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
                   if (!is_sorted) return bisect(problem, own);
                   kernels.search(problem, &tree, slots.data(), own.begin, own.end);
                 });
               });
  });
}

}  // namespace gemcut::cpu
