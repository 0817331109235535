#pragma once

#include <cstdint>

#include "core/checks.h"
#include "core/loop.h"
#include "core/numbers.h"
#include "gemcut/product.h"

namespace gemcut {

/// Steps count elements. With no data, it stands for an operand that the call doesn't have.
struct Matrix {
  std::byte* data = nullptr;
  DType dtype = DType::float32;
  std::int64_t row_step = 0;
  std::int64_t column_step = 0;

  /// The last two dimensions.
  static Matrix of(const View& view) {
    return {static_cast<std::byte*>(view.data()), view.dtype(), view.strides()[view.rank() - 2],
            view.strides()[view.rank() - 1]};
  }

  [[nodiscard]] Matrix moved(std::int64_t offset) const {
    return {data == nullptr ? data : data + offset * size_of(dtype), dtype, row_step, column_step};
  }
  [[nodiscard]] Matrix from(std::int64_t row, std::int64_t column) const {
    return moved(row * row_step + column * column_step);
  }
  [[nodiscard]] Matrix transposed() const { return {data, dtype, column_step, row_step}; }

  template <class T>
  [[nodiscard]] GEMCUT_PORTABLE T* elements() const {
    return reinterpret_cast<T*>(data);
  }
};

/// What an element of the first matrix and one of the second add to their result.
enum class Pairing : std::uint8_t { product, manhattan, euclidean, chebyshev };

/// [rows, depth] with [depth, columns], for each element of the batch.
struct ProductProblem {
  enum Operand : std::uint8_t { kFirst, kSecond, kOutput, kAddend, kOperands };

  Device device;
  Pairing pairing;
  bool is_invariant;
  Loop<kOperands> batch;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t depth;
  Matrix first;
  Matrix second;
  Matrix output;
  Matrix addend;
  float scale;
  float addend_scale;

  [[nodiscard]] DType dtype() const { return first.dtype; }

  /// The same results, as the transpose of the product of the transposes.
  [[nodiscard]] ProductProblem transposed() const {
    ProductProblem other = *this;
    other.rows = columns;
    other.columns = rows;
    other.first = second.transposed();
    other.second = first.transposed();
    other.output = output.transposed();
    other.addend = addend.transposed();
    for (int axis = 0; axis < batch.rank; ++axis)
      std::swap(other.batch.axes[axis].step[kFirst], other.batch.axes[axis].step[kSecond]);
    return other;
  }
};

/// A matrix for each batch and head.
struct Heads : Matrix {
  std::int64_t batch_step = 0;
  std::int64_t head_step = 0;

  static Heads of(const View& view) {
    return {Matrix::of(view), view.strides()[0], view.strides()[1]};
  }

  [[nodiscard]] GEMCUT_PORTABLE std::int64_t offset(std::int64_t batch, std::int64_t head,
                                                    std::int64_t row = 0) const {
    return batch * batch_step + head * head_step + row * row_step;
  }

  /// Whether each row is contiguous, and starts at a multiple of 16 bytes.
  [[nodiscard]] bool has_packs() const {
    const std::int64_t steps = (batch_step | head_step | row_step) * size_of(dtype);
    return column_step == 1 && (steps | reinterpret_cast<std::intptr_t>(data)) % 16 == 0;
  }
};

/// The members of an `AttentionProblem` that change from one step of decoding to the next.
struct History {
  Heads keys;
  Heads values;
  Heads mask;
  std::int64_t key_count;
  std::int64_t earlier_keys;
};

struct AttentionProblem {
  /// From here on, an exact score may be so far from the rounded one that its weight would
  /// overflow.
  static constexpr float kVastScore = 1 << 16;

  Device device;
  bool is_invariant;
  bool is_causal;
  float scale;
  std::int64_t batches;
  std::int64_t groups;
  std::int64_t group_size;  ///< The heads that share keys and values.
  std::int64_t query_count;
  std::int64_t key_count;
  std::int64_t key_size;
  std::int64_t value_size;
  Heads queries;
  Heads keys;
  Heads values;
  Heads output;
  Heads mask;
  Heads log_sums;  ///< Of one column.
  float cap = 0;
  std::int64_t earlier_keys = 0;  ///< Those before the first causal query's own.
  /// On a GPU, which then reads it in place of those members. So a recorded launch serves any
  /// length.
  const History* history = nullptr;
};

/// Rows are channels.
struct ConvolutionProblem {
  Device device;
  std::int64_t batches;
  std::int64_t channels;
  std::int64_t input_length;
  std::int64_t length;
  std::int64_t taps;
  std::int64_t stride;
  std::int64_t padding;
  std::int64_t dilation;
  Matrix input;
  std::int64_t input_batch_step;
  Matrix output;
  std::int64_t output_batch_step;
  Matrix filters;
  Matrix bias;  ///< Of one column.
};

}  // namespace gemcut
