// What the kernels of the product and fused families share.
#pragma once

#include "cuda/numbers.cuh"
#include "cuda/queue.cuh"
#include "cuda/skeletons/locator.cuh"
#include "cuda/teams.cuh"
#include "problems/product.h"

namespace gemcut::cuda {

/// Calls `use` with an element of one of the family's floating dtypes.
template <class Use>
void with_narrow_float(DType dtype, const Use& use) {
  with_float(dtype, [&]<class T>(T element) {
    if constexpr (sizeof(T) <= 4) use(element);
  });
}

template <class T, int Size>
__device__ __forceinline__ bool are_one_unit(const T* first, std::int64_t step, int count) {
  return step == 1 && count >= Size &&
         reinterpret_cast<std::uintptr_t>(first) % sizeof(Elements<T, Size>) == 0;
}

/// Zeros stand for the elements past `count`.
template <int Size, class T>
__device__ __forceinline__ Elements<T, Size> load_elements(const T* first, std::int64_t step,
                                                           int count) {
  if (are_one_unit<T, Size>(first, step, count))
    return *reinterpret_cast<const Elements<T, Size>*>(first);
  Elements<T, Size> own;
#pragma unroll
  for (int i = 0; i < Size; ++i) own.of[i] = i < count ? first[i * step] : T{};
  return own;
}

template <int Size, class T>
__device__ __forceinline__ void store_elements(T* first, std::int64_t step, int count,
                                               const Elements<T, Size>& own) {
  if (are_one_unit<T, Size>(first, step, count)) {
    *reinterpret_cast<Elements<T, Size>*>(first) = own;
    return;
  }
#pragma unroll
  for (int i = 0; i < Size; ++i) {
    if (i < count) first[i * step] = own.of[i];
  }
}

/// A product problem as a kernel takes it.
template <class Index>
struct Factors {
  using Place = Offsets<ProductProblem::kOperands, Index>;

  Locator<ProductProblem::kOperands, Index> batch;
  Index rows;
  Index columns;
  Index depth;
  Matrix first;
  Matrix second;
  Matrix output;
  Matrix addend;
  float scale;
  float addend_scale;

  explicit Factors(const ProductProblem& problem)
      : batch(problem.batch),
        rows(static_cast<Index>(problem.rows)),
        columns(static_cast<Index>(problem.columns)),
        depth(static_cast<Index>(problem.depth)),
        first(problem.first),
        second(problem.second),
        output(problem.output),
        addend(problem.addend),
        scale(problem.scale),
        addend_scale(problem.addend_scale) {}

  template <class T>
  __device__ static T* at(const Matrix& matrix, Index start, Index row, Index column) {
    return matrix.elements<T>() + (start + row * static_cast<Index>(matrix.row_step) +
                                   column * static_cast<Index>(matrix.column_step));
  }

  template <class T>
  __device__ void write(const Place& place, Index row, Index column, float sum) const {
    float added = -0.0F;
    if (addend.data != nullptr)
      added = addend_scale *
              static_cast<float>(*at<T>(addend, place[ProductProblem::kAddend], row, column));
    *at<T>(output, place[ProductProblem::kOutput], row, column) =
        static_cast<T>(fmaf(sum, scale, added));
  }
};

}  // namespace gemcut::cuda
