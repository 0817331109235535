#include "cpu/product/variants.h"

#include <array>

#include "cpu/product/processor.h"

namespace gemcut::cpu {
namespace {

/// In a shallower dot product, adding up the lanes would be most of the work.
constexpr std::int64_t kLeastDotDepth = 64;

/// For an invariant problem this alone decides, since it doesn't depend on the number of rows.
bool favours_dots(const ProductProblem& problem) {
  return problem.dtype() == DType::int8 ||
         (problem.pairing == Pairing::product && problem.second.row_step == 1 &&
          problem.depth >= kLeastDotDepth);
}

bool has_dots(const ProductProblem& problem) {
  return problem.pairing == Pairing::product && (!problem.is_invariant || favours_dots(problem));
}

/// An outer product's tile does nothing but multiply, so many rows repay its transposing. Its sums
/// are longer chains, which would be too inaccurate for float32.
bool repays_outer(const ProductProblem& problem) {
  const bool is_half = problem.dtype() == DType::float16;
  if (!is_half && (problem.dtype() != DType::bfloat16 || has_quick_pairs())) return false;
  return !problem.is_invariant && problem.columns >= 64 &&
         problem.rows >= (is_half && problem.depth >= 256 ? 192 : 64);
}

bool suits_dots(const ProductProblem& problem) {
  if (repays_outer(problem)) return false;
  // Stock's float32 sums of such rows are short chains, so ours must be too.
  const bool is_precise = problem.dtype() == DType::float32 && problem.second.row_step == 1;
  const bool is_narrow = problem.columns < 8 && problem.first.column_step == 1 &&
                         problem.depth >= kLeastDotDepth / (is_precise ? 4 : 1);
  // Few rows don't repay the transposing of the second matrix.
  const bool is_flat = problem.rows <= 4 && problem.second.row_step == 1 && problem.depth % 32 == 0;
  return favours_dots(problem) || is_narrow || is_flat;
}

bool has_outer(const ProductProblem& problem) {
  return problem.dtype() != DType::int8 && (!problem.is_invariant || !favours_dots(problem));
}

/// Its sums are single chains, which in float32 would differ from those of more rows.
bool has_tiny_matrices(const ProductProblem& problem) {
  return problem.pairing == Pairing::product && has_outer(problem) &&
         (!problem.is_invariant || problem.dtype() != DType::float32) &&
         std::max({problem.rows, problem.columns, problem.depth}) <= 16;
}

/// Either method gives the transposed problem the same bits, so the short side becomes the rows.
template <Method Kind>
void multiply(const ProductProblem& problem, const Context& context) {
  const bool is_tall = problem.columns < std::min<std::int64_t>(problem.rows, kWidestLanes);
  const bool turns =
      is_tall && (Kind == Method::dots || problem.first.row_step == 1 || problem.columns <= 4);
  // Stock spreads the sums of a thin product over a vector's lanes, which rounds less.
  const bool is_thin = problem.is_invariant || problem.columns < 16 || problem.rows < 4;
  multiply_blocks(turns ? problem.transposed() : problem,
                  Kind == Method::outer && is_thin ? Method::fine : Kind, context);
}

constexpr auto kProductVariants = std::to_array<Variant<ProductProblem>>({
    {.name = "tiny",
     .supports = has_tiny_matrices,
     .suits =
         [](const auto& problem) {
           return problem.batch.axes[0].size >= 8 && problem.rows * problem.columns <= 100;
         },
     .run = multiply_tiny},
    {.name = "dots", .supports = has_dots, .suits = suits_dots, .run = multiply<Method::dots>},
    {.name = "outer", .supports = has_outer, .run = multiply<Method::outer>},
});

template <Method Kind>
void attend_by(const AttentionProblem& problem, const Context& context) {
  attend_in_strips(problem, Kind, context);
}

/// These variants differ in how they compute the scores.
constexpr auto kAttentionVariants = std::to_array<Variant<AttentionProblem>>({
    {.name = "outer",
     .supports = [](const auto& problem) { return !problem.is_invariant; },
     // Dot products round less often, which matters in float32.
     .suits =
         [](const auto& problem) {
           return problem.query_count * problem.group_size >= 32 &&
                  problem.queries.dtype != DType::float32;
         },
     .run = attend_by<Method::outer>},
    {.name = "dots", .run = attend_by<Method::dots>},
});

constexpr auto kConvolutionVariants = std::to_array<Variant<ConvolutionProblem>>({
    {.name = "lines", .run = convolve_lines},
});

}  // namespace

Method method_for(const ProductProblem& problem) {
  return has_dots(problem) && suits_dots(problem) ? Method::dots : Method::outer;
}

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

}  // namespace gemcut::cpu
