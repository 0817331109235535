// Every line of a resized output takes its items from the same offsets, which are found once.

#include <array>

#include "cpu/buffer.h"
#include "cpu/layout/variants.h"
#include "cpu/skeletons/items.h"

namespace gemcut::cpu {
namespace {

using enum RemapProblem::Operand;

template <class Copy>
[[gnu::noinline]] void gather_line(std::byte* output, std::int64_t step, const std::byte* input,
                                   const std::int64_t* offsets, std::int64_t length, Copy copy) {
#pragma GCC unroll 4
  for (std::int64_t i = 0; i < length; ++i) copy(output + i * step, input + offsets[i]);
}

using Walk = Loop<RemapProblem::kOperands>;

/// How many axes make a line. Short ones are joined, since finding a line's source takes as long as
/// copying a dozen items.
int axes_in_line(const Walk& loop) {
  int count = 1;
  for (std::int64_t length = loop.axes[0].size; count < loop.rank && length < 16; ++count) {
    const bool follows = loop.axes[count].step[kOutput] == length * loop.axes[0].step[kOutput];
    length *= loop.axes[count].size;
    if (!follows || 8 * length > loop.count) break;
  }
  return count;
}

}  // namespace

void resize_lines(const RemapProblem& problem, const Context& context) {
  constexpr std::int64_t kGrainBytes = 64 << 10;
  const Walk& loop = problem.loop;
  const int joined = axes_in_line(loop);
  // The same walk, with a first axis that stands for those.
  Walk lines = loop;
  lines.rank -= joined - 1;
  lines.axes[0] = {.size = 1, .step = {loop.axes[0].step[kOutput]}};
  std::copy(loop.axes + joined, loop.axes + loop.rank, lines.axes + 1);
  std::array<bool, RemapProblem::kMaxRules> is_in_line{};
  for (const auto& [size, step] : std::span(loop.axes, joined)) {
    lines.axes[0].size *= size;
    for (int i = 0; i < problem.rule_count; ++i) is_in_line[i] |= step[kCoordinates + i] != 0;
  }
  const auto offset_of = [&](const Offsets<RemapProblem::kOperands>& place, bool within_line) {
    std::int64_t offset = place[kInput];
    for (int i = 0; i < problem.rule_count; ++i) {
      if (is_in_line[i] == within_line)
        offset += problem.rules[i].source_of(place[kCoordinates + i]) * problem.rules[i].stride;
    }
    return offset;
  };

  const std::int64_t length = lines.axes[0].size;
  const Workers workers = Workers(context).at_most(
      loop.count * std::max<std::int64_t>(problem.item_bytes, 4) / kGrainBytes);
  const Buffer<std::int64_t> offsets(workers, length);
  loop.for_each_line(0, length, [&](std::int64_t done, auto start, std::int64_t count) {
    for (std::int64_t i = 0; i < count; ++i)
      offsets[done + i] = offset_of(start.moved(loop.axes[0].step, i), true);
  });
  workers.run([&](int worker) {
    const Range share = workers.share(worker, loop.count);
    with_copy_of(problem.item_bytes, false, [&](auto copy) {
      lines.for_each_line(share.begin, share.size(), [&](auto done, auto start, auto count) {
        gather_line(problem.output + start[kOutput], lines.axes[0].step[kOutput],
                    problem.input + offset_of(start, false),
                    &offsets[done == 0 ? share.begin % length : 0], count, copy);
      });
    });
  });
}

}  // namespace gemcut::cpu
