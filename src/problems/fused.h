#pragma once

#include <cstdint>
#include <span>

#include "gemcut/fused.h"
#include "problems/product.h"

namespace gemcut {

/// Rows are outputs. The bias and the scales are matrices of one row.
struct LinearMap {
  Matrix matrix;
  Matrix bias;
  Matrix scales;

  /// Of a linear layer, or of one of several experts.
  static LinearMap of(const Weights& weights, std::int64_t expert = 0) {
    const auto vector_of = [expert](const std::optional<View>& view) {
      if (!view) return Matrix();
      return Matrix{static_cast<std::byte*>(view->data()), view->dtype(), 0,
                    view->strides()[view->rank() - 1]}
          .moved(expert * view->strides()[0]);
    };
    return {Matrix::of(weights.matrix).moved(expert * weights.matrix.strides()[0]),
            vector_of(weights.bias), vector_of(weights.scales)};
  }
};

/// A `Projection` of some of the input's rows.
struct ProjectionPart {
  std::int64_t first_row;
  std::int64_t rows;
  std::int64_t columns;
  LinearMap weights;
  Matrix output;
  Activation activation = Activation::none;
  LinearMap values;
  float scale = 1;
  Matrix addend;
};

struct ProjectionProblem {
  Matrix input;
  std::int64_t rows;
  std::int64_t depth;
  std::span<const ProjectionPart> parts;
  bool is_invariant;
};

}  // namespace gemcut
