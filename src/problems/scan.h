#pragma once

#include <cstdint>

#include "core/floats.h"
#include "gemcut/view.h"

namespace gemcut {

/// Both arrays are row-major, of sizes (sheets, length, columns), and not empty.
struct RunningProblem {
  Device device;
  bool is_product;
  DType dtype;
  DType output_dtype;
  const void* input;
  void* output;
  std::int64_t sheets;
  std::int64_t length;
  std::int64_t columns;
  int tree_block;  ///< 0 unless there is one column of floats.
};

}  // namespace gemcut
