// A team of lanes to a piece of a line. It finds the line once, and then only the first rule
// changes from one unit to the next.

#include "cuda/intrinsics.cuh"
#include "cuda/layout/variants.h"
#include "cuda/queue.cuh"
#include "cuda/skeletons/locator.cuh"
#include "cuda/skeletons/units.cuh"

namespace gemcut::cuda {
namespace {

using enum RemapProblem::Operand;

constexpr int kThreads = 256;

template <class Unit>
inline constexpr int kItems = sizeof(Unit) > 4 ? 4 : 8;

/// Offsets count units.
template <class Index>
struct Lines {
  Locator<RemapProblem::kOperands, Index> starts;
  Rule rules[RemapProblem::kMaxRules];
  int rule_count;
  Offsets<3, Index> step;
  Divisor<Index> item;
  Divisor<Index> pieces;
  Index count;
  Index length;
  int piece_length;
  int team_bits;
};

template <class Unit, class Index>
__global__ __launch_bounds__(kThreads) void remap(const __grid_constant__ Lines<Index> lines,
                                                  const Unit* input, Unit* output, Unit constant) {
  await_previous_kernel();
  auto line =
      static_cast<Index>((std::int64_t{blockIdx.x} * kThreads + thread_index()) >> lines.team_bits);
  const Index begin = lines.pieces.divide(line) * lines.piece_length;
  if (line >= lines.count) return;
  const int team = 1 << lines.team_bits;
  const Index first = begin + (thread_index() & (team - 1));
  const Index end = min(begin + lines.piece_length, lines.length);
  auto start = lines.starts.place_of(line);
  bool is_inside = true;
#pragma unroll
  for (int i = 1; i < RemapProblem::kMaxRules; ++i) {
    if (i >= lines.rule_count) break;
    const Index source = lines.rules[i].source_of(start[kCoordinates + i]);
    is_inside &= source >= 0;
    start[kInput] += source * static_cast<Index>(lines.rules[i].stride);
  }
  const Rule rule = lines.rules[0];
  Unit units[kItems<Unit>];
  Index targets[kItems<Unit>];
#pragma unroll
  for (int i = 0; i < kItems<Unit>; ++i) {
    Index item = first + i * team;
    if (item >= end) break;
    const Index within = lines.item.size() > 1 ? lines.item.divide(item) : 0;
    const Index source = rule.source_of(start[kCoordinates] + item * lines.step[kCoordinates]);
    targets[i] = start[kOutput] + item * lines.step[kOutput] + within;
    units[i] = constant;
    if (is_inside && source >= 0)
      units[i] = __ldg(input + (start[kInput] + item * lines.step[kInput] +
                                source * static_cast<Index>(rule.stride) + within));
  }
#pragma unroll
  for (int i = 0; i < kItems<Unit>; ++i) {
    if (first + i * team < end) output[targets[i]] = units[i];
  }
}

template <class Unit, class Index>
void launch(const RemapProblem& problem, Loop<RemapProblem::kOperands> loop, Queue& queue) {
  const std::int64_t item = problem.item_bytes / sizeof(Unit);
  const std::int64_t length = loop.axes[0].size * item;
  const std::int64_t pieces = ceil_div(length, kWarpSize * kItems<Unit>);
  const std::int64_t piece_length =
      pieces > 1 ? round_up(ceil_div(length, pieces), kWarpSize) : length;
  // A team should fill a sector.
  const std::int64_t team = std::max<std::int64_t>(
      ceil_div(piece_length, kItems<Unit>),
      std::min<std::int64_t>({piece_length, ceil_div(32, sizeof(Unit)), 16}));
  const Loop<RemapProblem::kOperands> starts = loop.without(0);
  Lines<Index> lines{.starts = Locator<RemapProblem::kOperands, Index>(starts, problem.origin),
                     .rule_count = problem.rule_count,
                     .step = narrowed<Index>(Offsets<3>{loop.axes[0].step[0], loop.axes[0].step[1],
                                                        loop.axes[0].step[2]}),
                     .item = Divisor<Index>(item),
                     .pieces = Divisor<Index>(pieces),
                     .count = static_cast<Index>(starts.count),
                     .length = static_cast<Index>(length),
                     .piece_length = static_cast<int>(piece_length),
                     .team_bits = bit_width(team - 1)};
  for (int i = 0; i < problem.rule_count; ++i) {
    lines.rules[i] = problem.rules[i];
    lines.rules[i].stride /= std::int64_t{sizeof(Unit)};
  }
  const std::uint64_t words[]{problem.constant, problem.constant};
  Unit constant;
  memcpy(static_cast<void*>(&constant), words, sizeof(Unit));
  queue.launch<remap<Unit, Index>>(
      {ceil_div(starts.count * pieces << lines.team_bits, kThreads), kThreads}, lines,
      reinterpret_cast<const Unit*>(problem.input), reinterpret_cast<Unit*>(problem.output),
      constant);
}

void remap_units(const RemapProblem& problem, const Context& context, bool is_wide) {
  Queue queue(problem.device.index, context);
  Loop<RemapProblem::kOperands> loop = problem.loop;
  const std::span axes(loop.axes, loop.rank);
  UnitFinder unit;
  unit.include(problem.input);
  unit.include(problem.output);
  unit.include(problem.item_bytes);
  for (const auto& [size, step] : axes) unit.include(step[kOutput] | step[kInput]);
  for (int i = 0; i < problem.rule_count; ++i) unit.include(problem.rules[i].stride);
  for (auto& [size, step] : axes) {
    step[kOutput] /= unit.bytes();
    step[kInput] /= unit.bytes();
  }
  std::int64_t most = std::max(magnitude_of(loop), loop.count * problem.item_bytes / unit.bytes());
  for (int i = 0; i < problem.rule_count; ++i) {
    most += std::abs(problem.origin[kCoordinates + i]) +
            problem.rules[i].size *
                std::max<std::int64_t>(std::abs(problem.rules[i].stride) / unit.bytes(), 1);
  }
  with_unit(unit.bytes(), [&]<class Unit>(Unit) {
    is_wide || most >= kNarrowLimit ? launch<Unit, std::int64_t>(problem, loop, queue)
                                    : launch<Unit, int>(problem, loop, queue);
  });
}

}  // namespace

void remap_lines(const RemapProblem& problem, const Context& context) {
  remap_units(problem, context, false);
}

void remap_wide_lines(const RemapProblem& problem, const Context& context) {
  remap_units(problem, context, true);
}

}  // namespace gemcut::cuda
