#pragma once

#include <cstdint>
#include <type_traits>

#include "core/reduction.h"
#include "core/truth.h"

namespace gemcut {

/// What an element adds to a sum.
struct Term {
  /// If not zero, an element counts 1 if it has any of these bits.
  std::uint64_t significant;
  bool is_signed;

  template <class Bits>
  [[nodiscard]] GEMCUT_PORTABLE std::uint64_t of(Bits bits) const {
    if (significant != 0) return (bits & static_cast<Bits>(significant)) != 0 ? 1 : 0;
    return is_signed ? static_cast<std::uint64_t>(
                           std::int64_t{static_cast<std::make_signed_t<Bits>>(bits)})
                     : bits;
  }
};

/// No row is empty, and there is at least one.
struct SumProblem {
  Device device;
  Term term;
  Reduction input;
  Rows output;
  std::int64_t times;  ///< How often each element counts. An expanded input repeats them.
};

/// Count elements. Those with no bin are left out.
struct BinProblem {
  Device device;
  DType dtype;
  const void* input;
  std::int64_t count;
  /// Where the elements lie, if they are not contiguous. Only a GPU can have it.
  const Loop<1>* places;
  std::int64_t bins;
  std::int64_t* counts;  ///< Not yet cleared.
  double least;          ///< For floats.
  double greatest;
  /// For integers, on the host: the greatest, with a negative one as a huge number. If it is not
  /// null, `counts` has room for one more.
  std::uint64_t* most;
};

/// Gives each element its bin, or `bins` for none.
template <class T>
struct Binner {
  std::uint32_t bins;
  T least;
  T greatest;

  static Binner of(const BinProblem& problem) {
    return {static_cast<std::uint32_t>(problem.bins), static_cast<T>(problem.least),
            static_cast<T>(problem.greatest)};
  }

  GEMCUT_PORTABLE std::uint32_t operator()(T element) const {
    if constexpr (std::is_integral_v<T>) {
      const auto own = static_cast<std::uint64_t>(std::int64_t{element});
      return static_cast<std::uint32_t>(own < bins ? own : std::uint64_t{bins});
    } else {
      constexpr T kGreatestFloat = 0x1p31 - 128;
      const T place = (element - least) * static_cast<T>(bins) / (greatest - least);
      const T above_zero = place > 0 ? place : 0;
      const auto bin = static_cast<std::uint32_t>(
          static_cast<std::int32_t>(above_zero < kGreatestFloat ? above_zero : kGreatestFloat));
      const std::uint32_t outside =
          (element >= least ? 0 : bins) | (element <= greatest ? 0 : bins);
      const std::uint32_t inside = bin < bins - 1 ? bin : bins - 1;
      return inside > outside ? inside : outside;
    }
  }
};

template <class Use>
void with_binned(DType dtype, const Use& use) {
  if (dtype == DType::float32) return use(float{});
  if (dtype == DType::float64) return use(double{});
  if (dtype == DType::uint8) return use(std::uint8_t{});
  with_width(size_of(dtype), [&]<class Bits>(Bits) { use(std::make_signed_t<Bits>{}); });
}

}  // namespace gemcut
