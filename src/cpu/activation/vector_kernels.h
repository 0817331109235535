#pragma once

#include "cpu/pointwise/vector_kernels.h"
#include "gemcut/detail/activation.h"

namespace gemcut::cpu {

/// It works on float32 lanes, and its `third` holds the bits of the curve's two parameters.
Compute kernel_for(detail::Curve curve, Isa isa);

using SoftmaxGradient = void (*)(const float* gradient, const float* output, float* result,
                                 std::int64_t rows, std::int64_t length);

SoftmaxGradient softmax_gradient_for(bool takes_log, Isa isa);

}  // namespace gemcut::cpu
