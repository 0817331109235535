#pragma once

#include "core/variant.h"
#include "cpu/product/multiplier.h"

namespace gemcut::cpu {

/// Multiplications that make a thread worth waking.
inline constexpr std::int64_t kProductGrain = 128 << 10;

/// The one that the table of variants would choose.
Method method_for(const ProductProblem& problem);

void multiply_blocks(const ProductProblem& problem, Method method, const Context& context);
void multiply_tiny(const ProductProblem& problem, const Context& context);
void attend_in_strips(const AttentionProblem& problem, Method method, const Context& context);
void convolve_lines(const ConvolutionProblem& problem, const Context& context);

}  // namespace gemcut::cpu
