// Elements as the numbers that sums are kept in.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <type_traits>

#include "gemcut/dtype.h"

namespace gemcut::cuda {

template <class T>
inline constexpr bool kIsHalf = std::is_same_v<T, __half> || std::is_same_v<T, __nv_bfloat16>;

template <class T>
using SumOf = std::conditional_t<kIsHalf<T>, float, T>;

/// The nearest that an element can hold.
template <class T>
__device__ __forceinline__ SumOf<T> rounded(SumOf<T> number) {
  return static_cast<SumOf<T>>(static_cast<T>(number));
}

template <class T, int Size>
struct alignas(Size * sizeof(T)) Elements {
  T of[Size];
};

/// Calls `use` with an element of a floating dtype.
template <class Use>
void with_float(DType dtype, const Use& use) {
  if (dtype == DType::float16) return use(__half{});
  if (dtype == DType::bfloat16) return use(__nv_bfloat16{});
  if (dtype == DType::float32) return use(float{});
  use(double{});
}

}  // namespace gemcut::cuda
