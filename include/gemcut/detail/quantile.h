// Internal: quantiles with the roundings of a particular PyTorch, and with what its gradient needs.
#pragma once

#include "gemcut/select.h"

namespace gemcut::detail {

struct QuantileCall {
  /// The fractions; if null, `single_q`.
  const View* q = nullptr;
  double single_q = 0;

  /// Any of these may be null, but not all. The indices are those of the elements that the
  /// quantile lies between.
  const View* values = nullptr;
  const View* lower_indices = nullptr;
  const View* upper_indices = nullptr;

  bool ranks_in_float32 = false;
  bool fuses_multiply_add = true;
};

GEMCUT_API void quantile(const View& input, const QuantileCall& call,
                         const QuantileOptions& options, const Context& context);

}  // namespace gemcut::detail
