#pragma once

#include "core/variant.h"
#include "problems/sample.h"

namespace gemcut::cuda {

/// A cluster of blocks to a row, where the GPU has them.
bool fits_sample_cluster(const SampleProblem& problem);
bool suits_sample_cluster(const SampleProblem& problem);
void sample_by_cluster(const SampleProblem& problem, const Context& context);

/// A block to a row.
void sample_by_block(const SampleProblem& problem, const Context& context);

}  // namespace gemcut::cuda
