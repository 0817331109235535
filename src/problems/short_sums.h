#pragma once

#include <cstdint>

#include "gemcut/detail/short_sums.h"

namespace gemcut {

/// There is at least one row.
struct ShortSumProblem {
  Device device;
  DType dtype;
  const void* input;
  std::int64_t rows;
  int length;
  void* output;
};

}  // namespace gemcut
