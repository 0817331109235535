// Losses are added up in float64, in blocks of a fixed size and then block by block.

#include <array>

#include "core/variant.h"
#include "cpu/buffer.h"
#include "problems/normalize.h"

namespace gemcut::cpu {
namespace {

void pick_losses(const LossProblem& problem, const Context& context) {
  constexpr std::int64_t kBlock = 4096;
  const auto& loop = problem.loop;
  const std::int64_t blocks = ceil_div(loop.count, kBlock);
  const Workers workers = Workers(context).at_most(blocks);
  const auto for_each_target = [&](const auto& visit) {
    workers.run([&](int worker) {
      const Range share = workers.share(worker, blocks);
      for (std::int64_t block = share.begin; block < share.end; ++block) {
        const std::int64_t first = block * kBlock;
        loop.for_each_line(
            first, std::min(kBlock, loop.count - first), [&](auto, auto at, auto left) {
              for (; left > 0; --left, at = at.moved(loop.axes[0].step, 1)) {
                // It is read once, since another thread may change it.
                visit(
                    block, at,
                    __atomic_load_n(problem.targets + at[LossProblem::kTargets], __ATOMIC_RELAXED));
              }
            });
      }
    });
  };
  for_each_target([&](auto, auto, std::int64_t target) {
    if (target != problem.ignored && !problem.is_class(target))
      throw Error(Error::Kind::out_of_range, "cross_entropy: a target is no class");
  });
  struct alignas(64) Sum {
    Loss loss;
  };
  const Buffer<Sum> sums(workers, blocks);
  std::fill_n(sums.data(), blocks, Sum());
  for_each_target([&](std::int64_t block, auto at, std::int64_t target) {
    sums[block].loss = sums[block].loss + problem.take(at, target);
  });
  Loss total{};
  for (const Sum& each : sums.first(blocks)) total = total + each.loss;
  problem.write_total(total);
}

constexpr auto kVariants = std::to_array<Variant<LossProblem>>({
    {.name = "blocks", .run = pick_losses},
});

}  // namespace

template <>
Variants<LossProblem> variants() {
  return kVariants;
}

}  // namespace gemcut::cpu
