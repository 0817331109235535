#include "cpu/scatter/variants.h"

#include <array>

#include "cpu/scatter/direct.h"

namespace gemcut::cpu {
namespace {

constexpr auto kStartVariants = std::to_array<Variant<StartProblem>>({
    {.name = "shares", .run = begin_in_shares},
});

bool has_slabs(const ScatterProblem& problem) { return slab_axis(problem) >= 0; }

/// A few slabs would leave workers idle. If the items are wide, it is better to split those.
bool suits_slabs(const ScatterProblem& problem) {
  const std::int64_t slabs = problem.loop.axes[slab_axis(problem)].size;
  const int workers = useful_workers(problem);
  return workers > 1 && (slabs >= 3 * workers || slabs % workers == 0 || problem.item_bytes() < 64);
}

bool has_columns(const ScatterProblem& problem) {
  return !problem.rounds_once && column_shares(problem) > 1;
}

/// Parts of items are read less well than whole ones, but no skew can make them uneven.
bool suits_columns(const ScatterProblem& problem) {
  const int workers = useful_workers(problem);
  return workers > 1 && (problem.item_bytes() < 32 || problem.item_bytes() >= 2048 * workers);
}

/// With ranges, every worker reads every index, and for narrow items that is most of the work.
bool suits_lists(const ScatterProblem& problem) {
  const int workers = useful_workers(problem);
  return workers >= 8 && problem.item_bytes() <= 16;
}

bool has_direct_kernel(const ScatterProblem& problem) {
  return direct_kernel_for(problem) != nullptr;
}

/// Reading the indices and values is then all the cost, and each owner of a range would pay all of
/// it. A tiny table can't be shared out at all.
bool suits_direct(const ScatterProblem& problem) {
  return useful_workers(problem) <= 12 || problem.reach().extent() <= 4096;
}

constexpr auto kVariants = std::to_array<Variant<ScatterProblem>>({
    {.name = "slabs", .supports = has_slabs, .suits = suits_slabs, .run = scatter_by_slabs},
    {.name = "columns", .supports = has_columns, .suits = suits_columns, .run = scatter_by_columns},
    {.name = "direct", .supports = has_direct_kernel, .suits = suits_direct, .run = scatter_alone},
    {.name = "lists", .supports = fits_lists, .suits = suits_lists, .run = scatter_by_lists},
    {.name = "ranges", .run = scatter_by_ranges},
});

constexpr auto kSegmentVariants = std::to_array<Variant<SegmentProblem>>({
    {.name = "tiles", .run = reduce_segments},
});

constexpr auto kOneHotVariants = std::to_array<Variant<OneHotProblem>>({
    {.name = "rows", .run = write_one_hot},
});

}  // namespace

template <>
Variants<StartProblem> variants() {
  return kStartVariants;
}

template <>
Variants<ScatterProblem> variants() {
  return kVariants;
}

template <>
Variants<SegmentProblem> variants() {
  return kSegmentVariants;
}

template <>
Variants<OneHotProblem> variants() {
  return kOneHotVariants;
}

}  // namespace gemcut::cpu
