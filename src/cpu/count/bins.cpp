// Each worker finds the bins of a block with vectors, and then counts them in tables of its own. A
// few bins get several tables, so that equal neighbours don't wait for each other.

#include <array>

#include "core/variant.h"
#include "cpu/buffer.h"
#include "cpu/count/vector_kernels.h"
#include "cpu/skeletons/groups.h"
#include "cpu/skeletons/prefetch.h"

namespace gemcut::cpu {
namespace {

constexpr int kBlock = 512;
constexpr int kWays = 4;

/// Calls `use(bins, the next block)` for each block, and returns the greatest integer.
template <class Use>
std::uint64_t for_each_block(const BinProblem& problem, Range range, const Context& context,
                             const Use& use) {
  const int width = size_of(problem.dtype);
  const CountKernels& kernels = CountKernels::of(width, isa_for(context));
  std::array<std::uint32_t, kBlock> bins;
  std::uint64_t most = 0;
  for (std::int64_t first = range.begin; first < range.end; first += kBlock) {
    const auto count = static_cast<int>(std::min<std::int64_t>(kBlock, range.end - first));
    most = std::max(most, kernels.find_bins(problem, first, count, bins.data()));
    use(std::span(bins).first(count), static_cast<const std::byte*>(problem.input) +
                                          std::min(first + kBlock, range.end - count) * width);
  }
  return most;
}

void count_directly(const BinProblem& problem, const Context& context) {
  constexpr std::int64_t kGrain = 32 << 10;
  const Workers workers = Workers(context).at_most(problem.bins / kGrain);
  workers.run([&](int worker) {
    const Range share = workers.share(worker, problem.bins);
    std::fill_n(problem.counts + share.begin, share.size(), 0);
  });
  const auto count_block = [counts = problem.counts, end = problem.bins](
                               std::span<const std::uint32_t> bins, auto) {
    in_groups<8>(
        std::ssize(bins), [&](std::int64_t i) { return bins[i]; },
        [=](int, std::uint32_t bin) {
          if (bin < end) ++counts[bin];
        });
  };
  const std::uint64_t most = for_each_block(problem, {0, problem.count}, context, count_block);
  if (problem.most != nullptr) *problem.most = most;
}

/// It prefetches the next block as it counts.
[[gnu::noinline]] void tally(std::span<const std::uint32_t> bins, std::uint32_t* table,
                             std::int64_t way_pitch, const std::byte* next, int width) {
  std::int64_t ahead = 0;
  in_groups<8>(
      std::ssize(bins), [&](std::int64_t i) { return bins[i]; },
      [&](int in_group, std::uint32_t bin) {
        if (in_group == 0) prefetch_unchecked(next, ahead += 8 * width);
        ++table[in_group % kWays * way_pitch + bin];
      });
}

void count_in_tables(const BinProblem& problem, const Context& context) {
  constexpr std::int64_t kGrain = 8192;
  constexpr std::int64_t kMostCounters = 4 << 20;
  const std::int64_t pitch = round_up(problem.bins + kSpareBins, 16) + 16;
  const std::int64_t way_pitch = problem.bins <= 2560 && problem.count >= 64 * pitch ? pitch : 0;
  const std::int64_t own_size = pitch + (kWays - 1) * way_pitch;
  const Workers workers = Workers(context).at_most(
      std::min(problem.count / std::max(kGrain, 2 * pitch), kMostCounters / own_size));
  const Buffer<std::uint32_t> tables(workers, workers.size() * own_size);
  const Buffer<std::uint64_t> mosts(workers, workers.size());
  const int width = size_of(problem.dtype);
  workers.run([&](int worker) {
    std::uint32_t* const own = &tables[worker * own_size];
    std::fill_n(own, own_size, 0);
    mosts[worker] = for_each_block(problem, workers.share(worker, problem.count), context,
                                   [&](std::span<const std::uint32_t> bins, const std::byte* next) {
                                     // With no bins, the pass only looks for the greatest element.
                                     if (problem.bins > 0) tally(bins, own, way_pitch, next, width);
                                   });
  });
  const Workers adders = workers.at_most(problem.bins / kGrain);
  adders.run([&](int adder) {
    const Range share = adders.share(adder, problem.bins);
    std::fill_n(problem.counts + share.begin, share.size(), 0);
    for (std::int64_t table = 0; table < workers.size() * own_size; table += pitch) {
      for (std::int64_t bin = share.begin; bin < share.end; ++bin)
        problem.counts[bin] += tables[table + bin];
    }
  });
  if (problem.most != nullptr) *problem.most = std::ranges::max(mosts.first(workers.size()));
}

constexpr auto kVariants = std::to_array<Variant<BinProblem>>({
    {.name = "tables",
     .supports = [](const BinProblem& problem) { return problem.count <= UINT32_MAX; },
     .suits = [](const BinProblem& problem) { return problem.count >= 2 * problem.bins + 256; },
     .run = count_in_tables},
    {.name = "direct", .run = count_directly},
});

}  // namespace

template <>
Variants<BinProblem> variants() {
  return kVariants;
}

}  // namespace gemcut::cpu
