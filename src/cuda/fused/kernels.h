// The fused family on a GPU.
#pragma once

#include "problems/fused.h"

namespace gemcut::cuda {

AddAndNormKernel add_and_norm;
RotateKernel rotate;
GateKernel activate_and_multiply;
ProjectKernel project;
RouteKernel route;
MixKernel mix_experts;

}  // namespace gemcut::cuda
