#include "cuda/extrema/variants.h"

#include <array>

namespace gemcut::cuda {
namespace {

using enum TileSize;

/// The "-cut" variants are never chosen: they let small tests reach what few long rows cause.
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

/// Rows of several whole packs need no staging, and would meet in the same banks.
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
  return (rows.is_interleaved() && rows.batches[0].stride != 0) || problem.input.row_size() == 1;
}

/// Short rows of narrow elements give a lane too little to repay its merging.
bool suits_large_along(const ExtremaProblem& problem) {
  const Rows& rows = problem.input.rows;
  return rows.width == 2 && rows.step == 1 && problem.input.row_size() <= 256 &&
         rows.count >= 1 << 15;
}

bool may_pay_across(const ExtremaProblem& problem) {
  return suits_across(problem) || problem.input.row_size() <= 64;
}

constexpr auto kVariants = std::to_array<Variant<ExtremaProblem>>({
    {"across", fits_across, suits_across, reduce<ReductionWalk::across>, may_pay_across},
    {"staged", fits_staged, suits_staged, reduce<ReductionWalk::staged>},
    {"along-large", always, suits_large_along, reduce<ReductionWalk::along, large>},
    {"along", always, always, reduce<ReductionWalk::along>},
    {"along-small", always, never, reduce<ReductionWalk::along, small>},
    {"across-cut", fits_across, never, reduce<ReductionWalk::across, usual, kTestPieces>, never},
    {"along-cut", always, never, reduce<ReductionWalk::along, usual, kTestPieces>, never},
});

template <bool IsAcross, TileSize Size = usual, int LeastPieces = 1>
void scan(const RunningExtremaProblem& problem, const Context& context) {
  find_running_peaks(problem, IsAcross, LeastPieces, context, Size);
}

/// A thread to a row needs many rows, or short ones.
bool suits_scan_across(const RunningExtremaProblem& problem) {
  const Rows& rows = problem.indices;
  return rows.is_interleaved() && (rows.batches[0].size >= 4 || rows.length <= 8) &&
         (rows.count >= 32 || rows.length <= 1024);
}

bool is_scan_interleaved(const RunningExtremaProblem& problem) {
  return problem.indices.is_interleaved() || problem.input.is_interleaved();
}

constexpr auto kRunningVariants = std::to_array<Variant<RunningExtremaProblem>>({
    {"across", always, suits_scan_across, scan<true>, is_scan_interleaved},
    {"along", always, always, scan<false>},
    {"along-small", always, never, scan<false, small>},
    {"along-large", always, never, scan<false, large>},
    {"across-cut", always, never, scan<true, usual, kTestPieces>, never},
    {"along-cut", always, never, scan<false, usual, kTestPieces>, never},
});

}  // namespace

Variants<ExtremaProblem> extrema_variants() { return kVariants; }
Variants<RunningExtremaProblem> running_extrema_variants() { return kRunningVariants; }

}  // namespace gemcut::cuda
