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

/// Large tiles are the usual ones wherever they win; their rows let small tests reach them.
constexpr auto kVariants = std::to_array<Variant<SortProblem>>({
    {"cub", fits_cub, suits_cub, sort_by_cub},
    {"network-32", fits_network<32>, suits_network_32, sort_by_network<32>},
    {"network-16", fits_network<16>, suits_network, sort_by_network<16>},
    {"partition", fits_partition, suits_partition, tiled<sort_by_partition>, has_long_rows},
    {"radix", always, always, tiled<sort_by_radix>, has_long_rows},
    {"partition-small", fits_partition, never, tiled<sort_by_partition, small>, has_long_rows},
    {"partition-large", fits_partition, never, tiled<sort_by_partition, large>, never},
    {"radix-small", always, never, tiled<sort_by_radix, small>, has_long_rows},
    {"radix-large", always, never, tiled<sort_by_radix, large>, never},
    {"coarse-partition", fits_partition, never, sort_by_coarse_partition, never},
});

}  // namespace

Variants<SortProblem> sort_variants() { return kVariants; }

}  // namespace gemcut::cuda
