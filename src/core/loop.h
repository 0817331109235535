// Several operands walked together, so that stride logic is written once.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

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

/// A place in each of `N` operands, or a step from one place to another. It counts elements.
template <int N, class Number = std::int64_t>
struct Offsets {
  Number of[N];

  GEMCUT_PORTABLE Number operator[](int operand) const { return of[operand]; }
  GEMCUT_PORTABLE Number& operator[](int operand) { return of[operand]; }

  [[nodiscard]] GEMCUT_PORTABLE Offsets moved(const Offsets& step, Number times) const {
    Offsets sum;
    for (int i = 0; i < N; ++i) sum.of[i] = of[i] + step.of[i] * times;
    return sum;
  }

  GEMCUT_PORTABLE bool operator==(const Offsets& other) const {
    bool is_equal = true;
    for (int i = 0; i < N; ++i) is_equal &= of[i] == other.of[i];
    return is_equal;
  }
};

/// The least and the greatest offset that a loop reaches in one operand.
struct Reach {
  std::int64_t least = 0;
  std::int64_t greatest = 0;

  [[nodiscard]] std::int64_t extent() const { return greatest - least + 1; }

  [[nodiscard]] std::span<std::byte> bytes_from(void* origin, int width) const {
    return {static_cast<std::byte*>(origin) + least * width,
            static_cast<std::size_t>(extent() * width)};
  }
};

/// A loop nest over `N` operands of one shape, with as few axes as their strides allow. Elements
/// are numbered along the first axis first, and a run along that axis is a line. An operand is
/// anything that is linear in the indices, and need not be an address.
template <int N>
struct Loop {
  struct Axis {
    std::int64_t size;
    Offsets<N> step;
  };

  std::int64_t count = 1;
  int rank = 1;
  Axis axes[kMaxRank];  ///< A plain array, because kernels read it.

  /// A loop over one element. The unused axes are not cleared, since that would slow a small call.
  GEMCUT_PORTABLE Loop() { axes[0] = {.size = 1, .step = {}}; }

  /// Walks `leader` in the order of its memory. `step_along(dim)` gives every operand's stride.
  template <class StepAlong>
  static Loop over(const View& leader, const StepAlong& step_along) {
    Loop loop;
    for (const int dim : MemoryOrder(leader)) loop.add(leader.sizes()[dim], step_along(dim));
    return loop;
  }

  /// Adds an outermost axis. If it continues the last axis in every operand, the two are merged.
  void add(std::int64_t size, const Offsets<N>& step) {
    if (size == 1) return;
    Axis& last = axes[rank - 1];
    if (count == 1) {
      last = {.size = size, .step = step};
    } else if (Offsets<N>{}.moved(last.step, last.size) == step) {
      last.size *= size;
    } else {
      axes[rank++] = {.size = size, .step = step};
    }
    count *= size;
  }

  /// The loop that is left when one axis is set apart.
  [[nodiscard]] Loop without(int axis) const {
    Loop rest;
    for (int i = 0; i < rank; ++i) {
      if (i != axis) rest.add(axes[i].size, axes[i].step);
    }
    return rest;
  }

  /// The loop over `M` successive operands alone, which may need fewer axes.
  template <int M>
  [[nodiscard]] Loop<M> narrowed(int first_operand = 0) const {
    Loop<M> fewer;
    for (int i = 0; i < rank; ++i) {
      Offsets<M> step;
      std::copy_n(axes[i].step.of + first_operand, M, step.of);
      fewer.add(axes[i].size, step);
    }
    return fewer;
  }

  [[nodiscard]] Reach reach(int operand) const {
    Reach reach;
    for (int i = 0; i < rank; ++i) {
      const std::int64_t distance = (axes[i].size - 1) * axes[i].step[operand];
      (distance < 0 ? reach.least : reach.greatest) += distance;
    }
    return reach;
  }

  [[nodiscard]] GEMCUT_PORTABLE Offsets<N> place_of(std::int64_t number) const {
    Offsets<N> place{};
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
    for (int i = 0; i < rank - 1; ++i) {
      const std::int64_t outer = number / axes[i].size;
      place = place.moved(axes[i].step, number - outer * axes[i].size);
      number = outer;
    }
    return place.moved(axes[rank - 1].step, number);
  }

  /// Visits `length` elements from number `first` on, split into parts at the ends of lines. It
  /// calls `visit(elements before the part, its first place, its length)`. Only finding the first
  /// part needs divisions.
  template <class Visit>
  void for_each_line(std::int64_t first, std::int64_t length, const Visit& visit) const {
    Offsets<N> start{};
    if (rank == 1) return visit(std::int64_t{0}, start.moved(axes[0].step, first), length);
    std::int64_t indices[kMaxRank];
    std::int64_t skipped = first % axes[0].size;
    for (int i = 1; i < rank; ++i) {
      first /= axes[i - 1].size;
      indices[i] = first % axes[i].size;
      start = start.moved(axes[i].step, indices[i]);
    }
    for (std::int64_t done = 0; done < length; skipped = 0) {
      const std::int64_t part = std::min(axes[0].size - skipped, length - done);
      visit(done, start.moved(axes[0].step, skipped), part);
      done += part;
      for (int i = 1; i < rank; ++i) {
        start = start.moved(axes[i].step, 1);
        if (++indices[i] < axes[i].size) break;
        start = start.moved(axes[i].step, -axes[i].size);
        indices[i] = 0;
      }
    }
  }
};

/// A view's elements, numbered in row-major order.
Loop<1> in_row_major_order(const View& view);
/// A view's elements, numbered in the order of their memory.
Loop<1> in_memory_order(const View& view);

}  // namespace gemcut
