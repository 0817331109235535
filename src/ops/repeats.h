// Rows that an expanded input repeats have equal results, so only the first is worth solving.
#pragma once

#include <array>
#include <functional>

#include "gemcut/context.h"
#include "gemcut/view.h"

namespace gemcut {

/// Views of the input's rank. Null stands for a result that the call doesn't have.
using RowResults = std::array<const View*, 3>;

/// Has `solve` work on the first part of the views along `dim`, and copies that part's results.
void solve_first_and_copy(const View& input, const RowResults& results, int dim,
                          const Context& context,
                          const std::function<void(const View&, const RowResults&)>& solve);

/// Does so if the input is expanded along a dimension that the results keep, other than `row_dim`,
/// and is large enough to repay the copy. Returns whether it did.
template <class Solve>
bool solve_repeated_rows(const View& input, const RowResults& results, int row_dim,
                         const Context& context, const Solve& solve) {
  if (input.element_count() < (input.device().kind == Device::Kind::cpu ? 1 << 12 : 1 << 22))
    return false;
  const Dims& sizes = (results[0] != nullptr ? results[0] : results[1])->sizes();
  for (int dim = 0; dim < input.rank(); ++dim) {
    if (dim == row_dim || input.strides()[dim] != 0 || sizes[dim] <= 2) continue;
    solve_first_and_copy(input, results, dim, context, solve);
    return true;
  }
  return false;
}

}  // namespace gemcut
