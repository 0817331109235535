// The fused family on the CPU.
#pragma once

#include "problems/fused.h"

namespace gemcut::cpu {

AddAndNormKernel add_and_norm;
RotateKernel rotate;
GateKernel activate_and_multiply;
ProjectKernel project;
RouteKernel route;
MixKernel mix_experts;

}  // namespace gemcut::cpu
