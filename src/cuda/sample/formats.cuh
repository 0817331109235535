// Comparisons of the one or two logits in a 32-bit word, all at once.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "cuda/intrinsics.cuh"
#include "cuda/pack.cuh"

namespace gemcut::cuda::sampling {

struct Singles {
  using Bits = std::uint32_t;
  using Lanes = float;

  __device__ static float as_float(Bits bits) { return bit_cast<float>(bits); }
  __device__ static Lanes rounded_up(float logit) { return logit; }
  __device__ static Lanes rounded_down(float logit) { return logit; }
  __device__ static Lanes greater(Lanes a, Lanes b) { return max_or_nan(a, b); }
  __device__ static Lanes lesser(Lanes a, Lanes b) { return fminf(a, b); }
  __device__ static float greatest(Lanes lanes) { return lanes; }
  __device__ static float least(Lanes lanes) { return lanes; }
  /// All bits of each logit in the range.
  __device__ static std::uint32_t inside(Lanes lanes, Lanes low, Lanes high) {
    return low <= lanes && lanes <= high ? ~0U : 0;
  }
};

template <class Pair>
struct Pairs {
  using Bits = std::uint16_t;
  using Lanes = Pair;

  __device__ static Lanes greater(Lanes a, Lanes b) { return __hmax2_nan(a, b); }
  __device__ static Lanes lesser(Lanes a, Lanes b) { return __hmin2(a, b); }
  __device__ static float greatest(Lanes pair) {
    return max_or_nan(__low2float(pair), __high2float(pair));
  }
  __device__ static float least(Lanes pair) { return fminf(__low2float(pair), __high2float(pair)); }
  __device__ static std::uint32_t inside(Lanes pair, Lanes low, Lanes high) {
    return __hle2_mask(low, pair) & __hle2_mask(pair, high);
  }
};

struct Halves : Pairs<__half2> {
  __device__ static float as_float(Bits bits) { return __half2float(__ushort_as_half(bits)); }
  __device__ static Lanes rounded_up(float logit) { return __half2half2(__float2half_ru(logit)); }
  __device__ static Lanes rounded_down(float logit) { return __half2half2(__float2half_rd(logit)); }
};

struct BrainHalves : Pairs<__nv_bfloat162> {
  __device__ static float as_float(Bits bits) { return bit_cast<float>(std::uint32_t{bits} << 16); }
  __device__ static Lanes rounded_up(float logit) {
    return __bfloat162bfloat162(__float2bfloat16_ru(logit));
  }
  __device__ static Lanes rounded_down(float logit) {
    return __bfloat162bfloat162(__float2bfloat16_rd(logit));
  }
};

}  // namespace gemcut::cuda::sampling
