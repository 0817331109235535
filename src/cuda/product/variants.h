#pragma once

#include "core/variant.h"
#include "problems/product.h"

namespace gemcut::cuda {

/// `is_wide` takes 64-bit offsets where they aren't needed, for tests.
void multiply_cells(const ProductProblem& problem, bool is_wide, const Context& context);
void multiply_few_rows(const ProductProblem& problem, const Context& context);
void measure_tiles(const ProductProblem& problem, const Context& context);
void attend_by_lanes(const AttentionProblem& problem, bool cuts, const Context& context);
void attend_by_tensor_cores(const AttentionProblem& problem, bool cuts, const Context& context);
bool fits_stages(const ConvolutionProblem& problem);
void convolve_in_stages(const ConvolutionProblem& problem, const Context& context);
void convolve_by_warps(const ConvolutionProblem& problem, const Context& context);

}  // namespace gemcut::cuda
