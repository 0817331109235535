#include "cuda/product/variants.h"

#include <algorithm>
#include <array>

namespace gemcut::cuda {
namespace {

using enum ProductProblem::Operand;

bool is_product(const ProductProblem& problem) { return problem.pairing == Pairing::product; }

/// Whether both matrices can be read along the depth, 16 bytes at a time.
bool has_packs(const ProductProblem& problem) {
  std::int64_t steps = problem.depth | problem.first.row_step | problem.second.column_step;
  for (const auto& axis : std::span(problem.batch.axes, problem.batch.rank))
    steps |= axis.step[kFirst] | axis.step[kSecond];
  const auto addresses = reinterpret_cast<std::intptr_t>(problem.first.data) |
                         reinterpret_cast<std::intptr_t>(problem.second.data);
  return is_product(problem) && is_float(problem.dtype()) && problem.first.column_step == 1 &&
         problem.second.row_step == 1 && (steps * size_of(problem.dtype()) | addresses) % 16 == 0;
}

constexpr auto kProductVariants = std::to_array<Variant<ProductProblem>>({
    {.name = "few-rows",
     .supports = has_packs,
     .suits = [](const auto& problem) { return problem.depth >= 64; },
     .run = multiply_few_rows},
    {.name = "cells",
     .supports = is_product,
     .run = [](const auto& problem,
               const auto& context) { multiply_cells(problem, false, context); }},
    {.name = "wide-cells",
     .supports = is_product,
     .suits = never,
     .run = [](const auto& problem,
               const auto& context) { multiply_cells(problem, true, context); }},
    {.name = "tiles",
     .supports = [](const auto& problem) { return !is_product(problem); },
     .run = measure_tiles},
});

bool has_small_heads(const AttentionProblem& problem) {
  return std::max(problem.key_size, problem.value_size) <= 256;
}

bool has_packed_heads(const AttentionProblem& problem) {
  const auto has_packs = [](const Heads& heads) { return heads.has_packs(); };
  return has_small_heads(problem) && size_of(problem.queries.dtype) == 2 &&
         (problem.key_size | problem.value_size) % 8 == 0 &&
         std::ranges::all_of(std::array{problem.queries, problem.keys, problem.values}, has_packs);
}

template <auto Run, bool Cuts>
void attend_by(const AttentionProblem& problem, const Context& context) {
  Run(problem, Cuts, context);
}

/// The "cut" variants let small tests reach the code that splits many keys.
constexpr auto kAttentionVariants = std::to_array<Variant<AttentionProblem>>({
    {.name = "tensor-cores",
     .supports = has_packed_heads,
     .run = attend_by<attend_by_tensor_cores, false>},
    {.name = "splits", .supports = has_small_heads, .run = attend_by<attend_by_lanes, false>},
    {.name = "tensor-cores-cut",
     .supports = has_packed_heads,
     .suits = never,
     .run = attend_by<attend_by_tensor_cores, true>},
    {.name = "splits-cut",
     .supports = has_small_heads,
     .suits = never,
     .run = attend_by<attend_by_lanes, true>},
});

constexpr auto kConvolutionVariants = std::to_array<Variant<ConvolutionProblem>>({
    {.name = "staged",
     .supports = fits_stages,
     .suits = [](const auto& problem) { return problem.length > (problem.taps > 4 ? 16 : 32); },
     .run = convolve_in_stages},
    {.name = "teams", .run = convolve_by_warps},
});

}  // namespace

template <>
Variants<ProductProblem> variants() {
  return kProductVariants;
}

template <>
Variants<AttentionProblem> variants() {
  return kAttentionVariants;
}

template <>
Variants<ConvolutionProblem> variants() {
  return kConvolutionVariants;
}

}  // namespace gemcut::cuda
