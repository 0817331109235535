// One worker's products of blocks, for matrices of any layout. Matrix products and attention are
// made of these. A sum's order depends on the method and the depth alone.
#pragma once

#include "core/scratch.h"
#include "cpu/pointwise/stager.h"
#include "cpu/product/dot_kernels.h"
#include "cpu/product/vector_kernels.h"

namespace gemcut::cpu {

enum class Method : std::uint8_t {
  dots,
  outer,
  /// Like `outer`, but a shallow float32 sum is made in shorter stretches, and so rounds less.
  fine,
  /// Like `outer`, but each sum is one chain, so that adding zero terms doesn't change it.
  unbroken,
};

struct BlockSizes {
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t depth;
};

/// Rows of float32 or int32, each with room for whole vectors.
struct Sums {
  float* data;
  std::int64_t pitch;

  [[nodiscard]] float* row(std::int64_t number) const { return data + number * pitch; }
  [[nodiscard]] Matrix matrix() const {
    return {reinterpret_cast<std::byte*>(data), DType::float32, pitch, 1};
  }
};

/// An odd number of cache lines keeps a buffer's rows out of each other's sets.
inline std::int64_t pitch_for(std::int64_t columns) {
  return round_up(columns, kWidestLanes) | kWidestLanes;
}

inline Patch patch_of(const Matrix& matrix, std::int64_t rows, std::int64_t columns) {
  return {columns, matrix.column_step, rows, matrix.row_step};
}

class Multiplier {
 public:
  /// No block is larger than `most`. The second matrices have this dtype, and so have the first
  /// ones, though those may be float32 unless the method is `dots`. Against int8 they may also be
  /// int16, in rows of whole cache lines that end with zeros.
  Multiplier(Method method, Pairing pairing, DType dtype, BlockSizes most, Isa isa);

  void take_buffers(Scratch::Cutter& cutter);
  void multiply(const Matrix& first, const Matrix& second, BlockSizes sizes, Sums sums) const;

 private:
  void by_dots(const Matrix& first, const Matrix& second, BlockSizes sizes, Sums sums) const;
  void by_outer(const Matrix& first, const Matrix& second, BlockSizes sizes, Sums sums) const;
  /// Rows with zeros after them, in the second buffer. Returns their pitch in bytes.
  [[nodiscard]] std::int64_t pad(const Matrix& matrix, std::int64_t rows, std::int64_t depth) const;

  Method method_;
  Pairing pairing_;
  int width_;
  const DotKernels& dots_;
  const ProductKernels& kernels_;
  Stager mover_;
  Stager widener_;
  Stager float_mover_;
  std::int64_t most_rows_;
  /// What is staged at a time.
  std::int64_t depth_;
  std::int64_t columns_;
  std::byte* first_ = nullptr;
  std::byte* second_ = nullptr;
  float* partial_ = nullptr;
};

}  // namespace gemcut::cpu
