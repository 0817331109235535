#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "gemcut/fused.h"
#include "problems/product.h"

namespace gemcut {

/// Over the rows of the first view. Null stands for an operand that the call doesn't have, and a
/// vector is the same for all rows.
template <std::size_t N>
Loop<static_cast<int>(N)> loop_over_rows(const std::array<const View*, N>& views) {
  Loop<static_cast<int>(N)> rows;
  for (int dim = views[0]->rank() - 2; dim >= 0; --dim) {
    Offsets<static_cast<int>(N)> step{};
    for (std::size_t i = 0; i < N; ++i)
      step.of[i] = views[i] != nullptr && views[i]->rank() > 1 ? views[i]->strides()[dim] : 0;
    rows.add(views[0]->sizes()[dim], step);
  }
  return rows;
}

/// Rows are outputs. The bias and the scales are matrices of one row.
struct LinearMap {
  Matrix matrix;
  Matrix bias;
  Matrix scales;

  /// The map of a linear layer, or of one of several experts.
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
  Device device;
  Matrix input;
  std::int64_t rows;
  std::int64_t depth;
  std::span<const ProjectionPart> parts;
  bool is_invariant;
  /// A norm to apply to the input first. Only the GPU kernels support it.
  const Norm* norm = nullptr;
};

// What each back end has, for arguments that have been checked.
using AddAndNormKernel = void(const View& input, const Norm& norm, const View& output,
                              const ResidualOptions& options, const Context& context);
using RotateKernel = void(const View& input, const View& cosines, const View& sines,
                          RotaryPairs pairs, const View& output, const Context& context);
using GateKernel = void(const View& gates, const View& values, Activation activation,
                        const View& output, const Context& context);
using ProjectKernel = void(const ProjectionProblem& problem, const Context& context);
using RouteKernel = void(const View& logits, const View& choices, const View& shares,
                         const RouteOptions& options, const Context& context);
using MixKernel = void(const View& input, const Experts& experts, const View& choices,
                       const View& shares, const View& output, bool is_invariant,
                       const Context& context);

}  // namespace gemcut
