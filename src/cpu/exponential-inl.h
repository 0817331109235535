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

/// For arguments of up to half of ln 2, from the lowest power up. The float32 terms are fitted,
/// and off by 5e-9 of the result, or by 3e-6 if they are rough.
template <class T, bool IsRough>
inline constexpr auto kExpTerms = [] {
  if constexpr (IsRough) {
    return std::array{1.0F, 0.999966681F, 0.500030279F, 0.167877108F, 0.0415135175F};
  } else if constexpr (sizeof(T) == 4) {
    return std::array{1.0F,          1.0F,           0.49999994F,   0.166665196F,
                      0.0416683927F, 0.00836878084F, 0.00138144672F};
  } else {
    std::array<T, 14> terms{};
    double term = 1;
    for (std::size_t i = 0; i < terms.size(); term /= static_cast<double>(++i)) terms[i] = term;
    return terms;
  }
}();

/// For x up to zero whose result doesn't round to zero.
template <bool IsRough, class D>
HWY_INLINE hn::Vec<D> exp_in_range(D d, hn::Vec<D> x) {
  using T = hn::TFromD<D>;
  using Limits = std::numeric_limits<T>;
  constexpr int kFractionBits = Limits::digits - 1;
  // With a low part, this one's products with an exponent are exact.
  constexpr T kLn2High = IsRough ? std::numbers::ln2_v<T> : T{45426} / 65536;
  constexpr auto kLn2Low = static_cast<T>(0x1.7f7d1cf79abcap-20);
  // The power of two is made 2^64 too large, so that it is never subnormal. Adding this number
  // rounds to an integer, and leaves that power's exponent in the low bits.
  constexpr T kRounder = (std::int64_t{3} << (kFractionBits - 1)) + Limits::max_exponent - 1 + 64;

  const auto biased = hn::MulAdd(x, hn::Set(d, std::numbers::log2e_v<T>), hn::Set(d, kRounder));
  const auto whole = hn::Sub(biased, hn::Set(d, kRounder));
  auto rest = hn::NegMulAdd(whole, hn::Set(d, kLn2High), x);
  if constexpr (!IsRough) rest = hn::NegMulAdd(whole, hn::Set(d, kLn2Low), rest);
  constexpr auto& kTerms = kExpTerms<T, IsRough>;
  constexpr T kExcess = 0x1p-64;
  auto series = hn::Set(d, kTerms.back() * kExcess);
#pragma GCC unroll 16
  for (int i = static_cast<int>(kTerms.size()) - 2; i >= 0; --i)
    series = hn::MulAdd(series, rest, hn::Set(d, kTerms[i] * kExcess));
  const auto power = hn::ShiftLeft<kFractionBits>(hn::BitCast(hn::RebindToUnsigned<D>(), biased));
  return hn::Mul(series, hn::BitCast(d, power));
}

/// For x up to zero, within a unit in the last place. A rough one is for results that have 16 bits.
/// Highway's own turns a NaN into zero.
template <bool IsRough = false, class D>
HWY_INLINE hn::Vec<D> exp_up_to_zero(D d, hn::Vec<D> x) {
  using T = hn::TFromD<D>;
  using Limits = std::numeric_limits<T>;
  constexpr T kLeast = (Limits::min_exponent - Limits::digits - 1) * std::numbers::ln2_v<T>;
  // An underflow takes some processors a hundred cycles, and masks would cause many.
  const auto vanishes = hn::Lt(x, hn::Set(d, kLeast));
  return hn::IfThenZeroElse(vanishes, exp_in_range<IsRough>(d, hn::IfThenZeroElse(vanishes, x)));
}

/// The same for a term of a sum of one or more, in which a tiny term may as well be another.
template <bool IsRough, class D>
HWY_INLINE hn::Vec<D> exp_to_add(D d, hn::Vec<D> x) {
  const auto least = hn::Set(d, -80);
  // Only on x86 does the maximum keep a NaN in its second operand.
  return exp_in_range<IsRough>(
      d, HWY_ARCH_X86 ? hn::Max(least, x) : hn::IfThenElse(x < least, least, x));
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
