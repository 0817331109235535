// `any` looks for a true element and `all` for a false one.

#include "cuda/mask/variants.h"
#include "cuda/skeletons/reduce.cuh"

namespace gemcut::cuda {
namespace {

template <class Word>
struct Search {
  using Element = Word;
  using State = std::uint32_t;  ///< Not zero once something is found.
  using Partial = State;
  using Sweep = State;

  TruthTest test;
  Rows output;

  __device__ static State start() { return 0; }
  __device__ static State start_sweep() { return 0; }
  __device__ static State end(State state) { return state; }
  __device__ static State place(State state, const Positions& /*positions*/) { return state; }
  __device__ static State merge(State a, State b) { return a | b; }

  template <class Own>
  __device__ State finds(Own word) const {
    return sizeof(Own) == 8 ? test.finds(word) != 0 : static_cast<State>(test.finds(word));
  }

  __device__ void take(State& state, Word word, int /*column*/) const { state |= finds(word); }

  __device__ void take(State (&states)[kPackSize<Word>], const Pack<Word>& pack,
                       int /*column*/) const {
#pragma unroll
    for (int i = 0; i < kPackSize<Word>; ++i) states[i] |= finds(pack[i]);
  }

  __device__ void take(State& state, const Pack<Word>& pack, int /*column*/) const {
    if constexpr (sizeof(Word) == 8) {
      state |= finds(pack[0]) | finds(pack[1]);
    } else {
#pragma unroll
      for (const std::uint32_t word : pack.words) state |= finds(word);
    }
  }

  __device__ void write(std::int64_t row, State state) const {
    output.elements<std::uint8_t>()[output.offset(row)] = (state != 0) != test.seeks_false;
  }
};

}  // namespace

void find_truths(const AnyProblem& problem, ReductionWalk walk, int least_pieces,
                 const Context& context) {
  Queue queue(problem.device.index, context);
  with_width(problem.input.rows.width, [&]<class Word>(Word) {
    reduce(Search<Word>{problem.test, problem.output}, problem.input, walk, least_pieces, queue);
  });
}

}  // namespace gemcut::cuda
