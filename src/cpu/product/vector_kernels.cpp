#include "cpu/product/vector_kernels.h"

#include <algorithm>

#include "cpu/highway_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/product/vector_kernels.cpp"
#include <hwy/foreach_target.h>
// Highway's other headers must follow that one.
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include "cpu/exponential-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gemcut::cpu::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;
constexpr int kLanes = hn::MaxLanes(D());
constexpr bool kHas32Registers = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64;

template <Pairing Kind>
HWY_INLINE V with_pair(V sum, V a, V b) {
  if constexpr (Kind == Pairing::product) return hn::MulAdd(a, b, sum);
  const V gap = hn::Sub(a, b);
  if constexpr (Kind == Pairing::euclidean) return hn::MulAdd(gap, gap, sum);
  if constexpr (Kind == Pairing::manhattan) return hn::Add(sum, hn::Abs(gap));
  return hn::IfThenElse(hn::Gt(hn::Abs(gap), sum), hn::Abs(gap), sum);  // Stock drops a NaN too.
}

/// A register tile: each step spreads an element of the first matrix over a row of the second.
template <Pairing Kind, int Rows, int Vectors>
HWY_NOINLINE void pair_tile(const OuterBlock& given, int first_row, int column) {
  const D d;
  const OuterBlock block = given;
  float* const results = block.sums + first_row * block.sums_pitch + column;
  V sums[Rows * Vectors];
  const auto place_of = [&](int i) {
    return results + i / Vectors * block.sums_pitch + i % Vectors * kLanes;
  };
#pragma GCC unroll 24
  for (int i = 0; i < Rows * Vectors; ++i)
    sums[i] = block.continues ? hn::LoadU(d, place_of(i)) : hn::Zero(d);
  const float* a = block.first + first_row * block.first_pitch;
  const float* b = block.second + column;
  const float* const end = a + block.depth;
  do {
    V others[Vectors];
#pragma GCC unroll 4
    for (int i = 0; i < Vectors; ++i) others[i] = hn::LoadU(d, b + i * kLanes);
#pragma GCC unroll 6
    for (int row = 0; row < Rows; ++row) {
      const V own = hn::Set(d, a[row * block.first_pitch]);
#pragma GCC unroll 4
      for (int i = 0; i < Vectors; ++i)
        sums[row * Vectors + i] = with_pair<Kind>(sums[row * Vectors + i], own, others[i]);
    }
    b += block.second_pitch;
  } while (++a != end);
#pragma GCC unroll 24
  for (int i = 0; i < Rows * Vectors; ++i)
    hn::StoreU(block.adds ? hn::Add(hn::LoadU(d, place_of(i)), sums[i]) : sums[i], d, place_of(i));
}

/// Does whole tiles of `Rows` among `count` rows, and returns the row after them.
template <Pairing Kind, int Rows>
int pair_rows(const OuterBlock& block, int first_row) {
  constexpr int kVectors = kHas32Registers || Rows <= 2 ? 4 : 2;
  const int end = block.rows - (block.rows - first_row) % Rows;
  int column = 0;
  for (; column + kVectors * kLanes <= round_up(block.columns, kWidestLanes);
       column += kVectors * kLanes) {
    for (int row = first_row; row < end; row += Rows)
      pair_tile<Kind, Rows, kVectors>(block, row, column);
  }
  for (; column < block.columns; column += kLanes) {
    for (int row = first_row; row < end; row += Rows) pair_tile<Kind, Rows, 1>(block, row, column);
  }
  return end;
}

void pair_up(Pairing pairing, const OuterBlock& block) {
  // Each strip of columns goes over these rows again, so they must stay in the L2 cache.
  constexpr int kBandRows = 132;
  with_constant<Pairing::chebyshev>(pairing, [&](auto kind) HWY_ATTR {
    int row = 0;
    if constexpr (kind == Pairing::product) {
      for (OuterBlock band = block; block.rows - row >= 6; row = pair_rows<kind, 6>(band, row))
        band.rows = block.rows - row < 3 * kBandRows / 2 ? block.rows : row + kBandRows;
    }
    row = pair_rows<kind, 4>(block, row);
    if constexpr (kind == Pairing::product) row = pair_rows<kind, 2>(block, row);
    pair_rows<kind, 1>(block, row);
  });
}

void multiply_lanes(const ProductProblem& problem, int lanes, const float* first,
                    const float* second, float* sums) {
  const D d;
  const std::int64_t depth = problem.depth;
  const std::int64_t columns = problem.columns;
  for (std::int64_t row = 0; row < problem.rows; ++row) {
    for (std::int64_t column = 0; column < columns; ++column, sums += lanes) {
      for (int lane = 0; lane < lanes; lane += kLanes) {
        V sum = hn::Zero(d);
        for (std::int64_t k = 0; k < depth; ++k) {
          sum = hn::MulAdd(hn::Load(d, first + (row * depth + k) * lanes + lane),
                           hn::Load(d, second + (k * columns + column) * lanes + lane), sum);
        }
        hn::Store(sum, d, sums + lane);
      }
    }
  }
}

void blend(float* sums, float scale, const float* addend, float addend_scale, std::int64_t count) {
  const D d;
  for (std::int64_t i = 0; i < count; i += kLanes) {
    const V added = addend != nullptr ? hn::Mul(hn::LoadU(d, addend + i), hn::Set(d, addend_scale))
                                      : hn::Set(d, -0.0F);
    hn::StoreU(hn::MulAdd(hn::LoadU(d, sums + i), hn::Set(d, scale), added), d, sums + i);
  }
}

void squash(float* scores, float scale, std::int64_t count) {
  const D d;
  for (std::int64_t i = 0; i < count; i += kLanes) {
    const V own = hn::Mul(hn::LoadU(d, scores + i), hn::Set(d, scale));
    hn::StoreU(hn::IfThenElse(hn::IsNaN(own), own, hn::Tanh(d, own)), d, scores + i);
  }
}

Denominator exponentiate(const Scores& given) {
  const D d;
  const Scores scores = given;
  const V hidden = hn::Set(d, -HUGE_VALF);
  V greatest = hidden;
  for (std::int64_t i = 0; i < scores.count; i += kLanes) {
    V added = scores.mask != nullptr ? hn::LoadU(d, scores.mask + i) : hn::Zero(d);
    if (scores.is_mask_boolean) added = hn::IfThenElseZero(hn::Eq(added, hn::Zero(d)), hidden);
    V own = hn::MulAdd(hn::LoadU(d, scores.numbers + i), hn::Set(d, scores.scale), added);
    if (i + kLanes > scores.count)
      own = hn::IfThenElse(hn::FirstN(d, scores.count - i), own, hidden);
    greatest = hn::Max(own, greatest);
    hn::StoreU(own, d, scores.numbers + i);
  }
  float center = hn::ReduceMax(d, greatest);
  if (center == -HUGE_VALF) center = 0;
  // Blocks keep the error of a long sum down.
  constexpr std::int64_t kBlock = 32 * kLanes;
  double total = 0;
  for (std::int64_t first = 0; first < scores.count; first += kBlock) {
    V sum = hn::Zero(d);
    for (std::int64_t i = first; i < std::min(first + kBlock, scores.count); i += kLanes) {
      const V own =
          exp_up_to_zero(d, hn::Sub(hn::LoadU(d, scores.numbers + i), hn::Set(d, center)));
      sum = hn::Add(sum, own);
      hn::StoreU(own, d, scores.numbers + i);
    }
    total += hn::ReduceSum(d, sum);
  }
  return {center, static_cast<float>(total)};
}

template <int Vectors>
HWY_INLINE void convolve_vectors(const float* input, const Filter& filter, float* output) {
  const D d;
  V sums[Vectors];
  for (V& sum : sums) sum = hn::Zero(d);
  for (std::int64_t tap = 0; tap < filter.count; ++tap, input += filter.dilation) {
#pragma GCC unroll 4
    for (int i = 0; i < Vectors; ++i)
      sums[i] = hn::MulAdd(hn::LoadU(d, input + i * kLanes), hn::Set(d, filter.taps[tap]), sums[i]);
  }
  for (int i = 0; i < Vectors; ++i)
    hn::StoreU(hn::Add(sums[i], hn::Set(d, filter.bias)), d, output + i * kLanes);
}

void convolve(const float* input, const Filter& given, std::int64_t count, float* output) {
  const Filter filter = given;
  std::int64_t i = 0;
  for (; i + 3 * kLanes < count; i += 4 * kLanes)
    convolve_vectors<4>(input + i, filter, output + i);
  for (; i < count; i += kLanes) convolve_vectors<1>(input + i, filter, output + i);
}

constexpr ProductKernels kKernels{pair_up, multiply_lanes, blend, squash, exponentiate, convolve};

}  // namespace
}  // namespace gemcut::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gemcut::cpu {

const ProductKernels& ProductKernels::of(Isa isa) { return *GEMCUT_FOR_ISA(isa, kKernels); }

}  // namespace gemcut::cpu
#endif
