#include "cuda/sort/variants.h"

#include <array>

namespace gemcut::cuda {
namespace {

using enum TileSize;

/// A few long rows finish sooner when they are spread over the whole GPU, and a block that has
/// room for only one interleaved row uses little of each sector.
bool suits_network(const SortProblem& problem) {
  const Rows& keys = problem.keys;
  return keys.length <= 10'240 || (keys.count >= 48 && !keys.is_interleaved());
}

/// More items to a thread mean fewer shuffles, but also coarser teams and fewer threads.
bool suits_network_32(const SortProblem& problem) {
  const Rows& keys = problem.keys;
  const bool pads_little =
      keys.length <= 1024 || keys.length > 4096 || (keys.length - 1) % 1024 >= 512;
  const bool has_work_enough = keys.length > 4096 || keys.count * keys.length >= 1 << 19;
  return keys.length > 128 && pads_little && has_work_enough && suits_network(problem);
}

/// Shorter rows take only one level of partition, so the launches that do nothing would be a
/// noticeable cost.
bool suits_narrowing(const SortProblem& problem) { return problem.keys.length >= 4'000'000; }

/// Three radix passes cost no more than a partition.
bool suits_partition(const SortProblem& problem) { return problem.codec.bits > 24; }

/// CUB is ahead on rows that it sorts in one block, and on rows whose keys outgrow the L2 cache.
bool suits_cub(const SortProblem& problem) {
  const Rows& keys = problem.keys;
  const bool is_one_block = keys.length > 256 && keys.length <= 4864 && keys.width <= 4 &&
                            problem.payload && problem.payload.width <= 4;
  return is_one_block || (keys.length >= kLeastLengthForCub && problem.codec.bits <= 32);
}

/// Each row takes at least a block and a table of counts.
bool has_long_rows(const SortProblem& problem) { return problem.keys.length > 1024; }

/// Large tiles are already the default wherever they win. These entries let small tests reach them.
constexpr auto kVariants = std::to_array<Variant<SortProblem>>({
    {.name = "lone",
     .supports = [](const auto& problem) { return problem.keys.length == 1; },
     .run = copy_lone_elements},
    {.name = "cub", .supports = fits_cub, .suits = suits_cub, .run = sort_by_cub},
    {.name = "network-32",
     .supports = fits_network_32,
     .suits = suits_network_32,
     .run = sort_by_network_32},
    {.name = "network-16",
     .supports = fits_network_16,
     .suits = suits_network,
     .run = sort_by_network_16},
    {.name = "narrowing",
     .supports = fits_narrowing,
     .suits = suits_narrowing,
     .run = sort_by_narrowing,
     .competes = has_long_rows},
    {.name = "partition",
     .supports = fits_partition,
     .suits = suits_partition,
     .run = tiled<sort_by_partition>,
     .competes = has_long_rows},
    {.name = "radix", .run = tiled<sort_by_radix>, .competes = has_long_rows},
    {.name = "partition-small",
     .supports = fits_partition,
     .suits = never,
     .run = tiled<sort_by_partition, small>,
     .competes = has_long_rows},
    {.name = "partition-large",
     .supports = fits_partition,
     .suits = never,
     .run = tiled<sort_by_partition, large>,
     .competes = never},
    {.name = "radix-small",
     .suits = never,
     .run = tiled<sort_by_radix, small>,
     .competes = has_long_rows},
    {.name = "radix-large", .suits = never, .run = tiled<sort_by_radix, large>, .competes = never},
    {.name = "coarse-partition",
     .supports = fits_partition,
     .suits = never,
     .run = sort_by_coarse_partition,
     .competes = never},
});

}  // namespace

template <>
Variants<SortProblem> variants() {
  return kVariants;
}

}  // namespace gemcut::cuda
