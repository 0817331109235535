// The map skeleton: one kernel for each type of lanes. A thread takes groups of neighbouring
// results, so it stores whole packs whatever the inputs' layouts. Where an input lies crosswise the
// loop is reordered into tiles, and the L1 cache then joins its loads.

#include "cuda/pointwise/lanes.cuh"
#include "cuda/pointwise/variants.h"
#include "cuda/queue.cuh"
#include "cuda/skeletons/locator.cuh"

namespace gemcut::cuda {
namespace {

using enum MapProblem::Operand;

struct MapJob {
  MapOperand operands[3];
  Operation operation;
  std::uint64_t greatest;
  int count;
};

template <Operation Op, class T>
__device__ __noinline__ T divided_apart(T a, T b) {
  return divided<Op>(a, b);
}

template <class T, bool Computes>
__global__ __launch_bounds__(kMapThreads,
                             Computes ? 4 : 5) void map_groups(const __grid_constant__ MapJob job) {
  constexpr int kSize = Lanes<T>::kSize;
  constexpr int kTile = kMapThreads * Lanes<T>::kCount;
  await_previous_kernel();
  const int tile = static_cast<int>(blockIdx.x) * kTile;
  // Stores that can't be packs are coalesced among the lanes.
  const bool has_groups =
      job.operands[kOutput].access == Access::packed && tile + kTile <= job.count;
  const Numbering numbering{tile + thread_index() * (has_groups ? kSize : 1),
                            has_groups ? 1 : kMapThreads, job.count};
  const auto access = [&](int operand) {
    const Access own = job.operands[operand].access;
    return has_groups || own == Access::constant ? own : Access::any;
  };
  Lanes<T> first;
  Lanes<T> second;
  first.load(job.operands[kFirst], access(kFirst), numbering);
  if (Computes) second.load(job.operands[kSecond], access(kSecond), numbering);
  first.widen(job.operands[kFirst], access(kFirst));
  if constexpr (Computes) {
    second.widen(job.operands[kSecond], access(kSecond));
    with_operation<T>(job.operation, [&]<Operation Op>(std::integral_constant<Operation, Op>) {
      first.each([&](int i) {
        if constexpr (is_division(Op)) {
          first.set(i, divided_apart<Op>(first[i], second[i]));
        } else {
          first.set(
              i, static_cast<T>(computed<Op>(first[i], second[i], number_from<T>(job.greatest))));
        }
      });
    });
  }
  first.store(job.operands[kOutput], access(kOutput), numbering);
}

/// The part of a problem that has `size` elements along one axis, from `first` on.
MapProblem part_of(MapProblem problem, int axis, std::int64_t first, std::int64_t size) {
  auto& own = problem.loop.axes[axis];
  problem.output = static_cast<std::byte*>(problem.output) +
                   first * own.step[kOutput] * size_of(problem.output_dtype);
  for (int operand = kFirst; MapProblem::Input& input : problem.inputs) {
    if (input.data != nullptr)
      input.data = static_cast<const std::byte*>(input.data) +
                   first * own.step[operand] * size_of(input.dtype);
    ++operand;
  }
  problem.loop.count = problem.loop.count / own.size * size;
  own.size = size;
  return problem;
}

MapOperand operand_for(const void* data, DType dtype, std::uint64_t bits, const Loop<1>& loop,
                       int size) {
  const int width = size_of(dtype);
  const auto& [length, step] = loop.axes[0];
  bool is_packed = step[0] == 1 && bytes_past_pack(data) % std::min(size * width, kPackBytes) == 0;
  for (int axis = 1; axis < loop.rank; ++axis) is_packed &= loop.axes[axis].step[0] % size == 0;
  Access access = is_packed ? Access::packed : Access::linear;
  if (loop.rank > 1 && length % size != 0) access = Access::any;
  return {const_cast<void*>(data),
          bits,
          Places(loop),
          dtype,
          static_cast<std::uint8_t>(width),
          data != nullptr ? access : Access::constant};
}

void launch(const MapProblem& problem, Queue& queue) {
  const int size = size_of(problem.lanes) == 8 ? 2 : 4;
  const auto input = [&](int operand) {
    const auto& [data, dtype, bits] = problem.inputs[operand - kFirst];
    return operand_for(data, dtype, bits, problem.loop.narrowed<1>(operand), size);
  };
  const MapJob job{
      {operand_for(problem.output, problem.output_dtype, 0, problem.loop.narrowed<1>(), size),
       input(kFirst), input(kSecond)},
      problem.operation,
      problem.greatest,
      static_cast<int>(problem.loop.count)};
  const Grid grid{ceil_div(problem.loop.count, kMapThreads * kGroups * size), kMapThreads};
  with_lanes(problem.lanes, [&]<class Given>(Given) {
    using T = std::conditional_t<sizeof(Given) == 1, std::int32_t, Given>;
    problem.operation == Operation::copy ? queue.launch<map_groups<T, false>>(grid, job)
                                         : queue.launch<map_groups<T, true>>(grid, job);
  });
}

/// What the tiles leave over has launches of its own.
void launch_in_tiles(MapProblem problem, int axis, Queue& queue) {
  constexpr std::int64_t kMostLines = 64;
  constexpr std::int64_t kLongLength = 256;
  const std::int64_t lines = problem.loop.axes[axis].size % 16 == 0 &&
                                     problem.loop.axes[axis].size % kMostLines != 0 &&
                                     problem.loop.axes[axis].size > kMostLines
                                 ? 16
                                 : std::min(problem.loop.axes[axis].size, kMostLines);
  const std::int64_t length =
      lines < 8 ? kLongLength : std::max(16, 32 / size_of(problem.output_dtype));
  // A block takes many short lines anyway, and ragged tiles would split the sectors of their
  // stores.
  const std::int64_t line = problem.loop.axes[0].size;
  if (line < 2 * length || (line % length != 0 && line <= 512)) return launch(problem, queue);
  for (const auto& [cut, side] : {std::pair(0, length), std::pair(axis, lines)}) {
    const std::int64_t size = problem.loop.axes[cut].size;
    if (size % side == 0) continue;
    launch(part_of(problem, cut, size - size % side, size % side), queue);
    problem = part_of(problem, cut, 0, size - size % side);
  }
  const Loop<3> loop = std::exchange(problem.loop, {});
  problem.loop.add(length, loop.axes[0].step);
  problem.loop.add(lines, loop.axes[axis].step);
  for (int i = 0; i < loop.rank; ++i) {
    const std::int64_t side = i == 0 ? length : i == axis ? lines : 1;
    problem.loop.add(loop.axes[i].size / side, Offsets<3>{}.moved(loop.axes[i].step, side));
  }
  launch(problem, queue);
}

/// Offsets have 32 bits, so a larger problem is halved along its widest axis.
void launch_in_parts(const MapProblem& problem, bool tiles, std::int64_t limit, Queue& queue) {
  const Loop<3>& loop = problem.loop;
  if (magnitude_of(loop) >= limit) {
    const auto span_of = [](const Loop<3>::Axis& axis) {
      return (axis.size - 1) *
             std::max({std::abs(axis.step[0]), std::abs(axis.step[1]), std::abs(axis.step[2])});
    };
    const auto axis = static_cast<int>(
        std::ranges::max_element(loop.axes, loop.axes + loop.rank, {}, span_of) - loop.axes);
    const std::int64_t size = loop.axes[axis].size;
    const std::int64_t half = size > 2048 ? size / 2048 * 1024 : size / 2;
    launch_in_parts(part_of(problem, axis, 0, half), tiles, limit, queue);
    return launch_in_parts(part_of(problem, axis, half, size - half), tiles, limit, queue);
  }
  const int axis = crosswise_axis(loop, kFirst) != 0 ? crosswise_axis(loop, kFirst)
                                                     : crosswise_axis(loop, kSecond);
  if (!tiles || axis == 0 || loop.rank + 2 > kMaxRank) return launch(problem, queue);
  launch_in_tiles(problem, axis, queue);
}

/// Pairs of neighbours that are only moved become one element, for as long as all stay aligned.
void widen_moves(MapProblem& problem) {
  Loop<3>& loop = problem.loop;
  int width = size_of(problem.output_dtype);
  for (; width < 4 && loop.axes[0].step == Offsets<3>{1, 1, 0} && loop.axes[0].size % 2 == 0;
       width *= 2) {
    std::int64_t odd =
        (bytes_past_pack(problem.output) | bytes_past_pack(problem.inputs[0].data)) / width;
    for (int axis = 1; axis < loop.rank; ++axis)
      odd |= loop.axes[axis].step[kOutput] | loop.axes[axis].step[kFirst];
    if (odd % 2 != 0) break;
    const Loop<3> narrow = std::exchange(loop, {});
    loop.add(narrow.axes[0].size / 2, narrow.axes[0].step);
    for (const auto& [size, step] : std::span(narrow.axes, narrow.rank).subspan(1))
      loop.add(size, {step[kOutput] / 2, step[kFirst] / 2});
  }
  problem.output_dtype = problem.inputs[0].dtype =
      with_width(width, []<class Bits>(Bits) { return dtype_of<std::make_signed_t<Bits>>(); });
}

}  // namespace

void map_in_groups(const MapProblem& given, const Context& context, bool tiles,
                   std::int64_t limit) {
  Queue queue(given.device.index, context);
  MapProblem problem = given;
  if (problem.only_moves()) widen_moves(problem);
  if (problem.operation == Operation::copy) {
    const DType from = problem.inputs[0].dtype;
    problem.lanes = size_of(from) == 8 ? from : is_float(from) ? DType::float32 : DType::int32;
  }
  launch_in_parts(problem, tiles, std::min(limit, kNarrowLimit), queue);
}

}  // namespace gemcut::cuda
