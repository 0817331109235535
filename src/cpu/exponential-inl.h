// The exponential that a softmax needs. Compiled once per Highway target, hence the odd guard.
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

}  // namespace gemcut::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
