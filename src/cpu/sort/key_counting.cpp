// Keys alone, of 8 or 16 bits: each pattern of bits is counted, and written that many times.

#include "core/scratch.h"
#include "cpu/sort/plain_keys.h"
#include "cpu/sort/variants.h"
#include "cpu/workers.h"

namespace gemcut::cpu {
namespace {

template <class Bits>
constexpr std::int64_t kPatterns = std::int64_t{1} << (8 * sizeof(Bits));
/// Counting is several times as quick as sorting, and each thread has counts of its own.
constexpr std::int64_t kCountingGrain = 8 * kSortGrain;

template <class Bits>
void sort_row(const PlainKeys<Bits>& plain, Strided<const Bits> from, std::int64_t length,
              Strided<Bits> to, const Workers& team) {
  std::uint32_t* counts = nullptr;
  const Scratch scratch(team.allocator(), [&](Scratch::Cutter& cutter) {
    counts = cutter.take<std::uint32_t>(kPatterns<Bits> * team.size());
  });
  team.run([&](int worker) {
    std::uint32_t* const own = counts + worker * kPatterns<Bits>;
    std::fill_n(own, kPatterns<Bits>, 0);
    const Range share = team.share(worker, length);
#pragma GCC unroll 8
    for (std::int64_t i = share.begin; i < share.end; ++i) ++own[from[i]];
  });
  for (int worker = 1; worker < team.size(); ++worker) {
    const std::uint32_t* const own = counts + worker * kPatterns<Bits>;
    std::transform(own, own + kPatterns<Bits>, counts, counts, std::plus());
  }

  team.run([&](int worker) {
    const Range share = team.share(worker, length);
    std::int64_t begin = 0;
    for (auto key = static_cast<std::int32_t>(-kPatterns<Bits> / 2); begin < share.end; ++key) {
      const Bits element = plain.element(key);
      if (counts[element] == 0) continue;
      const std::int64_t end = begin + counts[element];
      const Range run{.begin = std::max(begin, share.begin), .end = std::min(end, share.end)};
      const Strided<Bits> own = to;
      for (std::int64_t i = run.begin; i < run.end; ++i) own[i] = element;
      begin = end;
    }
  });
  if (plain.is_float()) plain.restore_ties(from, length, to);
}

template <class Bits>
void sort_rows(const SortProblem& problem, const Context& context) {
  const Rows& input = problem.keys;
  const Rows& output = problem.sorted_keys;
  const PlainKeys<Bits> plain(problem.codec, isa_for(context));
  share_rows(Workers(context).at_most(input.count * input.length / kCountingGrain), input.count,
             input.length / kCountingGrain, [&](std::int64_t row, const Workers& team) {
               sort_row<Bits>(plain, {input.elements<Bits>() + input.offset(row), input.step},
                              input.length,
                              {output.elements<Bits>() + output.offset(row), output.step}, team);
             });
}

}  // namespace

bool fits_key_counting(const SortProblem& problem) {
  return has_keys_alone(problem) && fits_counting(problem);
}

bool suits_key_counting(const SortProblem& problem) {
  return problem.keys.length >= (problem.keys.width == 1 ? 1024 : 32768);
}

void sort_keys_by_counting(const SortProblem& problem, const Context& context) {
  if (problem.keys.width == 1) return sort_rows<std::uint8_t>(problem, context);
  sort_rows<std::uint16_t>(problem, context);
}

}  // namespace gemcut::cpu
