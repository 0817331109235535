// Sums and counts on the reduction skeleton, with no copy of the input as int64.

#include "cuda/count/variants.h"
#include "cuda/skeletons/reduce.cuh"

namespace gemcut::cuda {
namespace {

template <class Bits>
struct Sum {
  using Element = Bits;
  using State = std::uint64_t;
  using Partial = State;
  using Sweep = State;

  Term term;
  Rows output;
  std::int64_t times;

  __device__ static State start() { return 0; }
  __device__ static State start_sweep() { return 0; }
  __device__ static State end(State state) { return state; }
  __device__ static State place(State state, const Positions& /*positions*/) { return state; }
  __device__ static State merge(State a, State b) { return a + b; }

  __device__ void take(State& state, Bits bits, int /*column*/) const { state += term.of(bits); }

  __device__ void take(State (&states)[kPackSize<Bits>], const Pack<Bits>& pack,
                       int /*column*/) const {
#pragma unroll
    for (int i = 0; i < kPackSize<Bits>; ++i) states[i] += term.of(pack[i]);
  }

  __device__ void take(State& state, const Pack<Bits>& pack, int /*column*/) const {
    if constexpr (sizeof(Bits) == 1) {
      int sum = 0;
#pragma unroll
      for (const std::uint32_t word : pack.words) {
        sum = term.significant == 0 && term.is_signed
                  ? __dp4a(static_cast<int>(word), 0x01010101, sum)
                  : static_cast<int>(__dp4a(term.significant != 0 ? __vsetne4(word, 0) : word,
                                            0x01010101U, static_cast<unsigned>(sum)));
      }
      state += sum;
    } else {
#pragma unroll
      for (int i = 0; i < kPackSize<Bits>; ++i) state += term.of(pack[i]);
    }
  }

  __device__ void write(std::int64_t row, State state) const {
    output.elements<State>()[output.offset(row)] = state * times;
  }
};

}  // namespace

void add_up(const SumProblem& problem, ReductionWalk walk, int least_pieces,
            const Context& context) {
  Queue queue(problem.device.index, context);
  with_width(problem.input.rows.width, [&]<class Bits>(Bits) {
    reduce(Sum<Bits>{problem.term, problem.output, problem.times}, problem.input, walk,
           least_pieces, queue);
  });
}

}  // namespace gemcut::cuda
