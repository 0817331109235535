// Every line of a resized output takes its items from the same offsets, which are found once.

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

}  // namespace

void resize_lines(const RemapProblem& problem, const Context& context) {
  constexpr std::int64_t kGrainBytes = 64 << 10;
  const auto& loop = problem.loop;
  const auto& line = loop.axes[0];
  const Workers workers = Workers(context).at_most(loop.count * problem.item_bytes / kGrainBytes);
  const Rule& first = problem.rules[0];
  const bool has_rule = line.step[kCoordinates] != 0;
  const Buffer<std::int64_t> offsets(workers, line.size);
  for (std::int64_t i = 0; i < line.size; ++i)
    offsets[i] = has_rule ? first.source_of(i) * first.stride : i * line.step[kInput];
  workers.run([&](int worker) {
    const Range share = workers.share(worker, loop.count);
    with_copy_of(problem.item_bytes, false, [&](auto copy) {
      loop.for_each_line(share.begin, share.size(), [&](auto, auto start, std::int64_t length) {
        std::int64_t from = start[kInput];
        for (int i = has_rule ? 1 : 0; i < problem.rule_count; ++i)
          from += problem.rules[i].source_of(start[kCoordinates + i]) * problem.rules[i].stride;
        gather_line(problem.output + start[kOutput], line.step[kOutput], problem.input + from,
                    &offsets[has_rule ? start[kCoordinates] : 0], length, copy);
      });
    });
  });
}

}  // namespace gemcut::cpu
