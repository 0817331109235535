// Operands' rows as float32, eight elements at a time. The dtype is a branch that all threads take
// alike, so one kernel serves every mix of dtypes and strides.
#pragma once

#include <cstring>

#include "cuda/product/results.cuh"
#include "problems/fused.h"

namespace gemcut::cuda {

inline constexpr int kChunk = 8;

struct Chunk {
  float of[kChunk];
};

template <class Use>
__device__ __forceinline__ void with_float_element(DType dtype, const Use& use) {
  if (dtype == DType::bfloat16) return use(__nv_bfloat16{});
  if (dtype == DType::float16) return use(__half{});
  use(float{});
}

/// A chunk's raw bits. Nothing waits for the load until `numbers` is called, so several loads can
/// be in flight.
struct Fetched {
  std::uint32_t words[kChunk];
  DType dtype;

  [[nodiscard]] __device__ __forceinline__ Chunk numbers() const {
    Chunk chunk;
    const auto widen = [&]<class T>(T) {
      Elements<T, kChunk> own;
      memcpy(static_cast<void*>(&own), words, sizeof(own));
#pragma unroll
      for (int i = 0; i < kChunk; ++i) chunk.of[i] = static_cast<float>(own.of[i]);
    };
    dtype == DType::int8 ? widen(std::int8_t{}) : with_float_element(dtype, widen);
    return chunk;
  }
};

/// One row. It reads as zeros past its length, and is not written there. An operand that the call
/// doesn't have has a length of zero.
struct Line {
  std::byte* data = nullptr;
  DType dtype = DType::float32;
  std::int64_t step = 0;
  std::int64_t start = 0;
  std::int64_t length = 0;

  /// A view's first row.
  static Line of(const View* view) {
    if (view == nullptr) return {};
    const int last = view->rank() - 1;
    return {static_cast<std::byte*>(view->data()), view->dtype(), view->strides()[last], 0,
            view->sizes()[last]};
  }

  __device__ static Line of(const Matrix& matrix, std::int64_t row, std::int64_t length) {
    return {matrix.data, matrix.dtype, matrix.column_step, row * matrix.row_step,
            matrix.data != nullptr ? length : 0};
  }

  [[nodiscard]] __device__ Line moved(std::int64_t offset) const {
    return {data, dtype, step, start + offset, length};
  }
  [[nodiscard]] __device__ Line until(std::int64_t end) const {
    return {data, dtype, step, start, end};
  }

  template <class T>
  [[nodiscard]] __device__ T* at(std::int64_t index) const {
    return reinterpret_cast<T*>(data) + (start + index * step);
  }

  __device__ float operator[](std::int64_t index) const {
    float number = 0;
    if (index < length)
      with_float_element(dtype, [&]<class T>(T) { number = static_cast<float>(*at<T>(index)); });
    return number;
  }

  /// Loads an element in two steps, so that nothing waits for the load before the second.
  [[nodiscard]] __device__ std::uint32_t bits_at(std::int64_t index) const {
    if (index >= length) return 0;
    return dtype == DType::float32 ? *at<std::uint32_t>(index) : *at<std::uint16_t>(index);
  }

  __device__ static float number_in(std::uint32_t bits, DType dtype) {
    if (dtype == DType::float16) return __ushort_as_half(static_cast<std::uint16_t>(bits));
    return __uint_as_float(dtype == DType::bfloat16 ? bits << 16U : bits);
  }

  __device__ void set(std::int64_t index, float number) const {
    with_float_element(dtype, [&]<class T>(T) { *at<T>(index) = static_cast<T>(number); });
  }

  [[nodiscard]] __device__ __forceinline__ Fetched fetch(std::int64_t first) const {
    Fetched fetched{.dtype = dtype};
    if (first >= length) return fetched;
    const auto load = [&]<class Bits>(Bits) {
      const auto own = load_elements<kChunk>(at<Bits>(first), step, count_from(first));
      memcpy(fetched.words, &own, sizeof(own));
    };
    if (dtype == DType::float32) {
      load(std::uint32_t{});
    } else {
      dtype == DType::int8 ? load(std::uint8_t{}) : load(std::uint16_t{});
    }
    return fetched;
  }

  __device__ __forceinline__ void store(std::int64_t first, const Chunk& chunk) const {
    if (first >= length) return;
    with_float_element(dtype, [&]<class T>(T) {
      Elements<T, kChunk> own;
#pragma unroll
      for (int i = 0; i < kChunk; ++i) own.of[i] = static_cast<T>(chunk.of[i]);
      store_elements(at<T>(first), step, count_from(first), own);
    });
  }

  /// How many elements the chunk from `first` on has.
  [[nodiscard]] __device__ int count_from(std::int64_t first) const {
    return static_cast<int>(min(length - first, std::int64_t{kChunk}));
  }
};

__device__ __forceinline__ float activated(Activation activation, float x) {
  if (activation == Activation::none) return x;
  if (activation == Activation::gelu) return 0.5F * x * erfcf(x * -0.70710678F);
  // The tanh form is (1 + tanh u) / 2, which is the sigmoid of 2u.
  const float slope = activation == Activation::silu ? 1 : fmaf(x * x, 0.071354816F, 1.5957691F);
  return x / (1 + expf(-x * slope));
}

}  // namespace gemcut::cuda
