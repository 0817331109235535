// `any` looks for a true element and `all` for a false one. A run is left as soon as one is found.

#include "cpu/mask/variants.h"
#include "cpu/mask/vector_kernels.h"

namespace gemcut::cpu {
namespace {

template <class Word>
struct Search {
  using Element = Word;
  using State = std::uint8_t;

  static constexpr std::int64_t kMaxBlockLength = 1 << 30;

  static State merge(State a, State b) { return a | b; }

  [[nodiscard]] State along(std::span<const Word> run, Positions /*positions*/) const {
    return kernels->finds_along(run.data(), std::ssize(run), problem->test) ? 1 : 0;
  }

  void across(Block<Word> block, Positions /*positions*/, State* states, bool is_first) const {
    if (is_first) std::fill_n(states, block.rows, 0);
    kernels->find_across(block.first, block.step, block.rows, block.length, problem->test, states);
  }

  void write(std::int64_t first_row, std::span<State> states) const {
    write_results<std::uint8_t>(
        problem->output, first_row, states,
        [flip = problem->test.seeks_false ? 1 : 0](State found) { return found ^ flip; });
  }

  const MaskKernels* kernels;
  const AnyProblem* problem;
};

}  // namespace

void find_truths(const AnyProblem& problem, ReductionWalk walk, int least_pieces,
                 const Context& context) {
  const Rows& rows = problem.input.rows;
  const MaskKernels& kernels = MaskKernels::of(rows.width, isa_for(context));
  with_width(rows.width, [&]<class Word>(Word) {
    const Search<Word> search{&kernels, &problem};
    // One long row often has its answer at the start, and then no thread need be woken.
    constexpr std::int64_t kGlance = 1024;
    if (rows.count == 1 && rows.step == 1 && rows.length > kGlance) {
      std::uint8_t found = search.along({rows.elements<const Word>(), kGlance}, {});
      if (found != 0) return search.write(0, {&found, 1});
    }
    Reducer(search, problem.input, walk, context).run(least_pieces);
  });
}

}  // namespace gemcut::cpu
