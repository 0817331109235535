// A view and an axis, as numbered rows.
#pragma once

#include <cstdint>

#include "core/loop.h"
#include "core/portable.h"
#include "gemcut/view.h"

namespace gemcut {

/// A loop with one axis set apart: each of the loop's elements is the start of a row. Element
/// `column` of row `row` is at `data[offset(row) + column * step]`.
/// Default-constructed, it stands for an operand that a call doesn't have.
struct Rows : Loop<1> {
  int width = 0;  ///< Bytes per element.
  void* data = nullptr;
  std::int64_t length = 0;
  std::int64_t step = 1;

  GEMCUT_PORTABLE Rows() { count = axes[0].size = 0; }

  /// Operands that are made with the same `order` number their rows alike.
  static Rows along(const View& view, int axis, const MemoryOrder& order);
  static Rows packed(void* data, int width, std::int64_t count, std::int64_t length) {
    Rows rows;
    rows.data = data;
    rows.count = count;
    rows.length = length;
    rows.width = width;
    rows.axes[0] = {.size = count, .step = {length}};
    return rows;
  }

  GEMCUT_PORTABLE explicit operator bool() const { return data != nullptr; }

  template <class T>
  [[nodiscard]] GEMCUT_PORTABLE T* elements() const {
    return static_cast<T*>(data);
  }

  /// How many successive rows are evenly spaced, and how far apart they start.
  [[nodiscard]] GEMCUT_PORTABLE std::int64_t run_size() const { return axes[0].size; }
  [[nodiscard]] GEMCUT_PORTABLE std::int64_t pitch() const { return axes[0].step[0]; }
  GEMCUT_PORTABLE void set_pitch(std::int64_t pitch) { axes[0].step[0] = pitch; }

  [[nodiscard]] GEMCUT_PORTABLE std::int64_t offset(std::int64_t row) const {
    return place_of(row)[0];
  }

  [[nodiscard]] Rows only(std::int64_t row) const {
    Rows one = packed(elements<std::byte>() + offset(row) * width, width, 1, length);
    one.step = step;
    return one;
  }

  /// Splits `number` rows from `first` on into evenly spaced runs, and calls `visit(rows before the
  /// run, its first offset, its rows)`.
  template <class Visit>
  void for_each_run(std::int64_t first, std::int64_t number, const Visit& visit) const {
    for_each_line(first, number, [&](std::int64_t done, Offsets<1> start, std::int64_t run) {
      visit(done, start[0], run);
    });
  }

  /// The offsets of `number` rows from `first` on.
  void offsets(std::int64_t first, int number, std::int64_t* result) const;

  /// Each row is contiguous, and they are all evenly spaced.
  [[nodiscard]] bool is_matrix() const { return step == 1 && rank == 1; }
  /// The rows follow each other with no gaps.
  [[nodiscard]] bool is_packed() const { return is_matrix() && pitch() == length; }
  /// Neighbours in memory belong to successive rows, so it pays to walk across rows.
  [[nodiscard]] bool is_interleaved() const;
  /// Whether every row starts a multiple of `size` elements from the first, from an axis on.
  [[nodiscard]] bool starts_at_multiples_of(std::int64_t size, int first_axis = 0) const;

  /// The layout's name, as it stands in a shape class.
  [[nodiscard]] const char* layout_name() const;
};

}  // namespace gemcut
