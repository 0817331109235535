#include "cuda/extrema/variants.h"

#include <array>

#include "cuda/memory.h"
#include "cuda/skeletons/reduce_variants.h"

namespace gemcut::cuda {
namespace {

using enum TileSize;

/// The "-cut" variants are never chosen. They let small tests reach the code that cuts a few long
/// rows into pieces.
constexpr int kTestPieces = 5;

template <ReductionWalk Walk, TileSize Size = usual, int LeastPieces = 1>
void reduce(const ExtremaProblem& problem, const Context& context) {
  (problem.indices ? find_first_peaks : find_bounds)(problem, Walk, LeastPieces, context, Size);
}

bool fits_staged(const ExtremaProblem& problem) { return fits_staging(problem.input); }
bool suits_staged(const ExtremaProblem& problem) { return suits_staging(problem.input.rows); }

/// Every index is then zero, and they fill a block of memory.
bool has_lone_indices(const ExtremaProblem& problem) {
  const Rows& indices = problem.indices;
  return !problem.values && problem.input.row_size() == 1 && indices.rank == 1 &&
         indices.pitch() == 1;
}

void clear_indices(const ExtremaProblem& problem, const Context& context) {
  clear(problem.indices.data, problem.indices.count * sizeof(std::int64_t), problem.device.index,
        context);
}

bool fits_across(const ExtremaProblem& problem) {
  return !problem.indices || problem.input.segments.count == 1;
}

bool suits_across(const ExtremaProblem& problem) { return suits_walking_across(problem.input); }

/// Short rows of narrow elements give a lane too little work to be worth merging.
bool suits_large_along(const ExtremaProblem& problem) {
  const Rows& rows = problem.input.rows;
  return rows.width == 2 && rows.step == 1 && problem.input.row_size() <= 256 &&
         rows.count >= 1 << 15;
}

bool may_pay_across(const ExtremaProblem& problem) {
  return suits_across(problem) || problem.input.row_size() <= 64;
}

constexpr auto kVariants = std::to_array<Variant<ExtremaProblem>>({
    {.name = "lone", .supports = has_lone_indices, .run = clear_indices},
    {.name = "across",
     .supports = fits_across,
     .suits = suits_across,
     .run = reduce<ReductionWalk::across>,
     .competes = may_pay_across},
    {.name = "staged",
     .supports = fits_staged,
     .suits = suits_staged,
     .run = reduce<ReductionWalk::staged>},
    {.name = "along-large", .suits = suits_large_along, .run = reduce<ReductionWalk::along, large>},
    {.name = "along", .run = reduce<ReductionWalk::along>},
    {.name = "across-cut",
     .supports = fits_across,
     .suits = never,
     .run = reduce<ReductionWalk::across, usual, kTestPieces>,
     .competes = never},
    {.name = "along-cut",
     .suits = never,
     .run = reduce<ReductionWalk::along, usual, kTestPieces>,
     .competes = never},
});

template <bool IsAcross, TileSize Size = usual, int LeastPieces = 1>
void scan(const RunningExtremaProblem& problem, const Context& context) {
  find_running_peaks(problem, IsAcross, LeastPieces, context, Size);
}

/// A thread to a row needs many rows, or short ones.
bool suits_scan_across(const RunningExtremaProblem& problem) {
  const Rows& rows = problem.indices;
  return rows.is_interleaved() && (rows.run_size() >= 4 || rows.length <= 8) &&
         (rows.count >= 32 || rows.length <= 1024);
}

bool is_scan_interleaved(const RunningExtremaProblem& problem) {
  return problem.indices.is_interleaved() || problem.input.is_interleaved();
}

constexpr auto kRunningVariants = std::to_array<Variant<RunningExtremaProblem>>({
    {.name = "across",
     .suits = suits_scan_across,
     .run = scan<true>,
     .competes = is_scan_interleaved},
    {.name = "along", .run = scan<false>},
    {.name = "along-small", .suits = never, .run = scan<false, small>},
    {.name = "along-large", .suits = never, .run = scan<false, large>},
    {.name = "across-cut",
     .suits = never,
     .run = scan<true, usual, kTestPieces>,
     .competes = never},
    {.name = "along-cut",
     .suits = never,
     .run = scan<false, usual, kTestPieces>,
     .competes = never},
});

}  // namespace

template <>
Variants<ExtremaProblem> variants() {
  return kVariants;
}
template <>
Variants<RunningExtremaProblem> variants() {
  return kRunningVariants;
}

}  // namespace gemcut::cuda
