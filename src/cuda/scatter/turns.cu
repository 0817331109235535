// Floating sums and products of a few slices. A thread takes one place of the slices, and makes its
// updates in turn. Stock does the same for so few, so its rounding is fixed there.

#include "cuda/numbers.cuh"
#include "cuda/scatter/walk.cuh"

namespace gemcut::cuda {
namespace {

using enum ScatterProblem::Operand;

constexpr int kThreads = 256;
constexpr int kMostTurns = 16;

/// `row` is the number of elements from one of a thread's updates to the next.
template <class T, class Walk>
__global__ __launch_bounds__(kThreads) void update_in_turns(const __grid_constant__ Walk walk,
                                                            Divisor<typename Walk::Index> row,
                                                            int turns, T* output, SumOf<T> scale,
                                                            bool is_product) {
  using Index = typename Walk::Index;
  using Sum = SumOf<T>;
  constexpr int kItems = kUnitsInFlight<Walk>;
  await_previous_kernel();
  Index first = static_cast<Index>(blockIdx.x) * kThreads + thread_index();
  if (first >= walk.count / turns) return;
  const Index column = row.divide(first);
  first = first * turns * row.size() + column;
  const auto one = walk.template one_value<T>();
#pragma unroll 1
  for (int done = 0; done < turns; done += kItems) {
    Index sources[kItems];
    Index targets[kItems];
    walk.template locate<false>(first + done * row.size(), row.size(), sources, targets);
    T updates[kItems];
#pragma unroll
    for (int item = 0; item < kItems; ++item) updates[item] = walk.load(sources[item], one);
#pragma unroll
    for (int item = 0; item < kItems; ++item) {
      if (done + item >= turns) break;
      T& place = output[targets[item]];
      auto update = static_cast<Sum>(updates[item]);
      if (scale != 1) update = rounded<T>(update * scale);
      if (is_product) {
        place = static_cast<T>(static_cast<Sum>(place) * update);
      } else if constexpr (kIsHalf<T>) {
        place = static_cast<T>(static_cast<Sum>(place) + update);
      } else {
        atomicAdd(&place, update);  // It flushes a subnormal float32, for stock too.
      }
    }
  }
}

}  // namespace

bool has_few_slices(const ScatterProblem& problem) {
  int meeting_axes = 0;
  for (const auto& [size, step] : std::span(problem.loop.axes, problem.loop.rank)) {
    if (step[kOutput] == 0 ? size > kMostTurns : step[kIndices] != 0) return false;
    meeting_axes += step[kOutput] == 0 && size > 1 ? 1 : 0;
  }
  return meeting_axes == 1 && problem.lookup_count == 1 && is_float(problem.dtype) &&
         problem.order == SumOrder::any &&
         (problem.combine == Combine::sum || problem.combine == Combine::product);
}

void combine_in_turns(const ScatterProblem& problem, const Context& context) {
  begin_if_due(problem, context);
  Queue queue(problem.device.index, context);
  const UpdateUnits units(problem, size_of(problem.dtype));
  std::int64_t row = 1;
  const auto* axis = units.loop.axes;
  for (; axis->step[kOutput] != 0; ++axis) row *= axis->size;
  const auto turns = static_cast<int>(axis->size);
  with_float(problem.dtype, [&]<class T>(T) {
    using Sum = SumOf<T>;
    const auto launch = [&]<class Walk>(const Walk& walk) {
      queue.launch<update_in_turns<T, Walk>>(
          {ceil_div(units.loop.count / turns, kThreads), kThreads}, walk,
          Divisor<typename Walk::Index>(row), turns, reinterpret_cast<T*>(problem.output),
          static_cast<Sum>(static_cast<T>(static_cast<Sum>(problem.scale))),
          problem.combine == Combine::product);
    };
    // A thread locates a few updates past its last.
    units.is_narrow && 4 * units.loop.count < kNarrowLimit
        ? launch(UpdateWalk<1, int>(problem, units))
        : launch(GeneralWalk(problem, units));
  });
}

}  // namespace gemcut::cuda
