#include "cpu/sample/vector_kernels.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <numbers>

#include "cpu/highway_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/sample/vector_kernels.cpp"
#include <hwy/foreach_target.h>
// Highway's other headers must follow that one.
#include <hwy/highway.h>

#include "cpu/vector_keys-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gemcut::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::CappedTag<float, 16> kFloats;
constexpr hn::RebindToSigned<decltype(kFloats)> kInts;
constexpr hn::RebindToUnsigned<decltype(kFloats)> kWeights;
constexpr int kLanes = hn::MaxLanes(kFloats);
constexpr float kInfinity = std::numeric_limits<float>::infinity();
using Floats = hn::Vec<decltype(kFloats)>;
using Weights = hn::Vec<decltype(kWeights)>;

template <DType Type>
using BitsOf = std::conditional_t<Type == DType::float32, std::uint32_t, std::uint16_t>;

template <DType Type>
HWY_INLINE Floats load_floats(const BitsOf<Type>* from) {
  const auto bits = hn::LoadU(hn::Rebind<BitsOf<Type>, decltype(kFloats)>(), from);
  if constexpr (Type == DType::float32) {
    return hn::BitCast(kFloats, bits);
  } else if constexpr (Type == DType::bfloat16) {
    return hn::BitCast(kFloats, hn::ShiftLeft<16>(hn::PromoteTo(kWeights, bits)));
  } else {
    // Highway's own conversion loses inf and NaN on targets with no instruction for it.
    const Weights wide = hn::PromoteTo(kWeights, bits);
    const auto size = hn::BitCast(kInts, hn::And(wide, hn::Set(kWeights, 0x7FFF)));
    const auto rebias = hn::IfThenElse(hn::Gt(size, hn::Set(kInts, 0x7BFF)),
                                       hn::Set(kInts, 224 << 23), hn::Set(kInts, 112 << 23));
    const Floats magnitude =
        hn::IfThenElse(hn::RebindMask(kFloats, hn::Lt(size, hn::Set(kInts, 0x400))),
                       hn::Mul(hn::ConvertTo(kFloats, size), hn::Set(kFloats, 0x1p-24F)),
                       hn::BitCast(kFloats, hn::Add(hn::ShiftLeft<13>(size), rebias)));
    return hn::CopySignToAbs(magnitude, hn::BitCast(kFloats, hn::ShiftLeft<16>(wide)));
  }
}

template <DType Type>
bool read_as(const void* row, std::int32_t length, float* logits, float* peaks) {
  const auto* from = static_cast<const BitsOf<Type>*>(row);
  auto nans = hn::MaskFalse(kFloats);
  const auto read_run = [&](const BitsOf<Type>* run) HWY_ATTR {
    Floats peak = hn::Set(kFloats, -kInfinity);
#pragma GCC unroll 16
    for (int i = 0; i < kTokenRun; i += kLanes) {
      const Floats logit = load_floats<Type>(run + i);
      hn::Store(logit, kFloats, logits + i);
      nans = hn::Or(nans, hn::IsNaN(logit));
      peak = hn::Max(peak, logit);
    }
    *peaks++ = hn::ReduceMax(kFloats, peak);
    logits += kTokenRun;
  };
  for (; length >= kTokenRun; length -= kTokenRun, from += kTokenRun) read_run(from);
  if (length > 0) {
    BitsOf<Type> padded[kTokenRun];
    std::ranges::fill(padded, bits_from(Type, -kInfinity));
    std::copy_n(from, length, padded);
    read_run(padded);
  }
  return !hn::AllFalse(kFloats, nans);
}

bool read(const void* row, DType dtype, std::int32_t length, float* logits, float* peaks) {
  if (dtype == DType::float32) return read_as<DType::float32>(row, length, logits, peaks);
  if (dtype == DType::bfloat16) return read_as<DType::bfloat16>(row, length, logits, peaks);
  return read_as<DType::float16>(row, length, logits, peaks);
}

class Scales {
 public:
  explicit Scales(const LogitRow& row)
      : best_(hn::Set(kFloats, row.best)), rate_(hn::Set(kFloats, row.octaves_per_logit)) {}

  /// Right for logits within the draw's reach, to two units in a float's last place.
  [[nodiscard]] HWY_INLINE Weights weight(Floats logit) const {
    const Floats octaves = hn::Mul(hn::Sub(logit, best_), rate_);
    const auto whole = hn::NearestInt(hn::Max(octaves, hn::Set(kFloats, -64)));
    const Floats rest = hn::Sub(octaves, hn::ConvertTo(kFloats, whole));
    // 2^rest, for rest in [-1/2, 1/2].
    Floats power = hn::Set(kFloats, 1.5353362e-4F);
    for (const float term : {1.3398874e-3F, 9.6184374e-3F, 5.5503325e-2F, 2.4022648e-1F,
                             std::numbers::ln2_v<float>, 1.0F}) {
      power = hn::MulAdd(power, rest, hn::Set(kFloats, term));
    }
    const auto exponent = hn::ShiftLeft<23>(hn::Add(whole, hn::Set(kInts, kWeightBits)));
    const Floats scaled = hn::BitCast(kFloats, hn::Add(hn::BitCast(kInts, power), exponent));
    return hn::BitCast(kWeights, hn::NearestInt(scaled));  // 2^31 saturates to one less.
  }

  [[nodiscard]] HWY_INLINE auto bin(Floats logit, Floats bins_per_logit) const {
    return hn::ConvertTo(kInts, hn::Mul(hn::Sub(best_, logit), bins_per_logit));
  }

 private:
  Floats best_;
  Floats rate_;
};

/// Sums weights in halves, which don't overflow within a run.
class RunSum {
 public:
  HWY_INLINE RunSum() : whole_(hn::Zero(kWeights)), high_(hn::Zero(kWeights)) {}

  HWY_INLINE void add(Weights weights) {
    whole_ = hn::Add(whole_, weights);
    high_ = hn::Add(high_, hn::ShiftRight<16>(weights));
  }

  [[nodiscard]] HWY_INLINE Mass total() const {
    const Weight high = hn::ReduceSum(kWeights, high_);
    return (Mass{high} << 16) + (hn::ReduceSum(kWeights, whole_) - (high << 16));
  }

 private:
  Weights whole_;  ///< Wraps, but the high halves restore it.
  Weights high_;
};

HWY_INLINE Weights only_from(Floats lowest, Floats logit, Weights weight) {
  return hn::IfThenElseZero(hn::RebindMask(kWeights, hn::Ge(logit, lowest)), weight);
}

HWY_INLINE Mass weigh_run(const Scales& scales, const float* run, Floats lowest, Weight* weights) {
  RunSum sum;
#pragma GCC unroll 4
  for (int i = 0; i < kTokenRun; i += kLanes) {
    const Floats logit = hn::Load(kFloats, run + i);
    const Weights weight = only_from(lowest, logit, scales.weight(logit));
    hn::Store(weight, kWeights, weights + i);
    sum.add(weight);
  }
  return sum.total();
}

/// Writes the run's bins, and returns a bit for each token that has one.
HWY_INLINE std::uint64_t bin_run(const Scales& scales, const float* run, const Binning& binning,
                                 std::int32_t* bins) {
  const Floats lowest = hn::Set(kFloats, binning.lowest);
  const Floats bins_per_logit = hn::Set(kFloats, binning.bins_per_logit);
  std::uint64_t binned = 0;
#pragma GCC unroll 16
  for (int i = 0; i < kTokenRun; i += kLanes) {
    const Floats logit = hn::Load(kFloats, run + i);
    hn::Store(scales.bin(hn::Max(logit, lowest), bins_per_logit), kInts, bins + i);
    binned |= VectorKeys<std::uint32_t>::bits_of(hn::RebindMask(kInts, hn::Ge(logit, lowest))) << i;
  }
  return binned;
}

template <class Visit>
HWY_INLINE void for_each_bit(std::uint64_t bits, const Visit& visit) {
  if (bits == ~std::uint64_t{0}) {
#pragma GCC unroll 8
    for (int i = 0; i < kTokenRun; ++i) visit(i);
    return;
  }
  for (; bits != 0; bits &= bits - 1) visit(std::countr_zero(bits));
}

Mass weigh(const LogitRow& row, float lowest) {
  const Scales scales(row);
  alignas(64) Weight weights[kTokenRun];
  Mass total = 0;
  for (std::size_t run = 0; run < row.peaks.size(); ++run) {
    if (row.peaks[run] < lowest) continue;
    total += weigh_run(scales, row.logits + run * kTokenRun, hn::Set(kFloats, lowest), weights);
  }
  return total;
}

Mass weigh_bins(const LogitRow& row, float lowest, const Binning& binning, Mass* bins) {
  const Scales scales(row);
  alignas(64) Weight weights[kTokenRun];
  alignas(64) std::int32_t bin_of[kTokenRun];
  Mass total = 0;
  for (std::size_t run = 0; run < row.peaks.size(); ++run) {
    if (row.peaks[run] < lowest) continue;
    const float* const logits = row.logits + run * kTokenRun;
    total += weigh_run(scales, logits, hn::Set(kFloats, lowest), weights);
    if (row.peaks[run] < binning.lowest) continue;
    for_each_bit(bin_run(scales, logits, binning, bin_of),
                 [&](int i) { bins[bin_of[i]] += weights[i]; });
  }
  return total;
}

void count_bins(const LogitRow& row, const Binning& binning, Mass* bins) {
  const Scales scales(row);
  alignas(64) std::int32_t bin_of[kTokenRun];
  for (std::size_t run = 0; run < row.peaks.size(); ++run) {
    if (row.peaks[run] < binning.lowest) continue;
    for_each_bit(bin_run(scales, row.logits + run * kTokenRun, binning, bin_of),
                 [&](int i) { ++bins[bin_of[i]]; });
  }
}

std::int32_t collect(const LogitRow& row, const Binning& binning, int bin, Token* tokens) {
  const Scales scales(row);
  const Floats bins_per_logit = hn::Set(kFloats, binning.bins_per_logit);
  const Floats best = hn::Set(kFloats, row.best);
  const Floats begin = hn::Set(kFloats, static_cast<float>(bin));
  const Floats end = hn::Set(kFloats, static_cast<float>(bin + 1));
  std::int32_t count = 0;
  for (std::size_t run = 0; run < row.peaks.size(); ++run) {
    const float peak = row.peaks[run];
    if (peak < binning.lowest ||
        (row.best - peak) * binning.bins_per_logit >= static_cast<float>(bin + 1)) {
      continue;
    }
    const float* const logits = row.logits + run * kTokenRun;
    std::uint64_t inside = 0;
#pragma GCC unroll 16
    for (int i = 0; i < kTokenRun; i += kLanes) {
      const Floats place = hn::Mul(hn::Sub(best, hn::Load(kFloats, logits + i)), bins_per_logit);
      const auto is_inside = hn::And(hn::Ge(place, begin), hn::Lt(place, end));
      inside |= VectorKeys<std::uint32_t>::bits_of(hn::RebindMask(kInts, is_inside)) << i;
    }
    for (; inside != 0; inside &= inside - 1) {
      const int i = std::countr_zero(inside);
      if (logits[i] < binning.lowest) continue;
      tokens[count++] = {.logit = logits[i],
                         .index = static_cast<std::int32_t>(run * kTokenRun + i),
                         .weight = hn::GetLane(scales.weight(hn::Set(kFloats, logits[i])))};
    }
  }
  return count;
}

constexpr SampleKernels kKernels{.read = read,
                                 .weigh = weigh,
                                 .weigh_bins = weigh_bins,
                                 .count_bins = count_bins,
                                 .collect = collect};

const SampleKernels& kernels() { return kKernels; }

}  // namespace
}  // namespace gemcut::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gemcut::cpu {

const SampleKernels& SampleKernels::of(Isa isa) { return GEMCUT_FOR_ISA(isa, kernels)(); }

}  // namespace gemcut::cpu
#endif
