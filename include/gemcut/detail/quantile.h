// Internal: quantiles with the roundings of a particular PyTorch, and with what its gradient needs.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string_view>

#include "gemcut/select.h"

namespace gemcut::detail {

/// PyTorch and NumPy use the same names.
inline std::optional<Interpolation> interpolation_named(std::string_view name) {
  constexpr std::array<std::string_view, 5> kNames{"linear", "lower", "higher", "nearest",
                                                   "midpoint"};
  const auto* const match = std::ranges::find(kNames, name);
  if (match == kNames.end()) return std::nullopt;
  return static_cast<Interpolation>(match - kNames.begin());
}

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
  /// Whether a midpoint is the plain mean, as NumPy's median is. Infinities then stay.
  bool takes_mean = false;
};

GEMCUT_API void quantile(const View& input, const QuantileCall& call,
                         const QuantileOptions& options, const Context& context);

}  // namespace gemcut::detail
