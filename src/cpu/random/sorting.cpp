// The permutation that a GPU makes from the same state: the order of random keys.

#include <vector>

#include "core/scratch.h"
#include "cpu/random/variants.h"
#include "cpu/sort/variants.h"
#include "cpu/workers.h"

namespace gemcut::cpu {
namespace {

void make_keys(const PermutationProblem& problem, const Workers& workers, std::uint64_t* keys) {
  for (const Fill& fill : problem.fills) {
    workers.run([&, fill, rule = problem.keys](int worker) {
      const Range lanes = workers.share(worker, std::min(fill.lanes, fill.count));
      for (std::uint32_t block = 0; block < fill.blocks_per_lane(); ++block) {
        for (auto lane = static_cast<std::uint32_t>(lanes.begin); lane < lanes.end; ++lane) {
          const PhiloxBlock words = fill.draw(block, lane);
          for (std::uint32_t part = 0; part < 2; ++part) {
            const std::uint32_t element = fill.element(block, lane, part);
            if (element < fill.count) keys[fill.first + element] = rule.key(words, part == 1);
          }
        }
      }
    });
  }
}

}  // namespace

void permute_by_sorting(const PermutationProblem& problem, const Context& context) {
  const std::int64_t length = problem.length;
  const Workers workers = Workers(context).at_most(length / kSortGrain);
  const Numbers& output = problem.output;
  const bool sorts_into_output = output.dtype == DType::int64 && output.step == 1;
  std::uint64_t* keys = nullptr;
  std::uint64_t* sorted = nullptr;
  std::int64_t* order = nullptr;
  const Scratch scratch(workers.allocator(), [&](Scratch::Cutter& cutter) {
    keys = cutter.take<std::uint64_t>(length);
    sorted = cutter.take<std::uint64_t>(length);
    order = sorts_into_output ? static_cast<std::int64_t*>(output.data)
                              : cutter.take<std::int64_t>(length);
  });
  make_keys(problem, workers, keys);
  run_best_variant(SortProblem{.codec = KeyCodec::of(DType::uint64, false),
                               .keys = Rows::packed(keys, 8, 1, length),
                               .sorted_keys = Rows::packed(sorted, 8, 1, length),
                               .sorted_payload = Rows::packed(order, 8, 1, length)},
                   context);

  std::uint64_t* const end = sorted + length;
  for (std::uint64_t* tie = sorted; (tie = std::adjacent_find(tie, end)) != end;) {
    const std::int64_t start = tie - sorted;
    tie = std::upper_bound(tie, end, *tie);
    const std::vector<std::int64_t> members(order + start, order + (tie - sorted));
    for (std::uint32_t i = 0; i < members.size(); ++i) {
      order[problem.keys.place_of_tie(start, members.size(), i)] = members[i];
    }
  }
  if (sorts_into_output) return;
  workers.run([&, output](int worker) {
    const Range share = workers.share(worker, length);
    for (std::int64_t i = share.begin; i < share.end; ++i) output.put(i, order[i]);
  });
}

}  // namespace gemcut::cpu
