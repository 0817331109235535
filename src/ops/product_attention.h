#pragma once

#include <string_view>

#include "problems/product.h"

namespace gemcut {

inline bool is_mask_for(DType mask, DType queries) {
  return mask == DType::boolean || mask == DType::float32 || mask == queries;
}

/// Checks the arguments of `attend`.
AttentionProblem attention_problem(std::string_view op, const View& queries, const View& keys,
                                   const View& values, const View& output,
                                   const AttentionOptions& options);

}  // namespace gemcut
