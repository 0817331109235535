// The plain loops here are of the kinds that compilers vectorise.

#include "cpu/random/vector_kernels.h"

#include "core/philox.h"
#include "cpu/highway_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/random/vector_kernels.cpp"
#include <hwy/foreach_target.h>
// Highway's other headers must follow that one.
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace gemcut::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// The bits of a pair's first word that `uniform_from` keeps.
constexpr std::uint32_t kHighMask = (1U << 21) - 1;

HWY_INLINE std::uint32_t twisted(std::uint32_t own, std::uint32_t next, std::uint32_t far) {
  const std::uint32_t mixed = (own & 0x80000000) | (next & 0x7FFFFFFF);
  return far ^ (mixed >> 1) ^ (-(next & 1) & 0x9908B0DF);
}

void twist(std::uint32_t* state) {
  constexpr int kWords = detail::Twister::kWords;
  constexpr int kReach = 397;
  constexpr int kWrap = kWords - kReach;
  for (int i = 0; i < kWrap; ++i) state[i] = twisted(state[i], state[i + 1], state[i + kReach]);
  for (int i = kWrap; i < kWords - 1; ++i) {
    state[i] = twisted(state[i], state[i + 1], state[i - kWrap]);
  }
  state[kWords - 1] = twisted(state[kWords - 1], state[0], state[kReach - 1]);
}

void temper(const std::uint32_t* HWY_RESTRICT state, std::int64_t count,
            std::uint32_t* HWY_RESTRICT words) {
  for (std::int64_t i = 0; i < count; ++i) {
    std::uint32_t word = state[i];
    word ^= word >> 11;
    word ^= word << 7 & 0x9D2C5680;
    word ^= word << 15 & 0xEFC60000;
    words[i] = word ^ word >> 18;
  }
}

void run_philox(std::uint64_t seed, std::uint64_t counter, int count, std::uint32_t* words) {
  for (int i = 0; i < count; ++i) {
    const PhiloxBlock block = philox(seed, counter + i, 0);
    for (int k = 0; k < 4; ++k) words[4 * i + k] = block.words[k];
  }
}

/// A quotient of 32-bit numbers that isn't whole is too far from it to round there in a double.
void take_remainders(std::uint32_t* words, int count, std::uint32_t divisor) {
  for (int i = 0; i < count; ++i) {
    const auto own = static_cast<std::int32_t>(divisor) - i;
    const double word = static_cast<std::int32_t>(words[i] ^ 0x80000000) + 0x1p31;
    words[i] -= static_cast<std::uint32_t>(static_cast<std::int32_t>(word / own)) * own;
  }
}

/// Highway's logarithm is within a few last places of the C library's. The two round to the same
/// float unless that tiny error spans a rounding boundary, and there the library decides.
void make_exponentials(const std::uint32_t* pairs, int count, double scale, float* exponentials) {
  const hn::ScalableTag<double> d;
  const hn::Rebind<float, decltype(d)> floats;
  const hn::Rebind<std::uint32_t, decltype(d)> words;
  const auto lanes = static_cast<int>(hn::Lanes(d));
  int done = 0;
  const auto finish_exactly = [&](int end) {
    for (int i = done; i < end; ++i) {
      exponentials[i] = static_cast<float>(scale * exponential_from(pairs + 2 * i));
    }
  };
  for (; done + lanes <= count; done += lanes) {
    hn::Vec<decltype(words)> high;
    hn::Vec<decltype(words)> low;
    hn::LoadInterleaved2(words, pairs + 2 * done, high, low);
    const auto coarse = hn::NegMulAdd(hn::PromoteTo(d, hn::And(high, hn::Set(words, kHighMask))),
                                      hn::Set(d, 0x1p-21), hn::Set(d, 1));
    const auto complement = hn::NegMulAdd(hn::PromoteTo(d, low), hn::Set(d, 0x1p-53), coarse);
    const auto logarithm = hn::Abs(hn::Log(d, complement));
    const auto below = hn::DemoteTo(floats, hn::Mul(logarithm, hn::Set(d, scale * (1 - 0x1p-44))));
    const auto above = hn::DemoteTo(floats, hn::Mul(logarithm, hn::Set(d, scale * (1 + 0x1p-44))));
    hn::StoreU(below, floats, exponentials + done);
    if (!hn::AllTrue(floats, hn::Eq(below, above))) finish_exactly(done + lanes);
  }
  finish_exactly(count);
}

template <class Bits>
bool are_weight_bits(const Bits* weights, std::int64_t count, Bits infinity) {
  constexpr Bits kSign = Bits{1} << (8 * sizeof(Bits) - 1);
  Bits bad = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    const auto magnitude = static_cast<Bits>(weights[i] & ~kSign);
    // The sign bit says: negative and not zero, or not below infinity.
    bad |= static_cast<Bits>((weights[i] & -magnitude) | ~(magnitude - infinity));
  }
  return (bad & kSign) == 0;
}

bool are_weights(const void* weights, DType dtype, std::int64_t count) {
  const auto as = [&]<class Bits>(Bits infinity) HWY_ATTR {
    return are_weight_bits(static_cast<const Bits*>(weights), count, infinity);
  };
  if (dtype == DType::float64) return as(std::uint64_t{0x7FF} << 52);
  if (dtype == DType::float32) return as(std::uint32_t{0xFF} << 23);
  return as(static_cast<std::uint16_t>(dtype == DType::float16 ? 0x7C00 : 0x7F80));
}

template <class Half>
void widen_from(const Half* weights, int count, float* floats) {
  const hn::ScalableTag<float> d;
  const hn::Rebind<Half, decltype(d)> halves;
  const auto lanes = static_cast<int>(hn::Lanes(d));
  int i = 0;
  for (; i + lanes <= count; i += lanes) {
    hn::StoreU(hn::PromoteTo(d, hn::LoadU(halves, weights + i)), d, floats + i);
  }
  for (; i < count; ++i) floats[i] = hwy::ConvertScalarTo<float>(weights[i]);
}

void widen(const std::uint16_t* weights, DType dtype, int count, float* floats) {
  if (dtype == DType::float16) {
    widen_from(reinterpret_cast<const hwy::float16_t*>(weights), count, floats);
  } else {
    widen_from(reinterpret_cast<const hwy::bfloat16_t*>(weights), count, floats);
  }
}

/// E is no less than its uniform number, of which the first word gives a lower bound. That is
/// lowered again by more than rounding E to 16 bits can take off.
template <class Real>
int filter(const Real* weights, const std::uint32_t* pairs, int count, Real bar, int* passed) {
  const hn::ScalableTag<Real> d;
  const hn::Rebind<std::int32_t, decltype(d)> words;
  const auto lanes = static_cast<int>(hn::Lanes(d));
  int size = 0;
  int i = 0;
  for (; i + lanes <= count; i += lanes) {
    hn::Vec<decltype(words)> high;
    hn::Vec<decltype(words)> low;
    hn::LoadInterleaved2(words, reinterpret_cast<const std::int32_t*>(pairs) + 2 * i, high, low);
    high = hn::And(high, hn::Set(words, kHighMask));
    hn::Vec<decltype(d)> steps;
    if constexpr (sizeof(Real) == 8) {
      steps = hn::PromoteTo(d, high);
    } else {
      steps = hn::ConvertTo(d, high);
    }
    const auto least = hn::MulSub(steps, hn::Set(d, 0x1.FCp-22F), hn::Set(d, 0x1p-24F));
    const auto weight = hn::LoadU(d, weights + i);
    const auto passes =
        hn::And(hn::Ge(weight, hn::Mul(least, hn::Set(d, bar))), hn::Gt(weight, hn::Zero(d)));
    if (hn::AllFalse(d, passes)) continue;
    std::uint64_t bits = 0;
    hn::StoreMaskBits(d, passes, reinterpret_cast<std::uint8_t*>(&bits));
    for (; bits != 0; bits &= bits - 1) passed[size++] = i + std::countr_zero(bits);
  }
  for (; i < count; ++i) {
    if (weights[i] > 0) passed[size++] = i;
  }
  return size;
}

constexpr RandomKernels kKernels{.twist = twist,
                                 .temper = temper,
                                 .run_philox = run_philox,
                                 .take_remainders = take_remainders,
                                 .make_exponentials = make_exponentials,
                                 .are_weights = are_weights,
                                 .widen = widen,
                                 .filter_floats = filter<float>,
                                 .filter_doubles = filter<double>};

}  // namespace
}  // namespace gemcut::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gemcut::cpu {

const RandomKernels& RandomKernels::of(Isa isa) { return *GEMCUT_FOR_ISA(isa, kKernels); }

}  // namespace gemcut::cpu
#endif
