// Internal: activations, losses, their gradients and special functions, on host memory. They
// belong to the fast tier. A result never depends on its position in the array, or on other rows.
#pragma once

#include <array>
#include <cstdint>

#include "gemcut/context.h"
#include "gemcut/detail/export.h"
#include "gemcut/view.h"

namespace gemcut::detail {

/// The formulas call the inputs x and y, and the parameters p and q.
enum class Curve : std::uint8_t {
  gelu,      ///< In the form that uses tanh.
  softplus,  ///< log(1 + exp(p x)) / p, or x where p x is above q.
  mish,      ///< x tanh(log(1 + exp(x)))
  elu,       ///< p (exp(x) - 1) where x is negative, and else q x.
  tanh,
  decay,  ///< exp(-|x|)
  // From here to `x_log1p_y`, curves are computed in float64.
  asin,
  acos,
  atan,
  sinh,
  cosh,
  asinh,
  acosh,
  sinc,       ///< sin(pi x) / (pi x)
  log_gamma,  ///< log(|gamma(x)|)
  digamma,    ///< The slope of `log_gamma`.
  // The following have two inputs.
  x_log_y,        ///< x log(y), which is zero if x is, unless y is a NaN.
  x_log1p_y,      ///< The same with log(1 + y).
  log_sigmoid,    ///< -log(1 + exp(-x)), given the `decay` of x as y.
  gelu_gradient,  ///< y times the slope of `gelu` at x.
  mish_gradient,  ///< y times the slope of `mish` at x.
  log_add_exp,    ///< log(exp(x) + exp(y))
  margin_loss,    ///< log(1 + exp(-x y))
  logit_loss,     ///< The binary cross entropy of a logit x, for a target y.
  /// The same for a probability x, with logarithms of at least -100. An x or y outside [0, 1] is
  /// an error of kind `out_of_range`, and the output may then have been written.
  probability_loss,
};

constexpr bool has_two_inputs(Curve curve) { return curve >= Curve::x_log_y; }

/// The views are float16, bfloat16 or float32, and the inputs are broadcast to the output. `y` is
/// null for a curve of one input.
GEMCUT_API void map_curve(Curve curve, std::array<float, 2> parameters, const View& x,
                          const View* y, const View& output, const Context& context);

inline constexpr int kLongestGradientRow = 15;

/// The gradient of a softmax's input, from its output and that output's gradient. The views are
/// contiguous float32 matrices of one shape, with rows of up to `kLongestGradientRow`.
GEMCUT_API void softmax_gradient(const View& gradient, const View& output, bool takes_log,
                                 const View& result, const Context& context);

}  // namespace gemcut::detail
