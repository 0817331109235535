// A view and an axis, reduced to numbered rows, so that stride logic is written once.
#pragma once

#include <algorithm>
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
  Batch batches[kMaxRank];  ///< Fastest first. A plain array, because kernels read it.

  /// Clearing the unused batches would show in the time of a small call.
  GEMCUT_PORTABLE Rows() { batches[0] = {.size = 0, .stride = 0}; }

  /// Makes each element a row.
  static constexpr int kNoAxis = -1;

  /// Operands that are made with the same `order` number their rows alike.
  static Rows along(const View& view, int axis, const MemoryOrder& order);
  static Rows packed(void* data, int width, std::int64_t count, std::int64_t length) {
    Rows rows;
    rows.data = data;
    rows.count = count;
    rows.length = length;
    rows.width = width;
    rows.batches[0] = {.size = count, .stride = length};
    return rows;
  }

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

  /// Splits `number` rows from `first` on into runs that lie `batches[0].stride` apart, and calls
  /// `visit(rows before the run, its first offset, its rows)`. Only the first takes divisions.
  template <class Visit>
  void for_each_run(std::int64_t first, std::int64_t number, const Visit& visit) const {
    if (batch_rank == 1) return visit(std::int64_t{0}, first * batches[0].stride, number);
    std::int64_t indices[kMaxRank];
    std::int64_t start = 0;
    std::int64_t skipped = first % batches[0].size;
    for (int i = 1; i < batch_rank; ++i) {
      first /= batches[i - 1].size;
      indices[i] = first % batches[i].size;
      start += indices[i] * batches[i].stride;
    }
    for (std::int64_t done = 0; done < number; skipped = 0) {
      const std::int64_t run = std::min(batches[0].size - skipped, number - done);
      visit(done, start + skipped * batches[0].stride, run);
      done += run;
      for (int i = 1; i < batch_rank; ++i) {
        start += batches[i].stride;
        if (++indices[i] < batches[i].size) break;
        start -= batches[i].size * batches[i].stride;
        indices[i] = 0;
      }
    }
  }

  /// The offsets of `number` rows from `first` on.
  void offsets(std::int64_t first, int number, std::int64_t* result) const;

  /// Each row is contiguous, and they start `batches[0].stride` apart.
  [[nodiscard]] bool is_matrix() const { return step == 1 && batch_rank == 1; }
  /// The rows follow each other with no gaps.
  [[nodiscard]] bool is_packed() const { return is_matrix() && batches[0].stride == length; }
  /// Neighbours in memory belong to successive rows, so it pays to walk across rows.
  [[nodiscard]] bool is_interleaved() const;
};

}  // namespace gemcut
