// A team of lanes to a piece of a line. It finds the line once, and then only the first rule
// changes from one unit to the next. Short lines don't repay that, so there a thread finds one
// unit, and moves it in several planes: places along an axis that no rule looks at.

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

/// Moves a place in the input by the rules from `first` on. False if it stands for the constant.
template <class Place>
__device__ __forceinline__ bool follow_rules(const Rule (&rules)[RemapProblem::kMaxRules],
                                             int first, int count, Place& place) {
  bool is_inside = true;
#pragma unroll
  for (int i = first; i < RemapProblem::kMaxRules; ++i) {
    if (i >= count) break;
    const auto source = rules[i].source_of(place[kCoordinates + i]);
    is_inside &= source >= 0;
    place[kInput] += source * static_cast<decltype(source)>(rules[i].stride);
  }
  return is_inside;
}

template <class Unit, class Index>
__global__ __launch_bounds__(kThreads) void remap(const __grid_constant__ Lines<Index> lines,
                                                  const Unit* input, Unit* output, Unit constant) {
  await_previous_kernel();
  auto line = static_cast<Index>(thread_in_grid() >> lines.team_bits);
  const Index begin = lines.pieces.divide(line) * lines.piece_length;
  if (line >= lines.count) return;
  const int team = 1 << lines.team_bits;
  const Index first = begin + (thread_index() & (team - 1));
  const Index end = min(begin + lines.piece_length, lines.length);
  auto start = lines.starts.place_of(line);
  const bool is_inside = follow_rules(lines.rules, 1, lines.rule_count, start);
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

/// The loop's last operand counts the planes.
template <class Index>
struct Planes {
  Locator<RemapProblem::kOperands + 1, Index> places;
  Rule rules[RemapProblem::kMaxRules];
  int rule_count;
  Index count;
  Index size;              ///< Of the axis.
  Index spacing;           ///< Along it, between a thread's planes.
  Offsets<2, Index> step;  ///< From one of those to the next.
};

template <class Unit, class Index>
__global__ __launch_bounds__(kThreads) void remap_planes(
    const __grid_constant__ Planes<Index> planes, const Unit* input, Unit* output, Unit constant) {
  await_previous_kernel();
  const auto number = static_cast<Index>(thread_in_grid());
  if (number >= planes.count) return;
  auto place = planes.places.place_of(number);
  const bool is_inside = follow_rules(planes.rules, 0, planes.rule_count, place);
  const Index left = planes.size - place[RemapProblem::kOperands];
  Unit units[kItems<Unit>];
#pragma unroll
  for (int i = 0; i < kItems<Unit>; ++i) {
    units[i] = constant;
    if (is_inside && i * planes.spacing < left)
      units[i] = __ldg(input + (place[kInput] + i * planes.step[kInput]));
  }
#pragma unroll
  for (int i = 0; i < kItems<Unit>; ++i) {
    if (i * planes.spacing < left) output[place[kOutput] + i * planes.step[kOutput]] = units[i];
  }
}

/// Launches a kernel on the problem's arrays, with its rules in units.
template <auto Kernel, class Unit, class Job>
void launch(Job job, const RemapProblem& problem, std::int64_t threads, Queue& queue) {
  job.rule_count = problem.rule_count;
  for (int i = 0; i < problem.rule_count; ++i) {
    job.rules[i] = problem.rules[i];
    job.rules[i].stride /= std::int64_t{sizeof(Unit)};
  }
  const std::uint64_t words[]{problem.constant, problem.constant};
  Unit constant;
  memcpy(static_cast<void*>(&constant), words, sizeof(Unit));
  queue.launch<Kernel>({ceil_div(threads, kThreads), kThreads}, job,
                       reinterpret_cast<const Unit*>(problem.input),
                       reinterpret_cast<Unit*>(problem.output), constant);
}

template <class Unit, class Index>
void launch_planes(const RemapProblem& problem, const Loop<RemapProblem::kOperands>& loop,
                   Queue& queue) {
  constexpr int kPlane = RemapProblem::kOperands;
  const int plane_axis = problem.plane_axis();
  const auto& [size, step] = loop.axes[plane_axis];
  const std::int64_t spacing = ceil_div(size, kItems<Unit>);
  Loop<kPlane + 1> firsts;
  firsts.add(problem.item_bytes / sizeof(Unit), {1, 1});
  for (int axis = 0; axis < loop.rank; ++axis) {
    Offsets<kPlane + 1> own;
    std::copy_n(loop.axes[axis].step.of, kPlane, own.of);
    own[kPlane] = axis == plane_axis ? 1 : 0;
    firsts.add(axis == plane_axis ? spacing : loop.axes[axis].size, own);
  }
  Offsets<kPlane + 1> origin{};
  std::copy_n(problem.origin.of, kPlane, origin.of);
  launch<remap_planes<Unit, Index>, Unit>(
      Planes<Index>{
          .places = Locator<kPlane + 1, Index>(firsts, origin),
          .count = static_cast<Index>(firsts.count),
          .size = static_cast<Index>(size),
          .spacing = static_cast<Index>(spacing),
          .step = narrowed<Index>(Offsets<2>{step[kOutput] * spacing, step[kInput] * spacing})},
      problem, firsts.count, queue);
}

template <class Unit, class Index>
void launch_lines(const RemapProblem& problem, Loop<RemapProblem::kOperands> loop, Queue& queue) {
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
  const Lines<Index> lines{
      .starts = Locator<RemapProblem::kOperands, Index>(starts, problem.origin),
      .step = narrowed<Index>(
          Offsets<3>{loop.axes[0].step[0], loop.axes[0].step[1], loop.axes[0].step[2]}),
      .item = Divisor<Index>(item),
      .pieces = Divisor<Index>(pieces),
      .count = static_cast<Index>(starts.count),
      .length = static_cast<Index>(length),
      .piece_length = static_cast<int>(piece_length),
      .team_bits = bit_width(team - 1)};
  launch<remap<Unit, Index>, Unit>(lines, problem, starts.count * pieces << lines.team_bits, queue);
}

}  // namespace

void remap_units(const RemapProblem& problem, const Context& context, bool takes_planes,
                 bool is_wide) {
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
    const auto launch_with = [&]<class Index>(Index) {
      takes_planes ? launch_planes<Unit, Index>(problem, loop, queue)
                   : launch_lines<Unit, Index>(problem, loop, queue);
    };
    is_wide || most >= kNarrowLimit ? launch_with(std::int64_t{}) : launch_with(0);
  });
}

}  // namespace gemcut::cuda
