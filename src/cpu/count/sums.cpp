// Sums and counts on the reduction skeleton, with no copy of the input as int64.

#include <array>

#include "core/variant.h"
#include "cpu/count/vector_kernels.h"
#include "cpu/skeletons/reduce_variants.h"

namespace gemcut::cpu {
namespace {

template <class Bits>
struct Sum {
  using Element = Bits;
  using State = std::uint64_t;

  static constexpr std::int64_t kMaxBlockLength = 1 << 15;

  static State merge(State a, State b) { return a + b; }

  [[nodiscard]] State along(std::span<const Bits> run, Positions /*positions*/) const {
    return kernels->sum_along(run.data(), std::ssize(run), problem->term);
  }

  void across(Block<Bits> block, Positions /*positions*/, State* states, bool is_first) const {
    if (is_first) std::fill_n(states, block.rows, 0);
    kernels->sum_across(block.first, block.step, block.rows, block.length, problem->term, states);
  }

  void write(std::int64_t first_row, std::span<State> states) const {
    write_results<State>(problem->output, first_row, states,
                         [times = problem->times](State sum) { return sum * times; });
  }

  const CountKernels* kernels;
  const SumProblem* problem;
};

void add_up(const SumProblem& problem, ReductionWalk walk, int least_pieces,
            const Context& context) {
  const int width = problem.input.rows.width;
  with_width(width, [&]<class Bits>(Bits) {
    const Sum<Bits> sum{&CountKernels::of(width, isa_for(context)), &problem};
    Reducer(sum, problem.input, walk, context).run(least_pieces);
  });
}

}  // namespace

template <>
Variants<SumProblem> variants() {
  return kPlainReductionVariants<SumProblem, add_up>;
}

}  // namespace gemcut::cpu
