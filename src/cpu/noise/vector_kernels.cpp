#include "cpu/noise/vector_kernels.h"

#include <array>
#include <bit>
#include <cmath>
#include <numbers>

#include "cpu/highway_targets.h"
#include "cpu/random/vector_kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/noise/vector_kernels.cpp"
#include <hwy/foreach_target.h>
// Highway's other headers must follow that one.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace gemcut::cpu::HWY_NAMESPACE {
namespace {

/// The uniform number in [0, 1) at a place. Every instruction set has vectors for these steps.
template <class Real>
HWY_INLINE Real fraction_at(const std::uint32_t* words, int i) {
  if constexpr (sizeof(Real) == 4) {
    return static_cast<float>(static_cast<std::int32_t>(words[i] & 0xFFFFFF)) * 0x1p-24F;
  } else {
    const double low = static_cast<std::int32_t>(words[2 * i + 1] ^ 0x80000000) + 0x1p31;
    return static_cast<std::int32_t>(words[2 * i] & 0x1FFFFF) * 0x1p-21 + low * 0x1p-53;
  }
}

template <class Real>
void uniforms(const std::uint32_t* words, int count, Real low, Real span,
              Real* __restrict numbers) {
  for (int i = 0; i < count; ++i) numbers[i] = std::fma(fraction_at<Real>(words, i), span, low);
}

template <std::size_t Size>
HWY_INLINE float polynomial(float x, const std::array<float, Size>& from_highest) {
  float sum = from_highest[0];
#pragma GCC unroll 16
  for (std::size_t i = 1; i < Size; ++i) sum = std::fma(sum, x, from_highest[i]);
  return sum;
}

// The next two are the approximations of Moshier's Cephes library, with each product fused or not
// as it is in PyTorch's builds for AVX2.

/// The number must be positive, and not subnormal.
HWY_INLINE float logarithm(float number) {
  constexpr std::array kCoefficients{7.0376836292e-2F,  -1.1514610310e-1F, 1.1676998740e-1F,
                                     -1.2420140846e-1F, 1.4249322787e-1F,  -1.6668057665e-1F,
                                     2.0000714765e-1F,  -2.4999993993e-1F, 3.3333331174e-1F};
  constexpr float kLn2High = 355.0F / 512;
  constexpr float kLn2Low = -2.12194440e-4F;
  const auto bits = std::bit_cast<std::int32_t>(number);
  const auto fraction = std::bit_cast<float>((bits & 0x7FFFFF) | 0x3F000000);
  const bool is_doubled = fraction < std::numbers::sqrt2_v<float> / 2;
  const auto exponent = static_cast<float>((bits >> 23) - (is_doubled ? 127 : 126));
  const float x = fraction - 1 + (is_doubled ? fraction : 0);
  const float cubic = std::fma(polynomial(x, kCoefficients) * x, x * x, exponent * kLn2Low);
  return std::fma(exponent, kLn2High, x + std::fma(x * x, -0.5F, cubic));
}

struct Direction {
  float cosine;
  float sine;
};

/// The angle must be from 0 to 2 pi.
HWY_INLINE Direction direction_of(float angle) {
  constexpr std::array kForCosine{2.443315711809948e-5F, -1.388731625493765e-3F,
                                  4.166664568298827e-2F};
  constexpr std::array kForSine{-1.9515295891e-4F, 8.3321608736e-3F, -1.6666654611e-1F};
  const std::int32_t eighths =
      (static_cast<std::int32_t>(angle * static_cast<float>(4 / std::numbers::pi)) + 1) & ~1;
  const auto turned = static_cast<float>(eighths);
  // Pi / 4, in three parts.
  const float x =
      std::fma(turned, -3.77489497744594108e-8F,
               std::fma(turned, -2.4187564849853515625e-4F, std::fma(turned, -0.78515625F, angle)));
  const float square = x * x;
  const float cosine =
      std::fma(polynomial(square, kForCosine) * square, square, square * -0.5F) + 1;
  const float sine = std::fma(polynomial(square, kForSine) * square, x, x);
  const auto with_sign = [](float number, std::int32_t fourth_bit) {
    return std::bit_cast<float>(std::bit_cast<std::uint32_t>(number) ^
                                static_cast<std::uint32_t>(fourth_bit & 4) << 29);
  };
  const bool is_swapped = (eighths & 2) != 0;
  return {with_sign(is_swapped ? sine : cosine, eighths + 2),
          with_sign(is_swapped ? cosine : sine, eighths)};
}

/// Box and Muller's method, between the two halves of each group.
template <class Real>
void normals(const std::uint32_t* words, int count, Real mean, Real deviation,
             Real* __restrict numbers) {
  constexpr auto kTurn = static_cast<Real>(2 * std::numbers::pi);
  std::array<std::array<Real, kDrawBlock / 2>, 2> halves;
  auto& [lower, upper] = halves;
  for (int first = 0; first < count; first += 16) {
    for (int half = 0; half < 2; ++half) {
#pragma GCC unroll 1
      for (int i = 0; i < 8; ++i)
        halves[half][first / 2 + i] = fraction_at<Real>(words, first + 8 * half + i);
    }
  }
  for (int i = 0; i < count / 2; ++i) {
    const Real angle = kTurn * upper[i];
    if constexpr (sizeof(Real) == 4) {
      const float radius = std::sqrt(-2 * logarithm(1 - lower[i]));
      const auto [cosine, sine] = direction_of(angle);
      lower[i] = std::fma(radius * cosine, deviation, mean);
      upper[i] = std::fma(radius * sine, deviation, mean);
    } else {
      const double radius = std::sqrt(-2 * std::log(1 - lower[i]));
      lower[i] = std::fma(radius * std::cos(angle), deviation, mean);
      upper[i] = std::fma(radius * std::sin(angle), deviation, mean);
    }
  }
  for (int first = 0; first < count; first += 8)
    std::copy_n(&halves[first / 8 % 2][first / 16 * 8], 8, numbers + first);
}

template <class Real>
bool trials(const std::uint32_t* words, int count, const Real* probabilities, int step,
            std::uint8_t* __restrict outcomes) {
  if (step == 0) {
    const Real probability = *probabilities;
    for (int i = 0; i < count; ++i) outcomes[i] = fraction_at<Real>(words, i) < probability;
    return true;
  }
  int valid = 0;
  for (int i = 0; i < count; ++i) {
    outcomes[i] = fraction_at<Real>(words, i) < probabilities[i];
    valid += (probabilities[i] >= 0) & (probabilities[i] <= 1);
  }
  return valid == count;
}

/// The reciprocal is rounded down, so that a quotient is right or one too small.
template <class Word, class Twice, class WordAt>
HWY_INLINE void take_remainders(const WordAt& word_at, int count, Integers integers,
                                std::int64_t* __restrict numbers) {
  const auto divisor = static_cast<Word>(integers.count);
  const Word reciprocal = ~Word{0} / divisor;
  for (int i = 0; i < count; ++i) {
    const Word word = word_at(i);
    const Word rest =
        word - static_cast<Word>(Twice{word} * reciprocal >> 8 * sizeof(Word)) * divisor;
    numbers[i] = static_cast<std::int64_t>(std::uint64_t{std::min<Word>(rest, rest - divisor)} +
                                           integers.least);
  }
}

void integers(const std::uint32_t* words, int count, Integers integers, std::int64_t* numbers) {
  if (!integers.is_wide && integers.count <= UINT32_MAX) {
    return take_remainders<std::uint32_t, std::uint64_t>([&](int i) { return words[i]; }, count,
                                                         integers, numbers);
  }
  const auto word_at = [&](int i) {
    return integers.is_wide ? std::uint64_t{words[2 * i]} << 32 | words[2 * i + 1] : words[i];
  };
  take_remainders<std::uint64_t, unsigned __int128>(word_at, count, integers, numbers);
}

template <class Real>
constexpr RealKernels<Real> kRealKernels{uniforms<Real>, normals<Real>, trials<Real>};

constexpr NoiseKernels kKernels{kRealKernels<float>, kRealKernels<double>, integers};

}  // namespace
}  // namespace gemcut::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gemcut::cpu {

const NoiseKernels& NoiseKernels::of(Isa isa) { return *GEMCUT_FOR_ISA(isa, kKernels); }

}  // namespace gemcut::cpu
#endif
