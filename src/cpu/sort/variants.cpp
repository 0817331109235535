#include "cpu/sort/variants.h"

#include <array>

namespace gemcut::cpu {
namespace {

bool suits_network(const SortProblem& problem) {
  return problem.keys.length <= 128 && problem.keys.count >= 8;
}

bool suits_counting(const SortProblem& problem) {
  return problem.codec.bits <= 8 && problem.keys.length >= 2048;
}

constexpr auto kVariants = std::to_array<Variant<SortProblem>>({
    {"network", fits_network, suits_network, sort_by_network},
    {"counting", fits_counting, suits_counting, sort_by_counting},
    {"quicksort", fits_quicksort, always, sort_by_quicksort},
    {"partition", always, always, sort_by_partition},
    {"wide-partition", always, always, sort_by_wide_partition},
});

}  // namespace

Variants<SortProblem> sort_variants() { return kVariants; }

}  // namespace gemcut::cpu
