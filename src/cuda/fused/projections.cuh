#pragma once

#include "cuda/queue.cuh"
#include "problems/fused.h"

namespace gemcut::cuda {

inline constexpr int kMostTileRows = 16;

/// The strides from one expert's operands to the next one's.
struct ExpertSteps {
  std::int64_t matrix = 0;
  std::int64_t bias = 0;
  std::int64_t scales = 0;

  static ExpertSteps of(const Weights& weights) {
    return {weights.matrix.strides()[0], weights.bias ? weights.bias->strides()[0] : 0,
            weights.scales ? weights.scales->strides()[0] : 0};
  }
};

/// Some choices of one expert, which one tile takes. Choices are numbered in row-major order.
struct Party {
  std::int64_t expert;
  int size;
  std::int64_t choices[kMostTileRows];
  std::int64_t tokens[kMostTileRows];
};

/// Makes each choice a row of a projection's output, with its expert's weights. Without parties,
/// all rows have the same weights.
struct Picks {
  const Party* parties = nullptr;
  std::int64_t party_count = 0;
  int most_size = 0;
  /// Whether the input's rows are tokens, and not choices.
  bool reads_tokens = false;
  ExpertSteps weights;
  ExpertSteps values;
};

/// No party may be larger.
int most_tile_rows(const ProjectionProblem& problem, const Picks& picks);

/// Every part has all of the problem's rows.
void launch_projections(const ProjectionProblem& problem, const Picks& picks, Queue& queue);

}  // namespace gemcut::cuda
