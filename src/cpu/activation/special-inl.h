// Special functions of float32 numbers. Stock's are slow but rounded almost perfectly, so these are
// computed in float64. Compiled once per Highway target, hence the odd guard.
#if defined(GEMCUT_CPU_ACTIVATION_SPECIAL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GEMCUT_CPU_ACTIVATION_SPECIAL_INL_H
#undef GEMCUT_CPU_ACTIVATION_SPECIAL_INL_H
#else
#define GEMCUT_CPU_ACTIVATION_SPECIAL_INL_H
#endif

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include <cmath>
#include <numbers>

#include "cpu/exponential-inl.h"
#include "gemcut/detail/activation.h"

HWY_BEFORE_NAMESPACE();
namespace gemcut::cpu::HWY_NAMESPACE::special {

using D = hn::ScalableTag<double>;
using V = hn::Vec<D>;
using std::numbers::pi;

/// The series for the gamma functions are used from this argument on.
inline constexpr int kLeastLarge = 6;

HWY_INLINE V all(double number) { return hn::Set(D(), number); }
HWY_INLINE V choose(hn::Mask<D> mask, V yes, V no) { return hn::IfThenElse(mask, yes, no); }

/// The terms go from the highest power down.
template <class... Terms>
HWY_INLINE V polynomial(V x, double first, Terms... terms) {
  V sum = all(first);
  ((sum = hn::MulAdd(sum, x, all(terms))), ...);
  return sum;
}

/// Highway's logarithms are right only for positive, finite numbers.
HWY_INLINE V logarithm_of(V argument, V usual) {
  const V of_others = choose(argument == all(0), all(-HUGE_VAL), all(NAN));
  return choose(argument > all(0), choose(hn::IsInf(argument), argument, usual), of_others);
}
HWY_INLINE V log(V x) { return logarithm_of(x, hn::Log(D(), x)); }
HWY_INLINE V log1p(V x) { return logarithm_of(x + all(1), hn::Log1p(D(), x)); }

/// For x from -1/2 to 1/2.
HWY_INLINE V sin_pi(V x) {
  const V angle = x * all(pi);
  return angle * polynomial(angle * angle, 1 / 355687428096000.0, -1 / 1307674368000.0,
                            1 / 6227020800.0, -1 / 39916800.0, 1 / 362880.0, -1 / 5040.0, 1 / 120.0,
                            -1 / 6.0, 1.0);
}

/// x (x + 1) ... (x + kLeastLarge - 1), and its slope.
struct Rising {
  V product;
  V slope;
};

HWY_INLINE Rising rising_from(V x) {
  Rising own{x, all(1)};
#pragma GCC unroll 8
  for (int i = 1; i < kLeastLarge; ++i)
    own = {own.product * (x + all(i)), hn::MulAdd(own.slope, x + all(i), own.product)};
  return own;
}

/// Stirling's series, after a step up by the recurrence. A negative x is reflected.
HWY_INLINE V log_gamma(V x) {
  const V size = hn::Abs(x);
  const V large = size + all(kLeastLarge);
  const V inverse = all(1) / large;
  const V tail = inverse * polynomial(inverse * inverse, 1 / 156.0, -691 / 360360.0, 1 / 1188.0,
                                      -1 / 1680.0, 1 / 1260.0, -1 / 360.0, 1 / 12.0);
  constexpr double kLogOfRootOfTwoPi = 0.91893853320467274;
  const V of_large =
      hn::MulSub(large - all(0.5), hn::Log(D(), large), large - tail - all(kLogOfRootOfTwoPi));
  V divisor = rising_from(size).product;
  if (!hn::AllFalse(D(), x < all(0))) {
    const V sine = sin_pi(hn::Abs(x - hn::Round(x)));
    divisor = choose(x < all(0), divisor * all(pi) / (size * sine), divisor);
  }
  const V gap = log(divisor) - of_large;
  // The two terms cancel at the zeros, 1 and 2, so a short series takes over there.
  const V from_one = x - all(1);
  const V from_two = x - all(2);
  constexpr double kCurve = pi * pi / 12;
  using std::numbers::egamma;
  V own = choose(x < all(0), gap, hn::Neg(gap));
  own = choose(hn::Abs(from_one) < all(0x1p-14), polynomial(from_one, kCurve, -egamma, 0.0), own);
  own = choose(hn::Abs(from_two) < all(0x1p-14),
               polynomial(from_two, kCurve - 0.5, 1 - egamma, 0.0), own);
  return choose(hn::IsInf(x), size, own);
}

HWY_INLINE V digamma(V x) {
  const V size = choose(x < all(0), all(1) - x, x);
  const V large = size + all(kLeastLarge);
  const V inverse = all(1) / large;
  const V tail = polynomial(inverse * inverse, 1 / 12.0, -691 / 32760.0, 1 / 132.0, -1 / 240.0,
                            1 / 252.0, -1 / 120.0, 1 / 12.0, 0.0);
  const auto [product, slope] = rising_from(size);
  V own = hn::NegMulAdd(inverse, all(0.5), hn::Log(D(), large)) - tail - slope / product;
  if (!hn::AllFalse(D(), x < all(0))) {
    const V rest = x - hn::Round(x);
    const V cotangent = sin_pi(all(0.5) - hn::Abs(rest)) / sin_pi(rest);
    const V reflected = choose(rest == all(0), all(NAN), hn::NegMulAdd(cotangent, all(pi), own));
    own = choose(x < all(0), reflected, own);
  }
  return choose(x == all(HUGE_VAL), x, own);
}

template <detail::Curve Kind>
HWY_INLINE V at(V x, [[maybe_unused]] V y) {
  using detail::Curve;
  const V size = hn::Abs(x);
  if constexpr (Kind == Curve::asin) return choose(size <= all(1), hn::Asin(D(), x), all(NAN));
  if constexpr (Kind == Curve::acos) return choose(size <= all(1), hn::Acos(D(), x), all(NAN));
  if constexpr (Kind == Curve::atan) return choose(hn::IsNaN(x), x, hn::Atan(D(), x));
  if constexpr (Kind == Curve::sinh || Kind == Curve::cosh) {
    // Both overflow float32 before this limit.
    const V decay = exp_up_to_zero(D(), hn::Neg(choose(size > all(100), all(100), size)));
    const V half = all(0.5) / decay;
    if (Kind == Curve::cosh) return hn::MulAdd(decay, all(0.5), half);
    return choose(size < all(0x1p-14), x, hn::CopySign(hn::NegMulAdd(decay, all(0.5), half), x));
  }
  if constexpr (Kind == Curve::asinh) {
    const V own = log(size + hn::Sqrt(hn::MulAdd(x, x, all(1))));
    return choose(size < all(0x1p-14), x, hn::CopySign(own, x));
  }
  if constexpr (Kind == Curve::acosh)
    return choose(x < all(1), all(NAN), log(x + hn::Sqrt(hn::Abs(hn::MulSub(x, x, all(1))))));
  if constexpr (Kind == Curve::sinc) {
    const V whole = hn::Round(x);
    const V half = whole * all(0.5);
    const V own = sin_pi(x - whole) / (x * choose(half == hn::Round(half), all(pi), all(-pi)));
    return choose(x == all(0), all(1), own);
  }
  if constexpr (Kind == Curve::log_gamma) return log_gamma(x);
  if constexpr (Kind == Curve::digamma) return digamma(x);
  if constexpr (Kind == Curve::x_log_y || Kind == Curve::x_log1p_y) {
    const V own = x * (Kind == Curve::x_log_y ? log(y) : log1p(y));
    return hn::IfThenZeroElse(hn::AndNot(hn::IsNaN(y), x == all(0)), own);
  }
}

}  // namespace gemcut::cpu::HWY_NAMESPACE::special
HWY_AFTER_NAMESPACE();

#endif
