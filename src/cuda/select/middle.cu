// The median of a short row, by one thread. Keys alone go through a network, of which the compiler
// keeps only what reaches the middle wire; the position is looked up afterwards.
//
// Places past the row's end, and NaNs, are filled with the last and the first key in turn. That
// keeps the median of the others on that wire, whatever their number.

#include "cuda/queue.cuh"
#include "cuda/select/variants.h"
#include "cuda/sort/bitonic.cuh"

namespace gemcut::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kMaxWires = 32;

template <class Bits, int Wires>
__global__ __launch_bounds__(kThreads) void find_middle(
    const __grid_constant__ SelectProblem problem) {
  static_assert(Wires % 2 == 0);
  await_previous_kernel();
  const Rows& input = problem.keys;
  const std::int64_t row = thread_in_grid();
  if (row >= input.count) return;
  const Bits* const elements = input.elements<Bits>() + input.offset(row);
  const auto length = static_cast<int>(input.length);
  Bits loaded[Wires];
  const Bits* next = elements;
#pragma unroll
  for (int i = 0; i < Wires; ++i, next += input.step) loaded[i] = i < length ? *next : 0;

  Word keys[Wires];
  Word wires[Wires];
  Word filler = INT32_MAX;
  std::uint32_t absent = 0;
#pragma unroll
  for (int i = 0; i < Wires; ++i) {
    wires[i] = keys[i] = problem.codec.encode(loaded[i]);
    if (i >= length || problem.codec.is_nan(loaded[i])) {
      wires[i] = filler;
      filler = ~filler;
      absent |= 1U << i;
    }
  }
  sort_words(wires, Team<Wires, 1>{});
  const Word middle = wires[Wires / 2 - 1];

  const std::uint32_t in_row = ~0U >> (32 - length);
  std::uint32_t places = absent & in_row;
  const int nans = __popc(places);
  if (!problem.question.is_nan(length, nans)) {
    places = 0;
#pragma unroll
    for (int i = 0; i < Wires; ++i) places |= keys[i] == middle ? 1U << i : 0;
    places &= in_row;
    if (__popc(places) > 1) {
      int earlier_ties = (length - nans - 1) / 2;
#pragma unroll
      for (int i = 0; i < Wires; ++i) earlier_ties -= i < length && keys[i] < middle;
      for (; earlier_ties > 0; --earlier_ties) places &= places - 1;
    }
  }
  const int position = __ffs(places) - 1;
  Answers<Bits>(problem, row).write(0, {elements[position * input.step], position});
}

template <class Bits, int Wires, int... More>
void launch_smallest(const SelectProblem& problem, Queue& queue) {
  if constexpr (sizeof...(More) > 0) {
    if (problem.keys.length > Wires) return launch_smallest<Bits, More...>(problem, queue);
  }
  queue.launch<find_middle<Bits, Wires>>({ceil_div(problem.keys.count, kThreads), kThreads},
                                         problem);
}

}  // namespace

bool fits_middle(const SelectProblem& problem) {
  return problem.question.kind == Question::Kind::median && problem.keys.length <= kMaxWires &&
         problem.keys.width <= 4;
}

void select_middle(const SelectProblem& problem, const Context& context) {
  Queue queue(problem.device.index, context);
  with_width(problem.keys.width, [&]<class Bits>(Bits) {
    if constexpr (sizeof(Bits) <= 4) launch_smallest<Bits, 6, 10, 18, kMaxWires>(problem, queue);
  });
}

}  // namespace gemcut::cuda
