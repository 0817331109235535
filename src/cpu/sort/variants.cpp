#include "cpu/sort/variants.h"

#include <array>

namespace gemcut::cpu {
namespace {

using enum TileSize;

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
    {"key-network", fits_key_network, suits_key_network, sort_keys_by_network},
    {"key-counting", fits_key_counting, suits_key_counting, sort_keys_by_counting},
    {"key-quicksort", has_keys_alone, always, sort_keys_by_quicksort},
    {"network", fits_network, suits_network, sort_by_network},
    {"counting", fits_counting, suits_counting, sort_by_counting, outnumbers_counts},
    {"quicksort", fits_quicksort, always, sort_by_quicksort},
    {"partition", always, always, tiled<sort_by_partition>, has_long_rows},
    {"partition-small", always, never, tiled<sort_by_partition, small>, has_long_rows},
    {"partition-large", always, never, tiled<sort_by_partition, large>, has_long_rows},
    {"wide-partition", always, never, sort_by_wide_partition, never},
});

}  // namespace

Variants<SortProblem> sort_variants() { return kVariants; }

}  // namespace gemcut::cpu
