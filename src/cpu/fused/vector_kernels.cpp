#include "cpu/fused/vector_kernels.h"

#include <algorithm>

#include "core/numbers.h"
#include "cpu/highway_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/fused/vector_kernels.cpp"
#include <hwy/foreach_target.h>
// Highway's other headers must follow that one.
#include <hwy/highway.h>

#include "cpu/exponential-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gemcut::cpu::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;
constexpr int kLanes = hn::MaxLanes(D());

/// The sum of `term(elements)`. Blocks keep the error of a long sum down.
template <class Term>
HWY_INLINE double sum_over(const float* input, std::int64_t count, const Term& term) {
  constexpr std::int64_t kBlock = 16 * kLanes;
  const D d;
  double total = 0;
  for (std::int64_t first = 0; first < count; first += kBlock) {
    V sum = hn::Zero(d);
    for (std::int64_t i = first; i < std::min(first + kBlock, count); i += kLanes) {
      V own = term(hn::LoadU(d, input + i));
      if (i + kLanes > count) own = hn::IfThenElseZero(hn::FirstN(d, count - i), own);
      sum = hn::Add(sum, own);
    }
    total += hn::ReduceSum(d, sum);
  }
  return total;
}

void standardize(const float* input, const NormLine& given, std::int64_t count, float* output) {
  const D d;
  const NormLine norm = given;
  const auto mean_of = [&](const auto& term) HWY_ATTR {
    return sum_over(input, count, term) / static_cast<double>(count);
  };
  // The mean is kept as two floats, since the rounding error of one would matter where the spread
  // is small.
  V mean = hn::Zero(d);
  V rest = mean;
  if (norm.centers) {
    mean = hn::Set(d, static_cast<float>(mean_of([](V own) HWY_ATTR { return own; })));
    rest = hn::Set(d, static_cast<float>(mean_of([&](V own) HWY_ATTR { return own - mean; })));
  }
  const double variance = mean_of([&](V own) HWY_ATTR {
    const V gap = own - mean - rest;
    return gap * gap;
  });
  const V scale = hn::Set(d, static_cast<float>(1 / std::sqrt(variance + norm.epsilon)));
  for (std::int64_t i = 0; i < count; i += kLanes) {
    V own = (hn::LoadU(d, input + i) - mean - rest) * scale;
    if (norm.weight != nullptr)
      own = own * (hn::LoadU(d, norm.weight + i) + hn::Set(d, norm.weight_offset));
    if (norm.bias != nullptr) own = own + hn::LoadU(d, norm.bias + i);
    hn::StoreU(own, d, output + i);
  }
}

void rotate(const float* input, const float* cosines, const float* sines, RotaryPairs pairs,
            std::int64_t count, float* output) {
  const D d;
  // Turns the elements in [first, end), each with its signed partner.
  const auto turn = [&](std::int64_t first, std::int64_t end, const auto& partners_at) HWY_ATTR {
    for (std::int64_t i = first; i < end; i += kLanes) {
      const V own = hn::MulAdd(hn::LoadU(d, input + i), hn::LoadU(d, cosines + i),
                               partners_at(i) * hn::LoadU(d, sines + i));
      i + kLanes <= end ? hn::StoreU(own, d, output + i) : hn::StoreN(own, d, output + i, end - i);
    }
  };
  if (pairs == RotaryPairs::neighbours) {
    return turn(0, count, [&](std::int64_t i) HWY_ATTR {
      const V swapped = hn::Reverse2(d, hn::LoadU(d, input + i));
      return hn::OddEven(swapped, hn::Neg(swapped));
    });
  }
  const std::int64_t half = count / 2;
  turn(0, half, [&](std::int64_t i) HWY_ATTR { return hn::Neg(hn::LoadU(d, input + half + i)); });
  turn(half, count, [&](std::int64_t i) HWY_ATTR { return hn::LoadU(d, input - half + i); });
}

HWY_INLINE V sigmoid(V x) {
  const D d;
  const V one = hn::Set(d, 1);
  const V small = exp_up_to_zero(d, hn::Neg(hn::Abs(x)));
  return hn::IfThenElse(hn::Lt(x, hn::Zero(d)), small, one) / (one + small);
}

/// The normal distribution's tail is its density's exponential times a polynomial in
/// 1 / (1 + 0.28 |x|). These terms were fitted to that, and are off by under 3e-10.
HWY_INLINE V normal_distribution(V x) {
  constexpr std::array kTerms{0.0408979617F, -0.222386907F, 0.407529778F, -0.261647594F,
                              0.253557802F,  0.0500536009F, 0.120990538F, 0.11100482F};
  const D d;
  const V one = hn::Set(d, 1);
  const V t = one / hn::MulAdd(hn::Abs(x), hn::Set(d, 0.28F), one);
  V series = hn::Set(d, kTerms[0]);
#pragma GCC unroll 8
  for (std::size_t i = 1; i < kTerms.size(); ++i)
    series = hn::MulAdd(series, t, hn::Set(d, kTerms[i]));
  const V tail = series * t * exp_up_to_zero(d, x * x * hn::Set(d, -0.5F));
  return hn::IfThenElse(hn::Lt(x, hn::Zero(d)), tail, one - tail);
}

template <Activation Kind>
HWY_INLINE V activated(V x) {
  if constexpr (Kind == Activation::silu) return x * sigmoid(x);
  if constexpr (Kind == Activation::gelu) return x * normal_distribution(x);
  if constexpr (Kind == Activation::gelu_tanh) return gelu_tanh_of(D(), x);
  return x;
}

void activate(const float* gates, const float* values, Activation activation, std::int64_t count,
              float* output) {
  with_constant<Activation::gelu_tanh>(activation, [=](auto kind) HWY_ATTR {
    const D d;
    for (std::int64_t i = 0; i < count; i += kLanes) {
      const V own = activated<kind>(hn::LoadU(d, gates + i));
      hn::StoreU(values != nullptr ? own * hn::LoadU(d, values + i) : own, d, output + i);
    }
  });
}

float quantize(const float* input, std::int64_t count, std::int16_t* output) {
  // Magnitudes that add up to under 2^24 can't overflow. Rounding adds half a unit to each.
  constexpr double kMostTotal = 15 << 20;
  constexpr double kMostEach = 32767;
  const D d;
  const auto load = [&](std::int64_t i) HWY_ATTR {
    const V own = hn::LoadU(d, input + i);
    return i + kLanes > count ? hn::IfThenElseZero(hn::FirstN(d, count - i), own) : own;
  };
  V greatest = hn::Zero(d);
  for (std::int64_t i = 0; i < count; i += kLanes) greatest = hn::Max(greatest, hn::Abs(load(i)));
  const double total = sum_over(input, count, [](V own) HWY_ATTR { return hn::Abs(own); });
  // A NaN stays in the first place, and so reaches the unit.
  const double unit =
      std::max({total / kMostTotal, hn::ReduceMax(d, greatest) / kMostEach, 0x1p-126});
  const V scale = hn::Set(d, static_cast<float>(1 / unit));
  const hn::Rebind<std::int16_t, D> narrow;
  for (std::int64_t i = 0; i < count; i += kLanes) {
    const V own = std::isfinite(unit) ? load(i) * scale : hn::Zero(d);
    hn::StoreU(hn::DemoteTo(narrow, hn::NearestInt(own)), narrow, output + i);
  }
  return static_cast<float>(unit);
}

void rescale(float* sums, float unit, const float* scales, std::int64_t count) {
  const D d;
  for (std::int64_t i = 0; i < count; i += kLanes) {
    const V own = hn::ConvertTo(d, hn::BitCast(hn::RebindToSigned<D>(), hn::LoadU(d, sums + i)));
    hn::StoreU(own * hn::LoadU(d, scales + i) * hn::Set(d, unit), d, sums + i);
  }
}

constexpr FusedKernels kKernels{standardize, rotate, activate, quantize, rescale};

}  // namespace
}  // namespace gemcut::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gemcut::cpu {

const FusedKernels& FusedKernels::of(Isa isa) { return *GEMCUT_FOR_ISA(isa, kKernels); }

}  // namespace gemcut::cpu
#endif
