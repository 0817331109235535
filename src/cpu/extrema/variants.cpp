#include "cpu/extrema/variants.h"

#include <array>

#include "cpu/extrema/neon_amax.h"

namespace gemcut::cpu {
namespace {

using enum TileSize;

/// The "-cut" variants are never chosen: they let small tests reach what few long rows cause.
constexpr int kTestPieces = 5;

template <ReductionWalk Walk, TileSize Size = usual, int LeastPieces = 1>
void reduce(const ExtremaProblem& problem, const Context& context) {
  (problem.indices ? find_first_peaks : find_bounds)(problem, Walk, LeastPieces, context, Size);
}

bool fits_across(const ExtremaProblem& problem) {
  return problem.input.rows.batches[0].stride == 1;
}

/// A block must repay its setting up, and a contiguous row fills vectors better.
bool suits_across(const ExtremaProblem& problem) {
  const Rows& rows = problem.input.rows;
  const std::int64_t side_by_side = rows.batches[0].size;
  const bool is_long_and_contiguous = rows.step == 1 && rows.length > side_by_side;
  return side_by_side > 1 && side_by_side * rows.length >= 64 && !is_long_and_contiguous;
}

/// Rows that don't fill a vector, or whose neighbours share their cache lines.
bool suits_staged(const ExtremaProblem& problem) {
  const Rows& rows = problem.input.rows;
  if (rows.count < 8) return false;
  if (rows.step != 1) return rows.length < 32 || rows.is_interleaved();
  const int vector_bytes = detail::active_isa() == detail::Isa::avx512 ? 64 : 32;
  // Finding a position along a row means reading part of it again.
  const int with_position = rows.width == 8 ? 16 : 32;
  const int without = rows.width == 8 ? 9 : 13;
  const int shortest_along = problem.indices ? with_position : without;
  return rows.length < shortest_along || rows.length * rows.width < vector_bytes;
}

bool has_many_rows(const ExtremaProblem& problem) { return problem.input.rows.count >= 8; }

bool has_rows_side_by_side(const ExtremaProblem& problem) {
  return problem.input.rows.batches[0].size > 1;
}

bool has_lone_peaks(const ExtremaProblem& problem) {
  return problem.indices && problem.input.row_size() == 1;
}

constexpr auto kVariants = std::to_array<Variant<ExtremaProblem>>({
    {"lone", has_lone_peaks, always, copy_lone_peaks},
    {"across", fits_across, suits_across, reduce<ReductionWalk::across>, has_rows_side_by_side},
    {"staged", always, suits_staged, reduce<ReductionWalk::staged>, has_many_rows},
#ifdef __aarch64__
    {"neon-amax", neon_amax::supports, neon_amax::suits, neon_amax::run},
#endif
    {"along", always, always, reduce<ReductionWalk::along>},
    {"across-small", fits_across, never, reduce<ReductionWalk::across, small>,
     has_rows_side_by_side},
    {"along-small", always, never, reduce<ReductionWalk::along, small>},
    {"along-large", always, never, reduce<ReductionWalk::along, large>},
    {"across-cut", fits_across, never, reduce<ReductionWalk::across, usual, kTestPieces>, never},
    {"staged-cut", always, never, reduce<ReductionWalk::staged, usual, kTestPieces>, never},
    {"along-cut", always, never, reduce<ReductionWalk::along, usual, kTestPieces>, never},
});

template <bool IsAcross, TileSize Size = usual, int LeastPieces = 1>
void scan(const RunningExtremaProblem& problem, const Context& context) {
  find_running_peaks(problem, IsAcross, LeastPieces, context, Size);
}

/// A few short rows share cache lines that are still there for the next of them.
bool suits_scan_across(const RunningExtremaProblem& problem) {
  const Rows& rows = problem.indices;
  return rows.is_interleaved() && (rows.batches[0].size >= 8 || rows.length > 1024);
}

bool is_scan_interleaved(const RunningExtremaProblem& problem) {
  return problem.indices.is_interleaved() || problem.input.is_interleaved();
}

constexpr auto kRunningVariants = std::to_array<Variant<RunningExtremaProblem>>({
    {"across", always, suits_scan_across, scan<true>, is_scan_interleaved},
    {"along", always, always, scan<false>},
    {"across-small", always, never, scan<true, small>, is_scan_interleaved},
    {"along-small", always, never, scan<false, small>},
    {"along-large", always, never, scan<false, large>},
    {"across-cut", always, never, scan<true, usual, kTestPieces>, never},
    {"along-cut", always, never, scan<false, usual, kTestPieces>, never},
});

}  // namespace

Variants<ExtremaProblem> extrema_variants() { return kVariants; }
Variants<RunningExtremaProblem> running_extrema_variants() { return kRunningVariants; }

}  // namespace gemcut::cpu
