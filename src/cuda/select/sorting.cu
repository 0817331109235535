// Where much of a long row is wanted: finds its whole order, and reads the answers off.

#include <algorithm>

#include "core/scratch.h"
#include "cuda/intrinsics.cuh"
#include "cuda/queue.cuh"
#include "cuda/select/variants.h"
#include "cuda/sort/variants.h"

namespace gemcut::cuda {
namespace {

constexpr int kThreads = 256;

template <class Bits>
__global__ void read_answers(const __grid_constant__ SelectProblem problem,
                             const std::int64_t* order, std::int64_t threads_per_row) {
  await_previous_kernel();
  const std::int64_t thread = thread_in_grid();
  const std::int64_t row = thread / threads_per_row;
  const Rows& keys = problem.keys;
  if (row >= keys.count) return;
  const Bits* const elements = keys.elements<Bits>() + keys.offset(row);
  Answers<Bits>(problem, row)
      .write_from_order(
          [&](std::int64_t rank) {
            const std::int64_t position = order[row * keys.length + rank];
            return Found<Bits>{elements[position * keys.step], position};
          },
          thread - row * threads_per_row, threads_per_row);
}

}  // namespace

void select_by_sorting(const SelectProblem& problem, const Context& context) {
  Queue queue(problem.device.index, context);
  const Rows& keys = problem.keys;
  std::int64_t* order = nullptr;
  const Scratch scratch(queue.allocator(), [&](Scratch::Cutter& cutter) {
    order = cutter.take<std::int64_t>(keys.count * keys.length);
  });
  run_best_variant(SortProblem{.device = problem.device,
                               .codec = problem.codec,
                               .keys = keys,
                               .sorted_payload = Rows::packed(order, 8, keys.count, keys.length)},
                   context);
  const std::int64_t threads_per_row = problem.question.answers;
  with_width(keys.width, [&]<class Bits>(Bits) {
    queue.launch<read_answers<Bits>>({ceil_div(keys.count * threads_per_row, kThreads), kThreads},
                                     problem, order, threads_per_row);
  });
}

}  // namespace gemcut::cuda
