#pragma once

#include "cuda/queue.cuh"
#include "problems/fused.h"

namespace gemcut::cuda {

/// From one expert's to the next.
struct ExpertSteps {
  std::int64_t matrix = 0;
  std::int64_t bias = 0;
  std::int64_t scales = 0;

  static ExpertSteps of(const Weights& weights) {
    return {weights.matrix.strides()[0], weights.bias ? weights.bias->strides()[0] : 0,
            weights.scales ? weights.scales->strides()[0] : 0};
  }
};

/// Gives each row of a projection's output an expert of its own: row r has choice r, counted in
/// row-major order. Without choices, all rows have the same weights.
struct Picks {
  Matrix choices;
  std::int64_t choices_of_token = 1;
  std::int64_t experts = 1;
  /// So many successive rows of the output come from one row of the input.
  std::int64_t rows_of_input = 1;
  ExpertSteps weights;
  ExpertSteps values;
};

/// Every part has all of the problem's rows.
void launch_projections(const ProjectionProblem& problem, const Picks& picks, Queue& queue);

}  // namespace gemcut::cuda
