// Compares elements with the GPU's own instructions for their type.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <type_traits>

#include "cuda/intrinsics.cuh"
#include "cuda/pack.cuh"
#include "problems/extrema.h"

namespace gemcut::cuda {

/// A key is an element with its bits flipped, read as a `Number`; no bit is lost.
template <class Number, class Bits>
class Ranking {
  static constexpr bool kIsInteger = std::is_integral_v<Number>;
  static constexpr bool kIsHalf = !kIsInteger && sizeof(Number) == 2;

 public:
  using Element = Bits;
  using Key = std::conditional_t<kIsInteger && sizeof(Number) < 4, int, Number>;

  explicit Ranking(const Extreme& extreme)
      : flips_(~std::uint64_t{0} / static_cast<Bits>(~Bits{0}) *
               static_cast<Bits>(extreme.flip())) {}

  __device__ static Key unflipped_key(Element element) { return bit_cast<Number>(element); }
  __device__ Key key(Element element) const {
    return unflipped_key(static_cast<Element>(element ^ flips_));
  }
  __device__ Element element(Key key) const {
    return static_cast<Element>(bit_cast<Element>(static_cast<Number>(key)) ^ flips_);
  }
  __device__ Pack<Element> flipped(Pack<Element> pack) const {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      pack.words[i] ^=
          static_cast<std::uint32_t>(sizeof(Bits) == 8 && i % 2 == 1 ? flips_ >> 32 : flips_);
    }
    return pack;
  }

  __device__ static Key lowest() {
    if constexpr (kIsInteger) {
      return static_cast<Number>(Bits{1} << (8 * sizeof(Bits) - 1));
    } else if constexpr (kIsHalf) {
      return unflipped_key(std::is_same_v<Number, __half> ? 0xFC00 : 0xFF80);
    } else {
      return -INFINITY;
    }
  }

  __device__ static Key highest() {
    if constexpr (kIsInteger) {
      return ~lowest();
    } else {
      return -lowest();
    }
  }

  /// A NaN beats every number, and no other NaN.
  __device__ static bool beats(Key key, Key other) {
    if constexpr (kIsInteger) {
      return key > other;
    } else if constexpr (kIsHalf) {
      return __hgtu(key, other) & __heq(other, other);
    } else {
      return !(key <= other) & (other == other);
    }
  }

  /// The better key, in either order: +0 is above -0, and a NaN's payload is lost.
  __device__ static Key better(Key key, Key other) {
    if constexpr (kIsInteger) {
      return max(key, other);
    } else if constexpr (kIsHalf) {
      return __hmax_nan(key, other);
    } else if constexpr (sizeof(Key) == 4) {
      return max_or_nan(key, other);
    } else {
      return isnan(key) || isnan(other) ? Key{NAN} : fmax(key, other);
    }
  }

  __device__ static Key worse(Key key, Key other) {
    if constexpr (kIsInteger) {
      return min(key, other);
    } else if constexpr (kIsHalf) {
      return __hmin_nan(key, other);
    } else {
      return -better(-key, -other);
    }
  }

  /// The best or the worst of a flipped pack's keys.
  template <bool IsBest>
  __device__ static Key extreme_in(const Pack<Element>& pack) {
    const auto pick = [](Key a, Key b) { return IsBest ? better(a, b) : worse(a, b); };
    if constexpr (kIsHalf) {
      using Pair = std::conditional_t<std::is_same_v<Number, __half>, __half2, __nv_bfloat162>;
      auto pair = bit_cast<Pair>(pack.words[0]);
#pragma unroll
      for (int i = 1; i < 4; ++i) {
        const auto next = bit_cast<Pair>(pack.words[i]);
        pair = IsBest ? __hmax2_nan(pair, next) : __hmin2_nan(pair, next);
      }
      return pick(pair.x, pair.y);
    } else {
      Key extreme = unflipped_key(pack[0]);
#pragma unroll
      for (int i = 1; i < kPackSize<Element>; ++i) extreme = pick(extreme, unflipped_key(pack[i]));
      return extreme;
    }
  }

 private:
  std::uint64_t flips_;  ///< Repeated for each element of a word.
};

/// A key and where it stands.
template <class Key, class Position>
struct Peak {
  Key key;
  Position position;
};

template <class Function>
void with_ranking(const Extreme& extreme, const Function& function) {
  switch (extreme.dtype) {
    case DType::float16:
      return function(Ranking<__half, std::uint16_t>(extreme));
    case DType::bfloat16:
      return function(Ranking<__nv_bfloat16, std::uint16_t>(extreme));
    case DType::float32:
      return function(Ranking<float, std::uint32_t>(extreme));
    case DType::float64:
      return function(Ranking<double, std::uint64_t>(extreme));
    default:
      with_width(size_of(extreme.dtype), [&]<class Bits>(Bits) {
        function(Ranking<std::make_signed_t<Bits>, Bits>(extreme));
      });
  }
}

}  // namespace gemcut::cuda
