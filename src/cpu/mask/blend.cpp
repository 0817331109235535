// Chooses without a branch: a vector at a time where lines are contiguous, and else an element.

#include <cstring>

#include "cpu/mask/variants.h"
#include "cpu/mask/vector_kernels.h"
#include "cpu/skeletons/tiles.h"

namespace gemcut::cpu {
namespace {

using enum BlendProblem::Operand;

template <class Bits>
void copy_line(const Bits* from, std::int64_t from_step, Bits* to, std::int64_t to_step,
               std::int64_t length) {
  if (from == to) return;
  if (to_step == 1 && from_step == 0) return static_cast<void>(std::fill_n(to, length, *from));
  if (to_step == 1 && from_step == 1) return static_cast<void>(std::copy_n(from, length, to));
#pragma GCC unroll 4
  for (std::int64_t i = 0; i < length; ++i) to[i * to_step] = from[i * from_step];
}

template <class Bits>
void blend_tile(const BlendProblem& problem, const MaskKernels& kernels, const Tile<4>& tile) {
  const Offsets<4> step = tile.along;
  const std::int64_t length = tile.length;
  const Bits most = problem.is_boolean ? 1 : ~Bits{0};
  const std::array constants{static_cast<Bits>(problem.if_true.bits),
                             static_cast<Bits>(problem.if_false.bits)};
  const auto start_of = [](const BlendProblem::Choice& choice, const Bits& constant) {
    return choice.data != nullptr ? static_cast<const Bits*>(choice.data) : &constant;
  };
  const auto is_plain = [&](int operand) { return step[operand] == 0 || step[operand] == 1; };
  const bool is_dense = step[kOutput] == 1 && is_plain(kIfTrue) && is_plain(kIfFalse);
  for (std::int64_t line = 0; line < tile.lines; ++line) {
    const Offsets<4> start = tile.start.moved(tile.across, line);
    Bits* const output = static_cast<Bits*>(problem.output) + start[kOutput];
    const std::uint8_t* const mask = problem.mask + start[kMask];
    const Bits* const if_true = start_of(problem.if_true, constants[0]) + start[kIfTrue];
    const Bits* const if_false = start_of(problem.if_false, constants[1]) + start[kIfFalse];
    if (is_dense && step[kMask] == 1) {
      kernels.blend({output, mask, if_true, if_false, step[kIfTrue] == 0, step[kIfFalse] == 0,
                     problem.is_boolean, length});
    } else if (step[kMask] == 0 && !problem.is_boolean) {
      const bool is_true = *mask != 0;
      copy_line(is_true ? if_true : if_false, step[is_true ? kIfTrue : kIfFalse], output,
                step[kOutput], length);
    } else {
      for (std::int64_t i = 0; i < length; ++i) {
        const std::array choices{if_false + i * step[kIfFalse], if_true + i * step[kIfTrue]};
        const Bits chosen = *choices[mask[i * step[kMask]] != 0 ? 1 : 0];
        output[i * step[kOutput]] = sizeof(Bits) == 1 ? std::min(chosen, most) : chosen;
      }
    }
  }
}

}  // namespace

void blend_lines(const BlendProblem& problem, const Context& context) {
  constexpr std::int64_t kGrainBytes = 64 << 10;
  const Loop<4>& loop = problem.loop;
  const MaskKernels& kernels = MaskKernels::of(problem.width, isa_for(context));
  const std::int64_t grain = kGrainBytes / problem.width;
  const Workers workers = Workers(context).at_most(loop.count / grain);
  TileShape shape = TileShape::of(loop, workers.size() > 1 ? grain / 2 : loop.count);
  // A transposed input is read in small tiles, so that each of its cache lines is fetched once.
  for (int axis = 1; axis < loop.rank && shape.along == 0; ++axis) {
    for (const int operand : {kMask, kIfTrue, kIfFalse}) {
      if (loop.axes[axis].step[operand] == 1 && loop.axes[0].step[operand] * problem.width >= 64)
        shape = {.along = 0, .across = axis, .most_length = 256, .most_lines = 32};
    }
  }
  for_each_tile(loop, shape, workers, [&](const Tile<4>& tile) {
    with_width(problem.width, [&]<class Bits>(Bits) { blend_tile<Bits>(problem, kernels, tile); });
  });
}

}  // namespace gemcut::cpu
