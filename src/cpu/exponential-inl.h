// The exponential that softmaxes and activations need. Compiled once per Highway target, hence the
// odd guard.
#if defined(GEMCUT_CPU_EXPONENTIAL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GEMCUT_CPU_EXPONENTIAL_INL_H
#undef GEMCUT_CPU_EXPONENTIAL_INL_H
#else
#define GEMCUT_CPU_EXPONENTIAL_INL_H
#endif

#include <hwy/highway.h>

#include <array>
#include <limits>
#include <numbers>

HWY_BEFORE_NAMESPACE();
namespace gemcut::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// The terms of the Taylor series that are needed for arguments of up to half of ln 2.
template <class T>
inline constexpr auto kInverseFactorials = [] {
  std::array<T, sizeof(T) == 4 ? 8 : 14> terms{};
  double term = 1;
  for (std::size_t i = 0; i < terms.size(); term /= static_cast<double>(++i))
    terms[i] = static_cast<T>(term);
  return terms;
}();

/// For x up to zero, within a unit in the last place. Highway's own turns a NaN into zero.
template <class D>
HWY_INLINE hn::Vec<D> exp_up_to_zero(D d, hn::Vec<D> x) {
  using T = hn::TFromD<D>;
  using Limits = std::numeric_limits<T>;
  constexpr int kFractionBits = Limits::digits - 1;
  constexpr T kLn2High = T{45426} / 65536;  // Its products with an exponent are exact.
  constexpr auto kLn2Low = static_cast<T>(0x1.7f7d1cf79abcap-20);
  constexpr T kLeast = (Limits::min_exponent - Limits::digits - 1) * std::numbers::ln2_v<T>;
  // The power of two is made 2^64 too large, so that it is never subnormal. Adding this number
  // rounds to an integer, and leaves that power's exponent in the low bits.
  constexpr T kRounder = (std::int64_t{3} << (kFractionBits - 1)) + Limits::max_exponent - 1 + 64;

  // An underflow takes some processors a hundred cycles, and masks would cause many.
  const auto vanishes = hn::Lt(x, hn::Set(d, kLeast));
  x = hn::IfThenZeroElse(vanishes, x);
  const auto biased = hn::MulAdd(x, hn::Set(d, std::numbers::log2e_v<T>), hn::Set(d, kRounder));
  const auto whole = hn::Sub(biased, hn::Set(d, kRounder));
  const auto rest =
      hn::NegMulAdd(whole, hn::Set(d, kLn2Low), hn::NegMulAdd(whole, hn::Set(d, kLn2High), x));
  constexpr auto& kTerms = kInverseFactorials<T>;
  constexpr T kExcess = 0x1p-64;
  auto series = hn::Set(d, kTerms.back() * kExcess);
#pragma GCC unroll 16
  for (int i = static_cast<int>(kTerms.size()) - 2; i >= 0; --i)
    series = hn::MulAdd(series, rest, hn::Set(d, kTerms[i] * kExcess));
  const auto power = hn::ShiftLeft<kFractionBits>(hn::BitCast(hn::RebindToUnsigned<D>(), biased));
  return hn::IfThenZeroElse(vanishes, hn::Mul(series, hn::BitCast(d, power)));
}

/// exp(-|x|), but zero for a large positive x, where the curves that use it don't need it. That
/// avoids subnormal numbers, which are slow.
template <class D>
HWY_INLINE hn::Vec<D> left_decay_of(D d, hn::Vec<D> x) {
  return exp_up_to_zero(d, hn::Neg(hn::IfThenElse(x > hn::Set(d, 32), hn::Inf(d), hn::Abs(x))));
}

/// GELU's tanh form is x times the sigmoid of x (kGeluLinear + kGeluCubic x^2).
inline constexpr auto kGeluLinear =
    static_cast<float>(2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi);
inline constexpr float kGeluCubic = kGeluLinear * 0.044715F;

template <class D>
HWY_INLINE hn::Vec<D> gelu_decay_of(D d, hn::Vec<D> x) {
  return left_decay_of(d, x * hn::MulAdd(x * x, hn::Set(d, kGeluCubic), hn::Set(d, kGeluLinear)));
}

template <class D>
HWY_INLINE hn::Vec<D> gelu_tanh_of(D d, hn::Vec<D> x) {
  const auto e = gelu_decay_of(d, x);
  return hn::IfThenElse(x < hn::Zero(d), x * e, x) / (e + hn::Set(d, 1));
}

}  // namespace gemcut::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
