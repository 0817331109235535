#include "cpu/count/vector_kernels.h"

#include <algorithm>
#include <array>

#include "cpu/highway_targets.h"
#include "cpu/skeletons/block.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/count/vector_kernels.cpp"
#include <hwy/foreach_target.h>
// Highway's other headers must follow that one.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace gemcut::cpu::HWY_NAMESPACE {
namespace {

/// Calls `use(function that makes an element's term, zero of the sum's type)`. That type is as
/// narrow as possible, so that a vector holds more sums.
template <class Bits, class Use>
HWY_INLINE void with_term(Term term, const Use& use) {
  using Signed = std::make_signed_t<Bits>;
  using Sum = std::conditional_t<sizeof(Bits) <= 2, std::int32_t, std::uint64_t>;
  if (term.significant != 0) {
    using Count = std::conditional_t<sizeof(Bits) == 1, std::uint16_t, Bits>;
    use([mask = static_cast<Bits>(term.significant)](
            Bits bits) { return static_cast<Bits>(static_cast<Bits>(bits & mask) != 0); },
        Count{});
  } else if (term.is_signed || sizeof(Bits) == 8) {
    use([](Bits bits) { return static_cast<Signed>(bits); }, Sum{});
  } else {
    use([](Bits bits) { return bits; }, Sum{});
  }
}

/// This many terms can't overflow a narrow sum.
constexpr std::int64_t kStretch = 1 << 15;

template <class Bits>
std::uint64_t sum_along(const void* data, std::int64_t count, Term term) {
  const auto* const elements = static_cast<const Bits*>(data);
  std::uint64_t total = 0;
  with_term<Bits>(term, [&](auto term_of, auto zero) HWY_ATTR {
    for (std::int64_t first = 0; first < count; first += kStretch) {
      auto sum = zero;
      for (std::int64_t i = first, end = std::min(first + kStretch, count); i < end; ++i)
        sum += term_of(elements[i]);
      total += sum;
    }
  });
  return total;
}

template <class Bits>
void sum_across(const void* data, std::int64_t step, int rows, int length, Term term,
                std::uint64_t* totals) {
  with_term<Bits>(term, [&]<class Sum>(auto term_of, Sum) HWY_ATTR {
    std::array<Sum, kMaxBlockRows<Bits>> sums;
    std::fill_n(sums.begin(), rows, 0);
    for (int column = 0; column < length; ++column) {
      const Bits* const elements = static_cast<const Bits*>(data) + column * step;
      for (int row = 0; row < rows; ++row) sums[row] += term_of(elements[row]);
    }
    for (int row = 0; row < rows; ++row) totals[row] += sums[row];
  });
}

template <class Bits, class T>
HWY_NOINLINE std::uint64_t find_bins_of(const Binner<T> binner, const T* elements, int count,
                                        std::uint32_t* __restrict bins) {
  Bits most = 0;
  for (int i = 0; i < count; ++i) {
    const T element = elements[i];
    const std::uint32_t bin = binner(element);
    bins[i] = bin + (bin == binner.bins ? i % kSpareBins : 0);
    if constexpr (std::is_integral_v<T>) most = std::max(most, static_cast<Bits>(element));
  }
  return static_cast<std::int64_t>(static_cast<T>(most));
}

template <class Bits>
std::uint64_t find_bins(const BinProblem& problem, std::int64_t first, int count,
                        std::uint32_t* bins) {
  std::uint64_t most = 0;
  with_binned(problem.dtype, [&]<class T>(T) {
    if constexpr (sizeof(T) == sizeof(Bits))
      most = find_bins_of<Bits>(Binner<T>::of(problem),
                                static_cast<const T*>(problem.input) + first, count, bins);
  });
  return most;
}

template <class Bits>
constexpr CountKernels kKernels{sum_along<Bits>, sum_across<Bits>, find_bins<Bits>};

const CountKernels& kernels_for(int width) {
  return *with_width(width, []<class Bits>(Bits) { return &kKernels<Bits>; });
}

}  // namespace
}  // namespace gemcut::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gemcut::cpu {

const CountKernels& CountKernels::of(int width, Isa isa) {
  return GEMCUT_FOR_ISA(isa, kernels_for)(width);
}

}  // namespace gemcut::cpu
#endif
