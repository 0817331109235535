// A thread to a few units of the output: packs where every operand allows them, and else elements.
// In place, a unit with no true is neither read nor written.

#include "cuda/intrinsics.cuh"
#include "cuda/mask/variants.h"
#include "cuda/pack.cuh"
#include "cuda/queue.cuh"
#include "cuda/skeletons/locator.cuh"

namespace gemcut::cuda {
namespace {

using enum BlendProblem::Operand;

constexpr int kThreads = 256;

template <class T, int Size>
struct alignas(Size * sizeof(T)) Group {
  T of[Size];
};

template <class T>
struct Input {
  const T* data;  ///< If null, every element is the constant.
  T constant;
  bool repeats;  ///< Whether one element stands for a whole unit.

  template <int Size, class Index>
  __device__ __forceinline__ Group<T, Size> load(Index place) const {
    if (Size > 1 && !repeats) return *reinterpret_cast<const Group<T, Size>*>(data + place);
    const T element = data != nullptr ? data[place] : constant;
    Group<T, Size> group;
#pragma unroll
    for (T& each : group.of) each = element;
    return group;
  }

  /// Of a line that is contiguous unless it repeats.
  __device__ T element_at(std::int64_t place) const { return load<1>(repeats ? 0 : place).of[0]; }
};

template <class Bits>
struct Operands {
  Bits* output;
  Input<std::uint8_t> mask;
  Input<Bits> if_true;
  Input<Bits> if_false;
  bool is_boolean;

  __device__ __forceinline__ Bits choice(std::uint8_t truth, Bits first, Bits second) const {
    const Bits chosen = truth != 0 ? first : second;
    return sizeof(Bits) == 1 && is_boolean ? chosen != 0 : chosen;
  }
};

/// The loop's first axis counts units of `Size` elements. If it is the only one, `rest` more
/// elements may follow.
template <class Bits, int Size, int Items, class Index>
__global__ __launch_bounds__(kThreads) void blend(const __grid_constant__ Locator<4, Index> locator,
                                                  Index count, int rest, Operands<Bits> operands) {
  await_previous_kernel();
  if (Size > 1 && blockIdx.x == 0 && thread_index() < rest) {
    const std::int64_t place = std::int64_t{count} * Size + thread_index();
    operands.output[place] =
        operands.choice(operands.mask.element_at(place), operands.if_true.element_at(place),
                        operands.if_false.element_at(place));
  }
  const Index first = static_cast<Index>(blockIdx.x) * (Items * kThreads) + thread_index();
  const bool is_in_place = operands.if_false.data == operands.output;
  Offsets<4, Index> places[Items];
  Group<std::uint8_t, Size> masks[Items];
#pragma unroll
  for (int item = 0; item < Items; ++item) {
    places[item] = locator.place_of(min(first + item * kThreads, count - 1));
    masks[item] = operands.mask.template load<Size>(places[item][kMask]);
  }
  Group<Bits, Size> trues[Items];
  Group<Bits, Size> falses[Items];
  bool is_due[Items];
#pragma unroll
  for (int item = 0; item < Items; ++item) {
    is_due[item] = first + item * kThreads < count;
    if (is_in_place) {
      bool has_true = false;
#pragma unroll
      for (const std::uint8_t byte : masks[item].of) has_true |= byte != 0;
      is_due[item] &= has_true;
    }
    if (!is_due[item]) continue;
    trues[item] = operands.if_true.template load<Size>(places[item][kIfTrue]);
    falses[item] = operands.if_false.template load<Size>(places[item][kIfFalse]);
  }
#pragma unroll
  for (int item = 0; item < Items; ++item) {
    if (!is_due[item]) continue;
    Group<Bits, Size> chosen;
#pragma unroll
    for (int i = 0; i < Size; ++i)
      chosen.of[i] = operands.choice(masks[item].of[i], trues[item].of[i], falses[item].of[i]);
    *reinterpret_cast<Group<Bits, Size>*>(operands.output + places[item][kOutput]) = chosen;
  }
}

/// Whether the lines can be read and written `size` elements at a time, except for a last few.
bool has_packs(const BlendProblem& problem, int size) {
  const Loop<4>& loop = problem.loop;
  const void* const starts[] = {problem.output, problem.mask, problem.if_true.data,
                                problem.if_false.data};
  if (loop.axes[0].step[kOutput] != 1 || loop.axes[0].size < size) return false;
  if (loop.axes[0].size % size != 0 && loop.rank > 1) return false;
  for (int operand = 0; operand < 4; ++operand) {
    if (loop.axes[0].step[operand] == 0) continue;
    const int bytes = operand == kMask ? size : kPackBytes;
    if (loop.axes[0].step[operand] != 1 || bytes_past_pack(starts[operand]) % bytes != 0)
      return false;
    for (int axis = 1; axis < loop.rank; ++axis) {
      if (loop.axes[axis].step[operand] % size != 0) return false;
    }
  }
  return true;
}

template <class Bits, class Index>
void launch_blend(const BlendProblem& problem, Queue& queue) {
  constexpr int kSize = kPackSize<Bits>;
  const Offsets<4> step = problem.loop.axes[0].step;
  const auto input = [&](const BlendProblem::Choice& choice, int operand) {
    return Input<Bits>{static_cast<const Bits*>(choice.data), static_cast<Bits>(choice.bits),
                       step[operand] == 0};
  };
  const Operands<Bits> operands{static_cast<Bits*>(problem.output),
                                {problem.mask, 0, step[kMask] == 0},
                                input(problem.if_true, kIfTrue),
                                input(problem.if_false, kIfFalse),
                                problem.is_boolean};
  Loop<4> loop = problem.loop;
  if (!has_packs(problem, kSize)) {
    return queue.launch<blend<Bits, 1, 4, Index>>({ceil_div(loop.count, 4 * kThreads), kThreads},
                                                  Locator<4, Index>(loop),
                                                  static_cast<Index>(loop.count), 0, operands);
  }
  const auto rest = static_cast<int>(loop.axes[0].size % kSize);
  loop.axes[0] = {loop.axes[0].size / kSize, Offsets<4>{}.moved(step, kSize)};
  loop.count /= kSize;
  constexpr int kItems = sizeof(Bits) > 2 ? 2 : 1;
  queue.launch<blend<Bits, kSize, kItems, Index>>(
      {ceil_div(loop.count, kItems * kThreads), kThreads}, Locator<4, Index>(loop),
      static_cast<Index>(loop.count), rest, operands);
}

}  // namespace

void blend_units(const BlendProblem& problem, const Context& context, bool is_wide) {
  Queue queue(problem.device.index, context);
  with_width(problem.width, [&]<class Bits>(Bits) {
    is_wide || magnitude_of(problem.loop) >= kNarrowLimit
        ? launch_blend<Bits, std::int64_t>(problem, queue)
        : launch_blend<Bits, int>(problem, queue);
  });
}

}  // namespace gemcut::cuda
