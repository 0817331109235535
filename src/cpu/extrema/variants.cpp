#include "cpu/extrema/variants.h"

#include <array>

#include "cpu/extrema/neon_amax.h"

namespace gemcut::cpu {
namespace {

using enum TileSize;

/// The "-cut" variants are never chosen. They let small tests reach the code that cuts a few long
/// rows into pieces.
constexpr int kTestPieces = 5;

template <ReductionWalk Walk, TileSize Size = usual, int LeastPieces = 1>
void reduce(const ExtremaProblem& problem, const Context& context) {
  (problem.indices ? find_first_peaks : find_bounds)(problem, Walk, LeastPieces, context, Size);
}

bool fits_across(const ExtremaProblem& problem) { return problem.input.rows.pitch() == 1; }

/// So few rows side by side would leave a vector nearly empty, so each is better packed by itself.
bool has_few_long_columns(const Rows& rows) { return rows.run_size() <= 4 && rows.length >= 256; }

/// A block needs enough rows to be worth setting up, and a contiguous row fills vectors better by
/// itself.
bool suits_across(const ExtremaProblem& problem) {
  const Rows& rows = problem.input.rows;
  const std::int64_t side_by_side = rows.run_size();
  const bool is_long_and_contiguous = rows.step == 1 && rows.length > side_by_side;
  return side_by_side > 1 && side_by_side * rows.length >= 64 && !is_long_and_contiguous &&
         !has_few_long_columns(rows);
}

/// Rows that don't fill a vector, or whose neighbours share their cache lines.
bool suits_staged(const ExtremaProblem& problem) {
  const Rows& rows = problem.input.rows;
  if (rows.count < 8 || has_few_long_columns(rows)) return false;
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
  return problem.input.rows.run_size() > 1;
}

bool has_lone_peaks(const ExtremaProblem& problem) {
  return problem.indices && problem.input.row_size() == 1;
}

constexpr auto kVariants = std::to_array<Variant<ExtremaProblem>>({
    {.name = "first-nan",
     .supports = fits_first_nan,
     .suits = suits_first_nan,
     .run = find_first_nans,
     .competes = never,
     .looks_at_data = true},
    {.name = "lone", .supports = has_lone_peaks, .run = copy_lone_peaks},
    {.name = "across",
     .supports = fits_across,
     .suits = suits_across,
     .run = reduce<ReductionWalk::across>,
     .competes = has_rows_side_by_side},
    {.name = "staged",
     .suits = suits_staged,
     .run = reduce<ReductionWalk::staged>,
     .competes = has_many_rows},
#ifdef __aarch64__
    {.name = "neon-amax",
     .supports = neon_amax::supports,
     .suits = neon_amax::suits,
     .run = neon_amax::run},
#endif
    {.name = "along", .run = reduce<ReductionWalk::along>},
    {.name = "across-small",
     .supports = fits_across,
     .suits = never,
     .run = reduce<ReductionWalk::across, small>,
     .competes = has_rows_side_by_side},
    {.name = "along-small", .suits = never, .run = reduce<ReductionWalk::along, small>},
    {.name = "along-large", .suits = never, .run = reduce<ReductionWalk::along, large>},
    {.name = "across-cut",
     .supports = fits_across,
     .suits = never,
     .run = reduce<ReductionWalk::across, usual, kTestPieces>,
     .competes = never},
    {.name = "staged-cut",
     .suits = never,
     .run = reduce<ReductionWalk::staged, usual, kTestPieces>,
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

/// A few short rows share cache lines that are still there for the next of them.
bool suits_scan_across(const RunningExtremaProblem& problem) {
  const Rows& rows = problem.indices;
  const std::int64_t side_by_side = std::min(rows.run_size(), problem.input.run_size());
  return rows.is_interleaved() && (side_by_side >= 8 || rows.length > 1024);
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

}  // namespace gemcut::cpu
