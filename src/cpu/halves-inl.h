// Vectors of 16-bit floats to and from float32. Compiled once per Highway target, hence the odd
// guard.
#if defined(GEMCUT_CPU_HALVES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GEMCUT_CPU_HALVES_INL_H
#undef GEMCUT_CPU_HALVES_INL_H
#else
#define GEMCUT_CPU_HALVES_INL_H
#endif

#include <hwy/highway.h>

#include <array>

#include "core/floats.h"

HWY_BEFORE_NAMESPACE();
namespace gemcut::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
inline constexpr bool kIsHalf = hwy::IsSpecialFloat<T>();

/// Where the processor can't convert it, Highway's float16 has no infinities and no NaNs.
template <class T>
inline constexpr bool kGoesByLanes =
    std::is_same_v<T, hwy::float16_t> && (HWY_TARGET == HWY_SSE2 || HWY_TARGET == HWY_EMU128);

/// Any other vector stays as it is.
template <class D, class V>
HWY_INLINE hn::Vec<D> widened([[maybe_unused]] D d, V own) {
  if constexpr (kGoesByLanes<hn::TFromV<V>>) {
    const hn::Rebind<std::uint16_t, D> bits;
    std::array<std::uint16_t, hn::MaxLanes(D())> halves;
    std::array<float, hn::MaxLanes(D())> numbers;
    hn::StoreU(hn::BitCast(bits, own), bits, halves.data());
    for (std::size_t i = 0; i < halves.size(); ++i)
      numbers[i] = float_from(DType::float16, halves[i]);
    return hn::LoadU(d, numbers.data());
  } else if constexpr (kIsHalf<hn::TFromV<V>>) {
    return hn::PromoteTo(d, own);
  } else {
    return own;
  }
}

/// Rounds to the nearest, and a tie to even.
template <class T, class D>
HWY_INLINE auto narrowed([[maybe_unused]] D d, hn::Vec<D> numbers) {
  [[maybe_unused]] const hn::Rebind<T, D> own;
  if constexpr (kGoesByLanes<T>) {
    std::array<float, hn::MaxLanes(D())> lanes;
    std::array<std::uint16_t, hn::MaxLanes(D())> halves;
    hn::StoreU(numbers, d, lanes.data());
    for (std::size_t i = 0; i < lanes.size(); ++i) halves[i] = bits_from(DType::float16, lanes[i]);
    return hn::BitCast(own, hn::LoadU(hn::Rebind<std::uint16_t, D>(), halves.data()));
  } else if constexpr (kIsHalf<T>) {
    return hn::DemoteTo(own, numbers);
  } else {
    return numbers;
  }
}

template <class T, class D>
HWY_INLINE hn::Vec<D> load_as(D d, const void* from) {
  return widened(d, hn::LoadU(hn::Rebind<T, D>(), static_cast<const T*>(from)));
}

template <class T, class D>
HWY_INLINE void store_as(D d, hn::Vec<D> numbers, void* to) {
  hn::StoreU(narrowed<T>(d, numbers), hn::Rebind<T, D>(), static_cast<T*>(to));
}

/// The nearest that a `T` can hold.
template <class T, class D>
HWY_INLINE hn::Vec<D> rounded(D d, hn::Vec<D> numbers) {
  if constexpr (kIsHalf<T>) return widened(d, narrowed<T>(d, numbers));
  return numbers;
}

}  // namespace gemcut::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
