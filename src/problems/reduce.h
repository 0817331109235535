// The row-wise problem of the reduce and normalize families: fold each row into a few numbers, work
// out its results from those, and perhaps rewrite the row with them.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/loop.h"
#include "core/numbers.h"

namespace gemcut {

enum class Fold : std::uint8_t {
  sum,
  product,
  magnitudes,
  squares,
  powers,
  nonzeros,
  greatest_magnitude,
  least_magnitude,
  moments,       ///< Sums of `x - center` and of its square, for a center near the mean.
  exponentials,  ///< The sum of `exp(x - center)`, where the center is the greatest element.
};

enum class Finish : std::uint8_t {
  quotient,
  square_root,
  root,
  variance,
  deviation,
  log_sum_exp,
  log_sum_and_center,
  // These rewrite the row.
  softmax,
  softmax_or_zeros,
  log_softmax,
  standard,
  root_mean_square,
};

GEMCUT_PORTABLE constexpr bool has_center(Fold fold) { return fold >= Fold::moments; }
GEMCUT_PORTABLE constexpr bool rewrites(Finish finish) { return finish >= Finish::softmax; }
GEMCUT_PORTABLE constexpr bool exponentiates(Finish finish) {
  return finish == Finish::softmax || finish == Finish::softmax_or_zeros;
}

struct Recipe {
  Fold fold;
  Finish finish;
  double divisor = 1;
  double exponent = 1;
  double epsilon = 0;
};

/// No row is empty, and there is at least one.
struct RowwiseProblem {
  enum Operand : std::uint8_t { kInput, kOutput, kAffine, kResult, kOperands };

  Device device;
  Recipe recipe;
  /// If so, `elements` has an axis for each dimension, the last one first, and the order of a row's
  /// operations may depend on their sizes alone.
  bool is_invariant;
  Loop<kOperands> rows;
  Loop<kOperands> elements;

  const void* input;
  void* output;        ///< If the finish rewrites rows.
  const void* weight;  ///< These four may be null.
  const void* bias;
  void* results;
  void* others;
  DType dtype;
  DType lanes;  ///< What sums are kept in, on the host.
  DType output_dtype;
  DType affine_dtype;
  DType result_dtype;
};

/// Some of a row's elements, folded. A fold with no center uses only `sum`.
template <class Real>
struct Folded {
  Real center;
  Real sum;
  Real squares;
};

template <class Real>
GEMCUT_PORTABLE Real joined(Fold fold, Real a, Real b) {
  if (fold == Fold::product) return a * b;
  if (fold == Fold::greatest_magnitude) return a > b || std::isnan(a) ? a : b;
  if (fold == Fold::least_magnitude) return a < b || std::isnan(a) ? a : b;
  return a + b;
}

/// Equal infinities are no distance apart, so a masked stretch of a row brings in no NaN.
template <class Real>
GEMCUT_PORTABLE Real exp_of_difference(Real number, Real center) {
  return number == center ? 1 : std::exp(number - center);
}

/// The same `count` elements, about another center.
template <class Real>
GEMCUT_PORTABLE Folded<Real> recentered(Fold fold, Folded<Real> own, Real count, Real center) {
  if (fold == Fold::exponentials)
    return {center, own.sum * exp_of_difference(own.center, center), 0};
  const Real shift = own.center - center;
  const Real sum = own.sum + count * shift;
  return {center, sum, own.squares + shift * (own.sum + sum)};
}

template <class Real>
GEMCUT_PORTABLE Folded<Real> merged(Fold fold, Folded<Real> a, Real a_count, Folded<Real> b,
                                    Real b_count) {
  if (!has_center(fold)) return {0, joined(fold, a.sum, b.sum), 0};
  const Real greater = a.center > b.center ? a.center : b.center;
  const Real center = fold == Fold::moments
                          ? a.center + (b.center - a.center) * (b_count / (a_count + b_count))
                          : greater;
  a = recentered(fold, a, a_count, center);
  b = recentered(fold, b, b_count, center);
  return {center, a.sum + b.sum, a.squares + b.squares};
}

/// A row is rewritten as `exp(x - center) * scale`, or else as `(x - center) * scale + shift`.
template <class Real>
struct Outcome {
  Real result = 0;
  Real other = 0;
  Real center = 0;
  Real scale = 1;
  Real shift = -0.0F;
};

/// The outcome's center is a `Lane`, and its shift makes up for that rounding.
template <class Lane, class Real>
GEMCUT_PORTABLE Outcome<Real> outcome_of(Finish finish, const Recipe& recipe, Folded<Real> row,
                                         Real count) {
  const auto divisor = static_cast<Real>(recipe.divisor);
  const auto epsilon = static_cast<Real>(recipe.epsilon);
  const Real offset = row.sum * (1 / count);
  const Real spread = row.squares - row.sum * offset;
  // Any two different elements make a greater spread than this, so a smaller one is only rounding.
  const Real least_gap = row.center * (sizeof(Lane) == 4 ? 0x1p-26F : 0x1p-55F);
  const Real variance = (spread < least_gap * least_gap ? 0 : spread) / divisor;
  const Real nan_if_infinite = row.center * 0;
  Outcome<Real> outcome;
  switch (finish) {
    case Finish::quotient:
      outcome.result = divisor == 1 ? row.sum : row.sum / divisor;
      break;
    case Finish::square_root:
      outcome.result = std::sqrt(row.sum);
      break;
    case Finish::root:
      outcome.result = static_cast<Real>(std::pow(double{row.sum}, 1 / recipe.exponent));
      break;
    case Finish::variance:
    case Finish::deviation:
      outcome.result = finish == Finish::variance ? variance : std::sqrt(variance);
      outcome.other = row.center + offset;
      break;
    case Finish::log_sum_exp:
      outcome.result = row.center + std::log(row.sum);
      break;
    case Finish::log_sum_and_center:
      outcome.result = std::log(row.sum) + nan_if_infinite;
      outcome.other = row.center;
      break;
    case Finish::softmax:
    case Finish::softmax_or_zeros: {
      const bool is_zeroed = finish == Finish::softmax_or_zeros && row.center == -HUGE_VALF;
      outcome.center = is_zeroed ? 0 : row.center;
      outcome.scale = 1 / row.sum + (is_zeroed ? 0 : nan_if_infinite);
      break;
    }
    case Finish::log_softmax:
      outcome.center = row.center;
      outcome.shift = nan_if_infinite - std::log(row.sum);
      break;
    case Finish::standard:
      outcome.result = outcome.scale = 1 / std::sqrt(variance + epsilon);
      outcome.other = row.center + offset;
      outcome.center = static_cast<Lane>(row.center);
      outcome.shift = (outcome.center - row.center - offset) * outcome.scale;
      break;
    case Finish::root_mean_square:
      outcome.result = outcome.scale = 1 / std::sqrt(row.sum / divisor + epsilon);
      break;
  }
  return outcome;
}

}  // namespace gemcut
