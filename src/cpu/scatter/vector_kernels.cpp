#include "cpu/scatter/vector_kernels.h"

#include <algorithm>

#include "cpu/highway_targets.h"
#include "cpu/skeletons/groups.h"
#include "cpu/skeletons/prefetch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/scatter/vector_kernels.cpp"
#include <hwy/foreach_target.h>
// Highway's other headers must follow that one.
#include <hwy/highway.h>

#include "cpu/halves-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gemcut::cpu::HWY_NAMESPACE {
namespace {

using hwy::bfloat16_t;
using hwy::float16_t;

template <class Index>
int append_from(Batch& batch, const Lookup& lookup, const Index* indices, int count,
                Offsets<2> start, Offsets<2> step) {
  const hn::ScalableTag<std::int64_t> d;
  const hn::RebindToUnsigned<decltype(d)> du;
  const hn::Repartition<std::uint32_t, decltype(d)> halves;
  constexpr int kLanes = hn::MaxLanes(d);
  constexpr int kBytesAhead = 4096;
  if (lookup.bound > UINT32_MAX || static_cast<std::uint64_t>(lookup.stride) > UINT32_MAX) return 0;
  const auto bound = hn::Set(d, lookup.bound);
  const auto wrap = hn::Set(d, lookup.wrap == IndexWrap::none ? 0 : lookup.bound);
  const auto stride = hn::Set(halves, static_cast<std::uint32_t>(lookup.stride));
  auto target = hn::MulAdd(hn::Iota(d, 0), hn::Set(d, step[0]), hn::Set(d, start[0]));
  auto source = hn::MulAdd(hn::Iota(d, 0), hn::Set(d, step[1]), hn::Set(d, start[1]));
  std::int64_t* const targets = batch.targets.data() + batch.size;
  std::int64_t* const sources = batch.sources.data() + batch.size;
  int done = 0;
  for (; done + kLanes <= count; done += kLanes) {
    prefetch_unchecked(reinterpret_cast<const std::byte*>(indices + done), kBytesAhead);
    hn::Vec<decltype(d)> index;
    if constexpr (sizeof(Index) == 8) {
      index = hn::LoadU(d, indices + done);
    } else {
      index = hn::PromoteTo(d, hn::LoadU(hn::Rebind<Index, decltype(d)>(), indices + done));
    }
    const auto position = hn::Add(index, hn::And(hn::BroadcastSignBit(index), wrap));
    if (!hn::AllTrue(du, hn::Lt(hn::BitCast(du, position), hn::BitCast(du, bound)))) break;
    const auto offset = hn::BitCast(d, hn::MulEven(hn::BitCast(halves, position), stride));
    hn::StoreU(hn::Add(target, offset), d, targets + done);
    hn::StoreU(source, d, sources + done);
    target = hn::Add(target, hn::Set(d, kLanes * step[0]));
    source = hn::Add(source, hn::Set(d, kLanes * step[1]));
  }
  batch.size += done;
  return done;
}

int append(Batch& batch, const Lookup& lookup, const void* indices, int count, Offsets<2> start,
           Offsets<2> step) {
  return lookup.is_narrow ? append_from(batch, lookup, static_cast<const std::int32_t*>(indices),
                                        count, start, step)
                          : append_from(batch, lookup, static_cast<const std::int64_t*>(indices),
                                        count, start, step);
}

int keep(const Batch& batch, Range window, std::int64_t* targets, std::int64_t* sources) {
  const hn::ScalableTag<std::int64_t> d;
  const hn::RebindToUnsigned<decltype(d)> du;
  constexpr int kLanes = hn::MaxLanes(d);
  const int count = batch.size;
  int kept = 0;
  int i = 0;
  for (; kLanes > 2 && i + kLanes <= count; i += kLanes) {
    const auto target = hn::Sub(hn::Load(d, batch.targets.data() + i), hn::Set(d, window.begin));
    const auto source = hn::Load(d, batch.sources.data() + i);
    const auto is_own =
        hn::RebindMask(d, hn::Lt(hn::BitCast(du, target), hn::Set(du, window.size())));
    hn::StoreU(hn::Compress(target, is_own), d, targets + kept);
    hn::StoreU(hn::Compress(source, is_own), d, sources + kept);
    kept += static_cast<int>(hn::CountTrue(d, is_own));
  }
  for (; i < count; ++i) {
    const std::int64_t target = batch.targets[i] - window.begin;
    sources[kept] = batch.sources[i];
    targets[kept] = target;
    kept += static_cast<std::uint64_t>(target) < static_cast<std::uint64_t>(window.size()) ? 1 : 0;
  }
  return kept;
}

template <class D, class V>
HWY_INLINE V fused(D d, V first, V second, V addend) {
  if constexpr (HWY_NATIVE_FMA || !hwy::IsFloat<hn::TFromD<D>>()) {
    return hn::MulAdd(first, second, addend);
  } else {
    std::array<std::array<hn::TFromD<D>, hn::MaxLanes(D())>, 3> lanes;
    hn::StoreU(first, d, lanes[0].data());
    hn::StoreU(second, d, lanes[1].data());
    hn::StoreU(addend, d, lanes[2].data());
    for (std::size_t i = 0; i < lanes[0].size(); ++i) {
      lanes[2][i] = std::fma(lanes[0][i], lanes[1][i], lanes[2][i]);
    }
    return hn::LoadU(d, lanes[2].data());
  }
}

enum class Operation : std::uint8_t { assign, sum, product, max, min, scaled_sum, either, both };

template <Operation Op, class Source, class D, class V>
HWY_INLINE V combined(D d, V own, V update, V scale, bool fuses) {
  if constexpr (Op == Operation::assign) {
    return update;
  } else if constexpr (Op == Operation::sum) {
    return hn::Add(own, update);
  } else if constexpr (Op == Operation::product) {
    return hn::Mul(own, update);
  } else if constexpr (Op == Operation::scaled_sum) {
    return fuses ? fused(d, update, scale, own)
                 : hn::Add(own, rounded<Source>(d, hn::Mul(update, scale)));
  } else if constexpr (Op == Operation::either || Op == Operation::both) {
    return hn::Min(Op == Operation::either ? hn::Or(own, update) : hn::Min(own, update),
                   hn::Set(d, 1));
  } else if constexpr (hwy::IsFloat<hn::TFromD<D>>()) {
    const auto wins = Op == Operation::max ? hn::Lt(own, update) : hn::Lt(update, own);
    return hn::IfThenElse(hn::Or(wins, hn::IsNaN(update)), update, own);
  } else {
    return Op == Operation::max ? hn::Max(own, update) : hn::Min(own, update);
  }
}

/// Does the whole vectors of `Lanes` that the items have from element `done` on, and moves that on.
/// A masked tail would keep a store from being forwarded to the next update of its place.
template <class Output, class Source, Operation Op, std::size_t Lanes>
HWY_NOINLINE void apply_columns(const Updates& updates, std::int64_t& done) {
  using Number = std::conditional_t<kIsHalf<Output>, float, Output>;
  const hn::CappedTag<Number, Lanes> d;
  constexpr std::int64_t kLanes = hn::MaxLanes(d);
  const std::int64_t length = (updates.item_length - done) / kLanes * kLanes;
  if (length == 0) return;
  std::byte* const output = updates.output + done * sizeof(Output);
  const std::byte* const source = updates.source + done * sizeof(Source);
  const std::int64_t* const targets = updates.targets;
  const std::int64_t* const sources = updates.sources;
  const int count = updates.count;
  const bool fuses = updates.fuses_scale;
  const bool prefetches_targets = updates.prefetches_targets && done == 0;
  const bool prefetches_sources = updates.prefetches_sources && done == 0;
  const std::int64_t item_length = updates.item_length;
  done += length;
  auto scale = hn::Zero(d);
  if constexpr (Op == Operation::scaled_sum) {
    using Exact = std::conditional_t<hwy::IsFloat<Number>(), double, std::int64_t>;
    scale = rounded<Source>(d, hn::Set(d, static_cast<Number>(static_cast<Exact>(updates.scale))));
  }
  const auto step = [&](auto own, const std::byte* from) HWY_ATTR {
    return combined<Op, Source>(d, own, load_as<Source>(d, from), scale, fuses);
  };
  const auto store = [&](auto numbers, std::byte* to)
                         HWY_ATTR { store_as<Output>(d, numbers, to); };

  if (length == kLanes && count > 1 && std::equal(targets + 1, targets + count, targets)) {
    auto own = load_as<Output>(d, output + targets[0]);
    for (int i = 0; i < count; ++i) own = rounded<Output>(d, step(own, source + sources[i]));
    return store(own, output + targets[0]);
  }
  if (length == kLanes && item_length == kLanes) {
    // Groups are used only where they matter, since each adds build time.
    return in_groups<Op == Operation::sum && std::is_same_v<Source, float> ? 4 : 1>(
        count,
        [&](int i) HWY_ATTR {
          if (prefetches_targets) __builtin_prefetch(output + targets[i + Batch::kAhead]);
          return std::pair(output + targets[i], source + sources[i]);
        },
        [&](int i, auto move) HWY_ATTR {
          if (i == 0) prefetch_unchecked(move.second, kSourceAhead);
          store(step(load_as<Output>(d, move.first), move.second), move.first);
        });
  }
  const int ahead = item_length * sizeof(Source) > 64 ? Batch::kAhead / 4 : Batch::kAhead;
  for (int i = 0; i < count; ++i) {
    if (prefetches_targets)
      prefetch_item(output + targets[i + ahead], item_length * sizeof(Output));
    if (prefetches_sources)
      prefetch_item(source + sources[i + ahead], item_length * sizeof(Source));
    std::byte* to = output + targets[i];
    const std::byte* from = source + sources[i];
    for (const std::byte* const end = to + length * sizeof(Output); to != end;) {
      store(step(load_as<Output>(d, to), from), to);
      to += kLanes * sizeof(Output);
      from += kLanes * sizeof(Source);
    }
  }
}

template <class Output, class Source, Operation Op>
void apply(const Updates& updates) {
  constexpr std::size_t kMost = HWY_MAX_BYTES / (kIsHalf<Output> ? 4 : sizeof(Output));
  std::int64_t done = 0;
  if (updates.item_length > 1) apply_columns<Output, Source, Op, kMost>(updates, done);
  // Narrow rows are common only in these, and each size takes time to compile.
  if constexpr (kMost > 8 && std::is_same_v<Source, float> && Op == Operation::sum) {
    apply_columns<Output, Source, Op, 8>(updates, done);
  }
  if constexpr (kMost > 4 && (hwy::IsFloat<Output>() || kIsHalf<Output>)) {
    apply_columns<Output, Source, Op, 4>(updates, done);
  }
  apply_columns<Output, Source, Op, 1>(updates, done);
}

/// Sums and products have the same bits with and without a sign.
template <class T, class Wrapping = T>
Apply combining_as(Combine combine, bool scales) {
  if (combine == Combine::max) return apply<T, T, Operation::max>;
  if (combine == Combine::min) return apply<T, T, Operation::min>;
  if (combine == Combine::product) return apply<Wrapping, Wrapping, Operation::product>;
  return scales ? apply<Wrapping, Wrapping, Operation::scaled_sum>
                : apply<Wrapping, Wrapping, Operation::sum>;
}

template <class Half>
Apply combining_halves(Combine combine, bool scales, DType output, DType source) {
  if (output == source) return combining_as<Half>(combine, scales);
  if (source == DType::float32) return apply<Half, float, Operation::assign>;
  if (combine == Combine::assign) return apply<float, Half, Operation::assign>;
  if (combine == Combine::product) return apply<float, Half, Operation::product>;
  return scales ? apply<float, Half, Operation::scaled_sum> : apply<float, Half, Operation::sum>;
}

Apply combining(Combine combine, bool scales, DType output, DType source) {
  if (output == DType::float16 || source == DType::float16) {
    return combining_halves<float16_t>(combine, scales, output, source);
  }
  if (is_half(output) || is_half(source)) {
    return combining_halves<bfloat16_t>(combine, scales, output, source);
  }
  if (output == DType::float32) return combining_as<float>(combine, scales);
  if (output == DType::float64) return combining_as<double>(combine, scales);
  if (output == DType::boolean) {
    return combine == Combine::sum || combine == Combine::max
               ? apply<std::uint8_t, std::uint8_t, Operation::either>
               : apply<std::uint8_t, std::uint8_t, Operation::both>;
  }
  return with_width(size_of(output), [&]<class Bits>(Bits) {
    return is_signed_integer(output) ? combining_as<std::make_signed_t<Bits>, Bits>(combine, scales)
                                     : combining_as<Bits>(combine, scales);
  });
}

const ScatterKernels& kernels() {
  static constexpr ScatterKernels kKernels{append, keep, combining};
  return kKernels;
}

}  // namespace
}  // namespace gemcut::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gemcut::cpu {

const ScatterKernels& ScatterKernels::of(Isa isa) { return GEMCUT_FOR_ISA(isa, kernels)(); }

}  // namespace gemcut::cpu
#endif
