#pragma once

#include "gemcut/detail/noise.h"

namespace gemcut {

/// The output is contiguous and not empty, and so are any probabilities.
struct NoiseProblem {
  const Distribution& distribution;
  detail::TorchState state;
  DType dtype;
  void* output;
  std::int64_t count;
};

}  // namespace gemcut
