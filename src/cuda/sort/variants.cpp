#include "cuda/sort/variants.h"

#include <array>

namespace gemcut::cuda {
namespace {

int knob(const char* name, int value) {  // TUNING
  const char* text = std::getenv(name);
  return text ? std::atoi(text) : value;
}
bool suits_16(const SortProblem& problem) { return problem.keys.length <= knob("NET16", 16384); }
bool suits_32(const SortProblem& problem) { return problem.keys.length <= knob("NET32", 16384); }

bool suits_partition(const SortProblem& problem) { return problem.codec.bits > knob("RADIX", 16); }

bool suits_cub(const SortProblem& problem) {
  return problem.keys.length > 2'000'000 && problem.codec.bits <= 32;
}

bool fits_coarse_partition(const SortProblem& problem) { return fits_partition(problem); }

constexpr auto kVariants = std::to_array<Variant<SortProblem>>({
    {"network-16", fits_network<16>, suits_16, sort_by_network<16>},
    {"network-32", fits_network<32>, suits_32, sort_by_network<32>},
    {"cub", fits_cub, suits_cub, sort_by_cub},
    {"partition", fits_partition, suits_partition, sort_by_partition},
    {"radix", always, always, sort_by_radix},
    {"coarse-partition", fits_coarse_partition, always, sort_by_coarse_partition},
});

}  // namespace

Variants<SortProblem> sort_variants() { return kVariants; }

}  // namespace gemcut::cuda
