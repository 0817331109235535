// The matrix instruction that every GPU from sm_80 on has.
#pragma once

#include <cuda_fp16.h>

#include <cstdint>
#include <type_traits>

namespace gemcut::cuda {

/// Neighbouring lanes that share a row of a matrix, and how many such groups a warp has.
inline constexpr int kQuad = 4;
inline constexpr int kQuads = 8;

/// A warp adds a [16, 16] times a [16, 8] of 16-bit floats to a [16, 8] of float32. Words hold
/// pairs along the depth. With q = lane / 4 and p = 2 * (lane % 4), a lane has:
/// - of `first`, the pairs at (q, p), (q + 8, p), (q, p + 8) and (q + 8, p + 8);
/// - of `second`, those at (p, q) and (p + 8, q);
/// - of `sums`, the elements (q, p), (q, p + 1), (q + 8, p) and (q + 8, p + 1).
template <class T>
__device__ __forceinline__ void add_product(float (&sums)[4], const std::uint32_t (&first)[4],
                                            const std::uint32_t (&second)[2]) {
#define GEMCUT_ADD_PRODUCT(type)                                                             \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                        \
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"        \
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                  \
               : "r"(first[0]), "r"(first[1]), "r"(first[2]), "r"(first[3]), "r"(second[0]), \
                 "r"(second[1]))
  if constexpr (std::is_same_v<T, __half>) {
    GEMCUT_ADD_PRODUCT("f16");
  } else {
    GEMCUT_ADD_PRODUCT("bf16");
  }
#undef GEMCUT_ADD_PRODUCT
}

}  // namespace gemcut::cuda
