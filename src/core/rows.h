// A view and an axis, reduced to numbered rows, so that stride logic is written once.
#pragma once

#include <array>
#include <cstdint>

#include "core/portable.h"
#include "gemcut/view.h"

namespace gemcut {

/// A view's dimensions of more than one element, from the smallest stride to the largest.
class MemoryOrder {
 public:
  explicit MemoryOrder(const View& view);

  [[nodiscard]] const int* begin() const { return dims_.data(); }
  [[nodiscard]] const int* end() const { return dims_.data() + count_; }

 private:
  std::array<int, kMaxRank> dims_{};
  int count_ = 0;
};

/// Element `column` of row `row` is at `data[offset(row) + column * step]`.
/// Default-constructed, it stands for an operand that a call doesn't have.
struct Rows {
  /// A run of dimensions other than the axis that one stride describes.
  struct Batch {
    std::int64_t size;
    std::int64_t stride;
  };

  void* data = nullptr;
  std::int64_t count = 0;
  std::int64_t length = 0;
  std::int64_t step = 1;
  int width = 0;  ///< Bytes per element.
  int batch_rank = 1;
  Batch batches[kMaxRank]{};  ///< Fastest first. A plain array, because kernels read it.

  /// Makes each element a row.
  static constexpr int kNoAxis = -1;

  /// Operands that are made with the same `order` number their rows alike.
  static Rows along(const View& view, int axis, const MemoryOrder& order);
  static Rows packed(void* data, int width, std::int64_t count, std::int64_t length);

  /// Repeats the rows along one more dimension, which is the slowest so far.
  void add_batch(Batch next);

  GEMCUT_PORTABLE explicit operator bool() const { return data != nullptr; }

  template <class T>
  [[nodiscard]] GEMCUT_PORTABLE T* elements() const {
    return static_cast<T*>(data);
  }

  [[nodiscard]] GEMCUT_PORTABLE std::int64_t offset(std::int64_t row) const {
    std::int64_t sum = 0;
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
    for (int i = 0; i < batch_rank - 1; ++i) {
      const std::int64_t outer = row / batches[i].size;
      sum += (row - outer * batches[i].size) * batches[i].stride;
      row = outer;
    }
    return sum + row * batches[batch_rank - 1].stride;
  }

  /// The offsets of `number` rows from `first` on, without a division for each.
  void offsets(std::int64_t first, int number, std::int64_t* result) const;

  /// Each row is contiguous, and they start `batches[0].stride` apart.
  [[nodiscard]] bool is_matrix() const { return step == 1 && batch_rank == 1; }
  /// The rows follow each other with no gaps.
  [[nodiscard]] bool is_packed() const { return is_matrix() && batches[0].stride == length; }
  /// Neighbours in memory belong to successive rows, so it pays to walk across rows.
  [[nodiscard]] bool is_interleaved() const;
};

}  // namespace gemcut
