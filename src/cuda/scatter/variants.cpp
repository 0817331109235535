#include "cuda/scatter/variants.h"

#include <array>

namespace gemcut::cuda {
namespace {

constexpr auto kStartVariants = std::to_array<Variant<StartProblem>>({
    {.name = "copy", .run = begin_output},
});

bool is_ordered(const ScatterProblem& problem) { return problem.order != SumOrder::any; }
bool has_any_order(const ScatterProblem& problem) {
  return !is_ordered(problem) && !has_few_slices(problem);
}
bool is_assignment(const ScatterProblem& problem) { return problem.combine == Combine::assign; }

bool is_native_sum(const ScatterProblem& problem) {
  return problem.combine == Combine::sum && has_any_order(problem) &&
         (is_float(problem.dtype) || size_of(problem.dtype) >= 4);
}

bool is_other(const ScatterProblem& problem) {
  return !is_assignment(problem) && has_any_order(problem) && !is_native_sum(problem);
}

int passes_for(const ScatterProblem& problem) {
  constexpr std::int64_t kMostPasses = 8;
  return static_cast<int>(
      std::clamp<std::int64_t>(ceil_div(problem.table_bytes(), kGpuCachedBytes), 2, kMostPasses));
}

/// Narrow items that fill much of a table too large for the cache.
bool suits_windows(const ScatterProblem& problem) {
  const std::int64_t table = problem.table_bytes();
  return problem.item_bytes() <= 32 && table > 2 * kGpuCachedBytes &&
         table <= 12 * kGpuCachedBytes && problem.reach().extent() <= table &&
         problem.loop.count * 64 >= table;
}

bool has_slabs(const ScatterProblem& problem) { return windows_per_slab(problem) > 0; }

/// Narrow items that fill much of the output, in slabs enough for all of the GPU. The L2 cache
/// joins the stores to a tiny slab by itself.
bool suits_slabs(const ScatterProblem& problem) {
  const std::int64_t windows = windows_per_slab(problem);
  const std::int64_t slabs = problem.loop.axes[problem.loop.rank - 1].size;
  return problem.item_bytes() <= 8 && windows <= 4 && problem.loop.count >= 1 << 20 &&
         problem.loop.count * 16 >= problem.dense_bytes && windows * slabs >= 96 &&
         problem.dense_bytes >= 256 * slabs;
}

/// There must be enough updates to be worth filling and emptying the cache. Those to many tiny
/// tables seldom meet in memory, and in a block's cache 64-bit sums would wait for each other.
bool suits_cache(const ScatterProblem& problem) {
  const double tables =
      static_cast<double>(problem.reach().extent()) / static_cast<double>(problem.table_bytes());
  if (tables >= 96 && size_of(problem.dtype) == 8 && problem.table_bytes() <= 128) return false;
  return problem.loop.count * ceil_div(problem.item_bytes(), 16) >= 1 << 18 &&
         static_cast<double>(problem.loop.count) >= 256 * tables;
}

/// The "wide" variant lets small tests reach the 64-bit offsets of huge arrays.
constexpr auto kVariants = std::to_array<Variant<ScatterProblem>>({
    {.name = "sorting", .supports = is_ordered, .run = add_in_order},
    {.name = "turns", .supports = has_few_slices, .run = combine_in_turns},
    {.name = "slabs", .supports = has_slabs, .suits = suits_slabs, .run = store_by_slabs},
    {.name = "windows",
     .supports = is_assignment,
     .suits = suits_windows,
     .run = [](const auto& problem,
               const auto& context) { store_units(problem, context, passes_for(problem), false); }},
    {.name = "stores",
     .supports = is_assignment,
     .run = [](const auto& problem,
               const auto& context) { store_units(problem, context, 1, false); }},
    {.name = "cached-sums",
     .supports = is_native_sum,
     .suits = suits_cache,
     .run = [](const auto& problem,
               const auto& context) { add_atomically(problem, context, true, false); }},
    {.name = "sums",
     .supports = is_native_sum,
     .run = [](const auto& problem,
               const auto& context) { add_atomically(problem, context, false, false); }},
    {.name = "atomics",
     .supports = is_other,
     .run = [](const auto& problem,
               const auto& context) { combine_atomically(problem, context, false); }},
    {.name = "wide",
     .supports = has_any_order,
     .suits = never,
     .run =
         [](const auto& problem, const auto& context) {
           if (is_assignment(problem)) return store_units(problem, context, 2, true);
           if (is_native_sum(problem)) return add_atomically(problem, context, true, true);
           combine_atomically(problem, context, true);
         }},
});

constexpr auto kSegmentVariants = std::to_array<Variant<SegmentProblem>>({
    {.name = "chains", .run = reduce_segments},
});

constexpr auto kOneHotVariants = std::to_array<Variant<OneHotProblem>>({
    {.name = "pairs", .run = write_one_hot},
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

}  // namespace gemcut::cuda
