// Each activation is written in terms of exp(-|x|), which can't overflow. So it needs one
// exponential and at most one logarithm or division, and stays accurate far out in both tails.

#include "cpu/activation/vector_kernels.h"

#include <algorithm>
#include <bit>
#include <numbers>

#include "cpu/highway_targets.h"
#include "gemcut/error.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/activation/vector_kernels.cpp"
#include <hwy/foreach_target.h>
// Highway's other headers must follow that one.
#include <hwy/highway.h>

#include "cpu/activation/special-inl.h"
#include "cpu/exponential-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gemcut::cpu::HWY_NAMESPACE {
namespace {

using detail::Curve;
using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;
using Words = hn::RebindToSigned<D>;

HWY_INLINE V all(float number) { return hn::Set(D(), number); }
HWY_INLINE V decay_of(V x) { return exp_up_to_zero(D(), hn::Neg(hn::Abs(x))); }
HWY_INLINE V positive_part(V x) { return hn::IfThenZeroElse(x < all(0), x); }
HWY_INLINE V negative_part(V x) { return hn::IfThenElseZero(x < all(0), x); }

/// x + x^2 p(x), for the terms of p from the highest power down. The square itself is never made,
/// since an underflow is slow.
template <std::size_t Size>
HWY_INLINE V series(V x, const std::array<float, Size>& terms) {
  V sum = all(terms[0]);
#pragma GCC unroll 16
  for (std::size_t i = 1; i < Size; ++i) sum = hn::MulAdd(sum, x, all(terms[i]));
  return hn::MulAdd(sum * x, x, x);
}

/// log(whole + part), for a `whole` of 0 or 1 and a positive, normal sum. That sum only chooses a
/// power of two, so its rounding does no harm. `extra` is added to the power's exponent.
HWY_INLINE V log_of_sum(V whole, V part, float extra = 0) {
  // Fitted to (log(1 + f) - f) / f^2, which puts the logarithm off by under 5e-9 of itself.
  constexpr std::array kTerms{-0.0762307197F, 0.129055217F,  -0.132429853F,
                              0.141816318F,   -0.166090563F, 0.200019851F,
                              -0.250015855F,  0.333333254F,  -0.499999881F};
  constexpr auto kRootOfHalf = std::bit_cast<std::int32_t>(std::numbers::sqrt2_v<float> / 2);
  const auto exponent =
      hn::ShiftRight<23>(hn::BitCast(Words(), whole + part) - hn::Set(Words(), kRootOfHalf));
  const V scale = hn::BitCast(D(), hn::ShiftLeft<23>(hn::Set(Words(), 127) - exponent));
  const V f = hn::MulAdd(part, scale, hn::MulSub(whole, scale, all(1)));
  return hn::MulAdd(hn::ConvertTo(D(), exponent) + all(extra), all(std::numbers::ln2_v<float>),
                    series(f, kTerms));
}

/// log(1 + e), for e up to 1. A tiny e is its own answer, which keeps subnormals out of the series.
HWY_INLINE V log1p_of(V e) {
  const auto is_tiny = e < all(0x1p-26F);
  return hn::IfThenElse(is_tiny, e, log_of_sum(all(1), hn::IfThenZeroElse(is_tiny, e)));
}

/// exp(x) - 1 for x up to zero, with no cancellation near zero.
HWY_INLINE V expm1_up_to_zero(V x) {
  constexpr std::array kTerms{1 / 40320.0F, 1 / 5040.0F, 1 / 720.0F, 1 / 120.0F,
                              1 / 24.0F,    1 / 6.0F,    1 / 2.0F};
  constexpr float kLn2High = 45426.0F / 65536;  // Its products with an exponent are exact.
  constexpr auto kLn2Low = static_cast<float>(std::numbers::ln2 - kLn2High);
  // Adding this rounds to an integer, and leaves the exponent of that power of two in the low bits.
  constexpr float kRounder = (3 << 22) + 127;
  x = hn::IfThenElse(x < all(-20), all(-20), x);
  const V biased = hn::MulAdd(x, all(std::numbers::log2e_v<float>), all(kRounder));
  const V whole = biased - all(kRounder);
  const V rest = hn::NegMulAdd(whole, all(kLn2Low), hn::NegMulAdd(whole, all(kLn2High), x));
  const V power = hn::BitCast(D(), hn::ShiftLeft<23>(hn::BitCast(Words(), biased)));
  return hn::MulAdd(power, series(rest, kTerms), power - all(1));
}

/// tanh(log(1 + exp(x))) is `top / (top + gap)`, given e = exp(-|x|).
struct MishFraction {
  V top;
  V gap;
};

HWY_INLINE MishFraction mish_fraction(V x, V e) {
  const V twice = e + e;
  return {hn::IfThenElse(x < all(0), hn::MulAdd(e, e, twice), twice + all(1)),
          hn::IfThenElse(x < all(0), all(2), twice * e)};
}

HWY_INLINE V loss_of_probability(V x, V y) {
  const auto is_fraction = [](V each) HWY_ATTR { return hn::And(each >= all(0), each <= all(1)); };
  if (!hn::AllTrue(D(), hn::And(is_fraction(x), is_fraction(y))))
    throw Error(Error::Kind::out_of_range, "map_curve: a probability is outside [0, 1]");
  // The factor makes a subnormal number normal. A zero then gets a logarithm below -100.
  const V of_x = hn::Max(log_of_sum(all(0), x * all(0x1p24F), -24), all(-100));
  const V of_rest = hn::IfThenElse(x == all(1), all(-100), log_of_sum(all(1), hn::Neg(x)));
  return hn::MulSub(y - all(1), of_rest, y * of_x);
}

template <Curve Kind>
HWY_INLINE V at(V x, [[maybe_unused]] V y, [[maybe_unused]] V p, [[maybe_unused]] V q) {
  using enum Curve;
  if constexpr (Kind >= asin && Kind <= x_log1p_y) {
    const special::D wide;
    const hn::Half<D> half;
    const auto lower = special::at<Kind>(hn::PromoteLowerTo(wide, x), hn::PromoteLowerTo(wide, y));
    const auto upper = special::at<Kind>(hn::PromoteUpperTo(wide, x), hn::PromoteUpperTo(wide, y));
    return hn::Combine(D(), hn::DemoteTo(half, upper), hn::DemoteTo(half, lower));
  }
  if constexpr (Kind == gelu) return gelu_tanh_of(D(), x);
  if constexpr (Kind == gelu_gradient) {
    const V e = gelu_decay_of(D(), x);
    const V top = hn::IfThenElse(x < all(0), e, all(1));
    const V inverse = all(1) / (e + all(1));
    const V slope = hn::MulAdd(x * x, all(3 * kGeluCubic), all(kGeluLinear));
    return y * inverse * hn::MulAdd(x * e * inverse, slope, top);
  }
  if constexpr (Kind == mish || Kind == mish_gradient) {
    const V e = left_decay_of(D(), x);
    const auto [top, gap] = mish_fraction(x, e);
    if constexpr (Kind == mish) return x * (top / (top + gap));
    const V inverse = all(1) / (top + gap);
    const V rise = all(4) * hn::MulAdd(e, e, e) * hn::IfThenElse(x < all(0), all(1), e);
    return y * inverse * hn::MulAdd(x * rise, inverse, top);
  }
  if constexpr (Kind == softplus) {
    const V scaled = x * p;
    if (hn::AllTrue(D(), scaled > q)) return x;
    return hn::IfThenElse(scaled > q, x,
                          (positive_part(scaled) + log1p_of(left_decay_of(D(), scaled))) / p);
  }
  if constexpr (Kind == elu) {
    if (hn::AllFalse(D(), x < all(0))) return q * x;
    return hn::IfThenElse(x < all(0), p * expm1_up_to_zero(negative_part(x)), q * x);
  }
  if constexpr (Kind == tanh) {
    const V below_one = expm1_up_to_zero(hn::Abs(x) * all(-2));
    return hn::CopySign(below_one / (below_one + all(2)), x);
  }
  if constexpr (Kind == log_sigmoid) return negative_part(x) - log1p_of(y);
  if constexpr (Kind == decay) return decay_of(x);
  // The difference of two equal infinities would be a NaN.
  if constexpr (Kind == log_add_exp)
    return hn::IfThenElse(x < y, y, x) + log1p_of(decay_of(hn::IfThenZeroElse(x == y, x - y)));
  if constexpr (Kind == margin_loss) return log1p_of(decay_of(x * y)) - negative_part(x * y);
  if constexpr (Kind == logit_loss)
    return hn::MulSub(all(1) - y, x, negative_part(x)) + log1p_of(decay_of(x));
  if constexpr (Kind == probability_loss) return loss_of_probability(x, y);
}

template <Curve Kind>
void compute(const void* first, const void* second, std::uint64_t third, void* result,
             std::int64_t count) {
  const D d;
  constexpr std::int64_t kLanes = hn::MaxLanes(d);
  const auto [p, q] = std::bit_cast<std::array<float, 2>>(third);
  const auto* const x = static_cast<const float*>(first);
  const auto* const y = has_two_inputs(Kind) ? static_cast<const float*>(second) : x;
  auto* const results = static_cast<float*>(result);
  for (std::int64_t i = 0; i < count; i += kLanes) {
    const bool is_whole = i + kLanes <= count;
    const auto load = [&](const float* line) HWY_ATTR {
      return is_whole ? hn::LoadU(d, line + i) : hn::LoadN(d, line + i, count - i);
    };
    const V own = at<Kind>(load(x), load(y), all(p), all(q));
    is_whole ? hn::StoreU(own, d, results + i) : hn::StoreN(own, d, results + i, count - i);
  }
}

/// In float64, since a gradient may be far smaller than its terms. Only the rows' sums know where a
/// row ends, so short rows still fill the vectors.
template <bool TakesLog>
void softmax_gradient(const float* gradient, const float* output, float* result, std::int64_t rows,
                      std::int64_t length) {
  const hn::ScalableTag<double> d;
  constexpr int kLanes = hn::MaxLanes(d);
  constexpr int kBlock = 512;
  HWY_ALIGN std::array<double, kBlock> shares{};
  HWY_ALIGN std::array<double, kBlock + kLanes> totals;
  for (std::int64_t left = rows * length, count = 0; left > 0; left -= count) {
    count = std::min(left, kBlock / length * length);
    std::copy_n(output, count, shares.begin());
    for (int i = 0; TakesLog && i < count; i += kLanes)
      hn::Store(exp_up_to_zero(d, hn::LoadN(d, &shares[i], count - i)), d, &shares[i]);
    for (std::int64_t first = 0; first < count; first += length) {
      double total = 0;
      for (std::int64_t i = first; i < first + length; ++i)
        total += TakesLog ? gradient[i] : gradient[i] * shares[i];
      for (std::int64_t i = first; i < first + length; i += kLanes)
        hn::StoreU(hn::Set(d, total), d, &totals[i]);
    }
    for (int i = 0; i < count; ++i) {
      result[i] = static_cast<float>(TakesLog ? gradient[i] - shares[i] * totals[i]
                                              : shares[i] * (gradient[i] - totals[i]));
    }
    gradient += count;
    output += count;
    result += count;
  }
}

constexpr std::array<SoftmaxGradient, 2> kSoftmaxGradients{softmax_gradient<false>,
                                                           softmax_gradient<true>};

Compute choose(Curve curve) {
  constexpr auto kKernels = []<int... Kinds>(std::integer_sequence<int, Kinds...>) {
    return std::array<Compute, sizeof...(Kinds)>{compute<static_cast<Curve>(Kinds)>...};
  }(std::make_integer_sequence<int, static_cast<int>(Curve::probability_loss) + 1>());
  return kKernels.at(static_cast<int>(curve));
}

}  // namespace
}  // namespace gemcut::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gemcut::cpu {

Compute kernel_for(detail::Curve curve, Isa isa) { return GEMCUT_FOR_ISA(isa, choose)(curve); }

SoftmaxGradient softmax_gradient_for(bool takes_log, Isa isa) {
  return GEMCUT_FOR_ISA(isa, kSoftmaxGradients)->at(takes_log ? 1 : 0);
}

}  // namespace gemcut::cpu
#endif
