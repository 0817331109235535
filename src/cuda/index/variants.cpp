#include "cuda/index/variants.h"

#include <array>

namespace gemcut::cuda {
namespace {

/// Fewer items leave multiprocessors idle unless each thread takes just one.
constexpr std::int64_t kFillsGpu = 1 << 18;

/// Enough elements must be taken from a row to be worth copying it.
bool suits_staged_rows(const GatherProblem& problem) {
  const std::int64_t length = problem.loop.axes[0].size;
  return problem.table_bytes() >= 1024 && length >= 256 && length * 16 >= problem.table_bytes() &&
         problem.loop.axes[1].size >= 128;
}

std::int64_t items_in_plane(const GatherProblem& problem) {
  return problem.loop.count / problem.loop.axes[problem.shared_axis()].size;
}

/// A plane must be too large for the L1 cache, and enough must be taken from it to be worth copying
/// it.
bool suits_interleaving(const GatherProblem& problem) {
  const int axis = problem.shared_axis();
  return axis > 0 && problem.loop.axes[axis].size >= 3 && problem.table_bytes() >= 128 << 10 &&
         problem.loop.count >= 16 * kFillsGpu &&
         items_in_plane(problem) * problem.item_bytes >= problem.table_bytes();
}

/// It saves reading indices again, which counts only beside narrow items. It loses if the planes
/// then push each other out of the L2 cache.
bool suits_planes(const GatherProblem& problem) {
  constexpr std::int64_t kCachedBytes = 24 << 20;
  const int axis = problem.shared_axis();
  const std::int64_t planes = std::min<std::int64_t>(problem.loop.axes[axis].size, 4);
  const std::int64_t table = problem.table_bytes();
  return axis > 0 && problem.item_bytes <= 16 && items_in_plane(problem) >= kFillsGpu &&
         (planes * table <= kCachedBytes || table > 4 * kCachedBytes);
}

bool is_small(const GatherProblem& problem) {
  return problem.loop.count * ceil_div(problem.item_bytes, 16) < 2 * kFillsGpu;
}

constexpr auto kGatherVariants = std::to_array<Variant<GatherProblem>>({
    {.name = "staged",
     .supports = fits_staged_rows,
     .suits = suits_staged_rows,
     .run = gather_from_staged_rows},
    {.name = "interleaving",
     .supports = fits_interleaving,
     .suits = suits_interleaving,
     .run = gather_by_interleaving},
    {.name = "planes", .supports = fits_planes, .suits = suits_planes, .run = gather_by_planes},
    {.name = "units-small", .suits = is_small, .run = tiled<gather_by_units, TileSize::small>},
    {.name = "units", .run = tiled<gather_by_units>},
    {.name = "wide-units", .suits = never, .run = gather_by_wide_offsets, .competes = never},
});

constexpr auto kCountsVariants = std::to_array<Variant<CountsProblem>>({
    {.name = "tiles", .run = sum_counts},
});

constexpr auto kRepeatVariants = std::to_array<Variant<RepeatProblem>>({
    {.name = "search", .run = repeat_by_search},
});

}  // namespace

template <>
Variants<GatherProblem> variants() {
  return kGatherVariants;
}

template <>
Variants<CountsProblem> variants() {
  return kCountsVariants;
}

template <>
Variants<RepeatProblem> variants() {
  return kRepeatVariants;
}

}  // namespace gemcut::cuda
