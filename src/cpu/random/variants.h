#pragma once

#include "core/variant.h"
#include "problems/random.h"

namespace gemcut::cpu {

/// From a Mersenne twister.
void permute_by_swaps(const PermutationProblem& problem, const Context& context);
/// From Philox.
void permute_by_sorting(const PermutationProblem& problem, const Context& context);

/// Throws unless every row's weights are finite, not negative and not all zero.
void check_weights(const MultinomialProblem& problem, const Context& context);

/// Whether PyTorch's top-k will nearly always have to order a row's winners.
bool expects_ties(const MultinomialProblem& problem);

/// Keyed draws from packed weights, of which few can win.
void draw_by_filter(const MultinomialProblem& problem, const Context& context);
/// Any keyed draws.
void draw_by_keys(const MultinomialProblem& problem, const Context& context);
/// With replacement.
void draw_by_inversion(const MultinomialProblem& problem, const Context& context);

}  // namespace gemcut::cpu
