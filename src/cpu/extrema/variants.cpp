#include "cpu/extrema/variants.h"

#include <array>

namespace gemcut::cpu {
namespace {

/// The "-cut" variants are never chosen: they let small tests reach what few long rows cause.
constexpr int kTestPieces = 5;

template <ReductionWalk Walk, int LeastPieces = 1>
void reduce(const ExtremaProblem& problem, const Context& context) {
  (problem.indices ? find_first_peaks : find_bounds)(problem, Walk, LeastPieces, context);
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
  return rows.length < 16 || rows.length * rows.width < vector_bytes;
}

constexpr auto kVariants = std::to_array<Variant<ExtremaProblem>>({
    {"across", fits_across, suits_across, reduce<ReductionWalk::across>},
    {"staged", always, suits_staged, reduce<ReductionWalk::staged>},
    {"along", always, always, reduce<ReductionWalk::along>},
    {"across-cut", fits_across, always, reduce<ReductionWalk::across, kTestPieces>},
    {"staged-cut", always, always, reduce<ReductionWalk::staged, kTestPieces>},
    {"along-cut", always, always, reduce<ReductionWalk::along, kTestPieces>},
});

template <bool IsAcross, int LeastPieces = 1>
void scan(const RunningExtremaProblem& problem, const Context& context) {
  find_running_peaks(problem, IsAcross, LeastPieces, context);
}

/// A few short rows share cache lines that are still there for the next of them.
bool suits_scan_across(const RunningExtremaProblem& problem) {
  const Rows& rows = problem.indices;
  return rows.is_interleaved() && (rows.batches[0].size >= 8 || rows.length > 1024);
}

constexpr auto kRunningVariants = std::to_array<Variant<RunningExtremaProblem>>({
    {"across", always, suits_scan_across, scan<true>},
    {"along", always, always, scan<false>},
    {"across-cut", always, always, scan<true, kTestPieces>},
    {"along-cut", always, always, scan<false, kTestPieces>},
});

}  // namespace

Variants<ExtremaProblem> extrema_variants() { return kVariants; }
Variants<RunningExtremaProblem> running_extrema_variants() { return kRunningVariants; }

}  // namespace gemcut::cpu
