// Chooses without a branch: a vector at a time where lines are contiguous, and else an element.

#include <cstring>

#include "cpu/columns.h"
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

/// Blends a line whose choices have gaps, by way of contiguous copies of them.
template <class Bits>
void blend_copies(BlendLine line, std::int64_t true_step, std::int64_t false_step,
                  const MaskKernels& kernels) {
  constexpr std::int64_t kBlock = 512;
  std::array<Bits, kBlock> trues;
  std::array<Bits, kBlock> falses;
  for (std::int64_t done = 0; done < line.length; done += kBlock) {
    const std::int64_t count = std::min(kBlock, line.length - done);
    const auto part_of = [&](const void* data, std::int64_t step, Bits* copy) {
      const Bits* const first = static_cast<const Bits*>(data) + done * step;
      if (step == 0 || step == 1) return first;
      copy_strided(first, step, count, copy);
      return static_cast<const Bits*>(copy);
    };
    kernels.blend({static_cast<Bits*>(line.output) + done, line.mask + done,
                   part_of(line.if_true, true_step, trues.data()),
                   part_of(line.if_false, false_step, falses.data()), true_step == 0,
                   false_step == 0, line.is_boolean, count});
  }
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
  const bool is_dense = is_plain(kIfTrue) && is_plain(kIfFalse);
  for (std::int64_t line = 0; line < tile.lines; ++line) {
    const Offsets<4> start = tile.start.moved(tile.across, line);
    Bits* const output = static_cast<Bits*>(problem.output) + start[kOutput];
    const std::uint8_t* const mask = problem.mask + start[kMask];
    const Bits* const if_true = start_of(problem.if_true, constants[0]) + start[kIfTrue];
    const Bits* const if_false = start_of(problem.if_false, constants[1]) + start[kIfFalse];
    if (step[kOutput] == 1 && step[kMask] == 1 && (is_dense || length >= 32)) {
      const BlendLine own{output,
                          mask,
                          if_true,
                          if_false,
                          step[kIfTrue] == 0,
                          step[kIfFalse] == 0,
                          problem.is_boolean,
                          length};
      is_dense ? kernels.blend(own)
               : blend_copies<Bits>(own, step[kIfTrue], step[kIfFalse], kernels);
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
