#include "cuda/extrema/variants.h"

#include <array>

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

bool fits_staged(const ExtremaProblem& problem) {
  const Rows& rows = problem.input.rows;
  return problem.input.segments.count == 1 && rows.is_packed() &&
         rows.length * rows.width <= kMaxStagedRowBytes;
}

/// Rows of several whole packs need no staging, and would cause bank conflicts there.
bool suits_staged(const ExtremaProblem& problem) {
  const Rows& rows = problem.input.rows;
  const std::int64_t bytes = rows.length * rows.width;
  return (bytes == 16 || bytes % 16 != 0) && rows.count >= 4096;
}

bool fits_across(const ExtremaProblem& problem) {
  return !problem.indices || problem.input.segments.count == 1;
}

bool suits_across(const ExtremaProblem& problem) {
  const Rows& rows = problem.input.rows;
  return (rows.is_interleaved() && rows.pitch() != 0) || problem.input.row_size() == 1;
}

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
    {.name = "along-small", .suits = never, .run = reduce<ReductionWalk::along, small>},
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
