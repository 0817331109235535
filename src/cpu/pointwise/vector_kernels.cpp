#include "cpu/pointwise/vector_kernels.h"

#include <algorithm>
#include <array>
#include <bit>
#include <span>

#include "cpu/highway_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/pointwise/vector_kernels.cpp"
#include <hwy/foreach_target.h>
// Highway's other headers must follow that one.
#include <hwy/highway.h>

#include "cpu/halves-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gemcut::cpu::HWY_NAMESPACE {
namespace {

template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>;

template <class From, class To>
void convert_halves(const From* from, To* to, std::int64_t count) {
  const auto convert_by = [&](auto d, std::int64_t i) HWY_ATTR {
    for (const std::int64_t lanes = hn::MaxLanes(d); i + lanes <= count; i += lanes)
      store_as<To>(d, load_as<From>(d, from + i), to + i);
    return i;
  };
  convert_by(hn::CappedTag<float, 1>(), convert_by(hn::ScalableTag<float>(), 0));
}

template <class From, class To>
HWY_NOINLINE void convert(const void* from_data, void* to_data, std::int64_t count) {
  const auto* const from = static_cast<const Stored<From>*>(from_data);
  auto* const to = static_cast<Stored<To>*>(to_data);
  if constexpr (std::is_same_v<From, bool> && std::is_floating_point_v<To>) {
    // The compiler would make a branch of a plain cast.
    using Bits = hwy::MakeUnsigned<To>;
    GEMCUT_INDEPENDENT_STEPS
    for (std::int64_t i = 0; i < count; ++i)
      to[i] = std::bit_cast<To>((Bits{0} - (from[i] != 0)) & std::bit_cast<Bits>(To{1}));
  } else if constexpr (!kIsHalf<From> && !kIsHalf<To>) {
    GEMCUT_INDEPENDENT_STEPS
    for (std::int64_t i = 0; i < count; ++i) to[i] = converted<To>(static_cast<From>(from[i]));
  } else if constexpr (std::is_same_v<From, float> || std::is_same_v<To, float>) {
    convert_halves(from, to, count);
  } else {
    std::array<float, 256> between;
    for (std::int64_t done = 0; done < count; done += std::ssize(between)) {
      const std::int64_t part = std::min(count - done, std::ssize(between));
      convert<From, float>(from + done, between.data(), part);
      convert<float, To>(between.data(), to + done, part);
    }
  }
}

template <class Use>
Convert with_element(DType dtype, const Use& use) {
  if (dtype == DType::boolean) return use(bool{});
  if (dtype == DType::int8) return use(std::int8_t{});
  if (dtype == DType::int16) return use(std::int16_t{});
  if (dtype == DType::float16) return use(hwy::float16_t{});
  return dtype == DType::bfloat16 ? use(hwy::bfloat16_t{}) : with_lanes(dtype, use);
}

Convert converting(DType from, DType to) {
  if (from == to) return nullptr;
  if (can_be_lanes(from)) {
    return with_lanes(from, [&]<class From>(From) {
      return with_element(to, []<class To>(To) -> Convert { return convert<From, To>; });
    });
  }
  return with_lanes(to, [&]<class To>(To) {
    return with_element(from, []<class From>(From) -> Convert { return convert<From, To>; });
  });
}

template <Operation Op, class T>
void compute(const void* first, const void* second, std::uint64_t /*third*/, void* result,
             std::int64_t count) {
  using Result = std::conditional_t<is_predicate(Op), std::uint8_t, T>;
  constexpr bool kIsUnary = Op >= Operation::negate;
  const auto* const a = static_cast<const T*>(first);
  const auto* const b = static_cast<const T*>(kIsUnary ? first : second);
  auto* const results = static_cast<Result*>(result);
  GEMCUT_INDEPENDENT_STEPS
  for (std::int64_t i = 0; i < count; ++i)
    results[i] = static_cast<Result>(computed<Op>(a[i], b[i], T{}));
}

/// In two loops, since the compiler makes no vectors of both choices in one.
template <class T>
void clamp(const void* first, const void* second, std::uint64_t third, void* result,
           std::int64_t count) {
  compute<Operation::maximum, T>(first, second, 0, result, count);
  const T greatest = number_from<T>(third);
  for (T& each : std::span(static_cast<T*>(result), count))
    each = computed<Operation::minimum>(each, greatest, greatest);
}

[[noreturn]] void refuse_zero() {
  throw Error(Error::Kind::out_of_range, "pointwise: an integer is divided by zero");
}

template <Operation Op, class T>
void divide_integers(const void* first, const void* second, std::uint64_t /*third*/, void* result,
                     std::int64_t count) {
  const auto* const a = static_cast<const T*>(first);
  const auto* const b = static_cast<const T*>(second);
  auto* const results = static_cast<T*>(result);
  using Unsigned = std::make_unsigned_t<T>;
  if constexpr (sizeof(T) == 8) {
    constexpr Unsigned kNarrow = 1 << 30;
    Unsigned bits = 0;
    for (std::int64_t i = 0; i < count; ++i) bits |= (a[i] + kNarrow) | (b[i] + kNarrow);
    for (std::int64_t i = 0; bits >= 2 * kNarrow && i < count; ++i) {
      const T divisor = *static_cast<const volatile T*>(b + i);
      if (divisor == 0) refuse_zero();
      results[i] = divided<Op>(a[i], divisor);
    }
    if (bits >= 2 * kNarrow) return;
  }
  // Vectors can divide floats, and these are wide enough for a quotient to round to the right whole
  // number.
  using Float = std::conditional_t<sizeof(T) == 1, float, double>;
  std::int32_t zeros = 0;
  GEMCUT_INDEPENDENT_STEPS
  for (std::int64_t i = 0; i < count; ++i) {
    const auto divisor = static_cast<std::int32_t>(b[i]);
    const std::int32_t is_zero = divisor == 0 ? 1 : 0;
    zeros |= is_zero;
    const Float exact =
        static_cast<Float>(static_cast<std::int32_t>(a[i])) / static_cast<Float>(divisor | is_zero);
    const Float whole = Op == Operation::truncate_divide ? std::trunc(exact) : std::floor(exact);
    // The least int32 divided by -1 wraps.
    const auto quotient =
        static_cast<Unsigned>(static_cast<std::int32_t>(whole < Float{0x1p31} ? whole : -whole));
    results[i] = Op == Operation::remainder
                     ? static_cast<Unsigned>(a[i]) - quotient * static_cast<Unsigned>(b[i])
                     : quotient;
  }
  if (zeros != 0) refuse_zero();
}

Compute computing(Operation operation, DType lanes) {
  return with_lanes(lanes, [&]<class T>(T) {
    Compute chosen = nullptr;
    with_operation<T>(operation, [&](auto op) {
      if constexpr (op() == Operation::clamp) {
        chosen = clamp<T>;
      } else if constexpr (is_division(op()) && std::is_integral_v<T>) {
        chosen = divide_integers<op(), T>;
      } else {
        chosen = compute<op(), T>;
      }
    });
    return chosen;
  });
}

/// The reciprocal is rounded down, so that a quotient is right or one too small.
template <class T, bool GivesRemainder>
void divide(const void* first, const void* /*second*/, std::uint64_t third, void* result,
            std::int64_t count) {
  using Unsigned = std::make_unsigned_t<T>;
  using Twice = std::conditional_t<sizeof(T) == 8, unsigned __int128, std::uint64_t>;
  const auto divisor = static_cast<Unsigned>(third);
  const Unsigned reciprocal = ~Unsigned{0} / divisor;
  GEMCUT_INDEPENDENT_STEPS
  for (std::int64_t i = 0; i < count; ++i) {
    const T own = static_cast<const T*>(first)[i];
    const auto flip = static_cast<Unsigned>(own >> (8 * sizeof(T) - 1));
    const Unsigned number = own ^ flip;
    auto quotient = static_cast<Unsigned>(Twice{number} * reciprocal >> 8 * sizeof(T));
    quotient = (quotient + (number - quotient * divisor >= divisor ? 1 : 0)) ^ flip;
    static_cast<Unsigned*>(result)[i] = GivesRemainder ? own - quotient * divisor : quotient;
  }
}

Compute dividing(Operation operation, DType lanes) {
  if (operation == Operation::remainder)
    return lanes == DType::int32 ? divide<std::int32_t, true> : divide<std::int64_t, true>;
  return lanes == DType::int32 ? divide<std::int32_t, false> : divide<std::int64_t, false>;
}

constexpr MapKernels kKernels{converting, computing, dividing};

}  // namespace
}  // namespace gemcut::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gemcut::cpu {

const MapKernels& MapKernels::of(Isa isa) { return *GEMCUT_FOR_ISA(isa, kKernels); }

}  // namespace gemcut::cpu
#endif
