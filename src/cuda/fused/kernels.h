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

/// Whether `project` takes the problem with that norm.
bool can_fold(const Norm& norm, const ProjectionProblem& problem);

}  // namespace gemcut::cuda
