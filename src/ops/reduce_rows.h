// Makes row-wise problems, for the reduce and normalize families.
#pragma once

#include <bitset>
#include <optional>
#include <string_view>

#include "problems/reduce.h"

namespace gemcut {

/// Null stands for a view that the call doesn't have.
struct RowwiseViews {
  const View& input;
  std::bitset<kMaxRank> row_dims;
  const View* output = nullptr;
  const View* weight = nullptr;
  const View* bias = nullptr;
  const View* results = nullptr;
  const View* others = nullptr;
};

/// Checks the views. Sums are kept in the input's dtype, or float32 if that is narrower.
RowwiseProblem rowwise_problem(std::string_view op, const RowwiseViews& views, Recipe recipe,
                               bool is_invariant);

}  // namespace gemcut
