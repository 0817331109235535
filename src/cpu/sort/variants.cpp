#include "cpu/sort/variants.h"

#include <array>

namespace gemcut::cpu {
namespace {

using enum TileSize;

bool has_lone_elements(const SortProblem& problem) { return problem.keys.length == 1; }

bool suits_network(const SortProblem& problem) {
  return problem.keys.length <= 128 && problem.keys.count >= 8;
}

bool suits_counting(const SortProblem& problem) {
  return problem.codec.bits <= 8 && problem.keys.length >= 2048;
}

/// Each row costs an allocation and a table of counts.
bool has_long_rows(const SortProblem& problem) { return problem.keys.length > 128; }

bool outnumbers_counts(const SortProblem& problem) {
  return problem.keys.length >= (problem.codec.bits <= 8 ? 64 : 4096);
}

constexpr auto kVariants = std::to_array<Variant<SortProblem>>({
    {.name = "lone", .supports = has_lone_elements, .run = copy_lone_elements},
    {.name = "key-network",
     .supports = fits_key_network,
     .suits = suits_key_network,
     .run = sort_keys_by_network},
    {.name = "key-counting",
     .supports = fits_key_counting,
     .suits = suits_key_counting,
     .run = sort_keys_by_counting},
    {.name = "key-quicksort", .supports = has_keys_alone, .run = sort_keys_by_quicksort},
    {.name = "network", .supports = fits_network, .suits = suits_network, .run = sort_by_network},
    {.name = "counting",
     .supports = fits_counting,
     .suits = suits_counting,
     .run = sort_by_counting,
     .competes = outnumbers_counts},
    {.name = "quicksort", .supports = fits_quicksort, .run = sort_by_quicksort},
    {.name = "partition", .run = tiled<sort_by_partition>, .competes = has_long_rows},
    {.name = "partition-small",
     .suits = never,
     .run = tiled<sort_by_partition, small>,
     .competes = has_long_rows},
    {.name = "partition-large",
     .suits = never,
     .run = tiled<sort_by_partition, large>,
     .competes = has_long_rows},
    {.name = "wide-partition", .suits = never, .run = sort_by_wide_partition, .competes = never},
});

}  // namespace

template <>
Variants<SortProblem> variants() {
  return kVariants;
}

}  // namespace gemcut::cpu
