// One operand of a row-wise problem, seen as strips: where it lies, or else through a buffer.
#pragma once

#include <array>
#include <cstring>

#include "core/scratch.h"
#include "cpu/pointwise/stager.h"
#include "cpu/reduce/tiling.h"

namespace gemcut::cpu {

/// A chunk of each of a tile's rows.
struct Cell {
  Range rows;
  Range elements;
  Offsets<RowwiseProblem::kOperands> start;
  bool is_even;  ///< Whether its rows are evenly spaced, and so are its elements.

  static Cell of(const RowwiseProblem& problem, Range rows, Range elements) {
    const auto is_in_line = [](const auto& loop, Range range) {
      return loop.rank == 1 || range.begin % loop.axes[0].size + range.size() <= loop.axes[0].size;
    };
    return {rows, elements,
            problem.rows.place_of(rows.begin).moved(problem.elements.place_of(elements.begin), 1),
            is_in_line(problem.rows, rows) && is_in_line(problem.elements, elements)};
  }

  [[nodiscard]] StripSizes sizes(bool lie_across, Upcoming upcoming) const {
    const auto count = static_cast<int>(rows.size());
    const auto length = static_cast<int>(elements.size());
    return lie_across ? StripSizes{true, length, std::max(count, kLeastStrip), upcoming}
                      : StripSizes{false, count, length, upcoming};
  }
};

class RowWindow {
 public:
  RowWindow(const RowwiseProblem& problem, const RowTiling& tiling, int operand, const void* data,
            DType dtype, Isa isa)
      : problem_(problem),
        stager_(data != nullptr ? dtype : strip_dtype(problem, operand),
                strip_dtype(problem, operand), isa),
        data_(static_cast<std::byte*>(const_cast<void*>(data))),
        operand_(operand),
        width_(size_of(dtype)),
        strip_width_(size_of(strip_dtype(problem, operand))),
        lies_across_(tiling.walks_across),
        row_step_(problem.rows.axes[0].step[operand]),
        step_(problem.elements.axes[0].step[operand]),
        // An odd number of cache lines keeps the strips out of each other's sets.
        pitch_(round_up(lies_across_ ? tiling.most_rows : tiling.most_length, kLeastStrip) |
               kLeastStrip),
        bytes_(data == nullptr ? 0
                               : pitch_ * strip_width_ *
                                     (lies_across_ ? tiling.most_length : tiling.most_rows)) {}

  /// To save build time, only bfloat16 has kernels of its own, and float16 is widened first.
  static DType strip_dtype(const RowwiseProblem& problem, int operand) {
    const bool stays_narrow =
        problem.dtype == DType::bfloat16 && problem.lanes == DType::float32 &&
        problem.output_dtype == problem.dtype &&
        (problem.recipe.finish != Finish::log_sum_exp || problem.result_dtype == problem.dtype) &&
        operand != RowwiseProblem::kAffine;
    return stays_narrow ? problem.dtype : std::max(problem.dtype, DType::float32);
  }

  void take_buffer(Scratch::Cutter& cutter) { buffer_ = cutter.take<std::byte>(bytes_); }

  /// Room for a cell's numbers in the lanes' dtype.
  [[nodiscard]] Strips take_strips(Scratch::Cutter& cutter) const {
    return {cutter.take<std::byte>(bytes_ / strip_width_ * size_of(problem_.lanes)), pitch_};
  }

  Strips read(const Cell& cell) {
    if (data_ == nullptr || is_direct(cell)) return room_for(cell);
    // Rows that share their weights need one strip, which may be here from the last tile.
    const bool is_shared = !lies_across_ && cell.is_even && row_step_ == 0;
    const std::array<std::int64_t, 3> wanted{is_shared ? 1 : 0, cell.elements.begin,
                                             is_shared ? cell.start[operand_] : cell.rows.begin};
    // A channel's weight needs only one vector.
    const bool is_constant =
        operand_ == RowwiseProblem::kAffine && !lies_across_ && cell.is_even && step_ == 0;
    if (std::exchange(held_, wanted) != wanted) {
      if (lies_across_ && cell.rows.size() < kLeastStrip) std::memset(buffer_, 0, bytes_);
      for_each_patch({cell.rows.begin, is_shared ? cell.rows.begin + 1 : cell.rows.end},
                     is_constant ? Range{cell.elements.begin, cell.elements.begin + kLeastStrip}
                                 : cell.elements,
                     true);
    }
    return {buffer_, is_shared ? 0 : pitch_, is_constant ? 0 : -1};
  }

  [[nodiscard]] Strips room_for(const Cell& cell) const {
    if (data_ == nullptr) return {};
    if (!is_direct(cell)) return {buffer_, pitch_};
    return {data_ + cell.start[operand_] * width_, lies_across_ ? step_ : row_step_};
  }

  /// Where the cell after this one most likely lies.
  [[nodiscard]] Upcoming after(const Cell& cell) const {
    const bool ends_rows = cell.elements.end == problem_.elements.count;
    const std::int64_t row = ends_rows ? cell.rows.end % problem_.rows.count : cell.rows.begin;
    const std::int64_t offset =
        problem_.rows.place_of(row)[operand_] +
        (ends_rows ? 0 : problem_.elements.place_of(cell.elements.end)[operand_]);
    return {data_ + offset * width_, row_step_ * width_, step_ * width_};
  }

  /// Copies what was written to the buffer into the operand.
  void write(const Cell& cell) const {
    if (!is_direct(cell)) for_each_patch(cell.rows, cell.elements, false);
  }

 private:
  [[nodiscard]] bool is_direct(const Cell& cell) const {
    return width_ == strip_width_ && cell.is_even &&
           (lies_across_ ? row_step_ == 1 && cell.rows.size() >= kLeastStrip : step_ == 1);
  }

  void for_each_patch(Range rows, Range elements, bool reads) const {
    const auto move = [&](std::int64_t offset, Patch patch, std::int64_t at, std::int64_t pitch) {
      std::byte* const array = data_ + offset * width_;
      std::byte* const buffer = buffer_ + at * strip_width_;
      reads ? stager_.read(array, patch, buffer, pitch)
            : stager_.write(array, patch, buffer, pitch);
    };
    const auto& loop = problem_.elements;
    const std::int64_t line = loop.axes[0].size;
    const std::int64_t sheet = loop.rank > 1 ? loop.axes[1].size : 1;
    const std::int64_t line_step = loop.rank > 1 ? loop.axes[1].step[operand_] : 0;
    problem_.rows.for_each_line(rows.begin, rows.size(), [&](auto row, auto start, auto run) {
      for (std::int64_t done = 0; done < elements.size();) {
        const std::int64_t number = elements.begin + done;
        const std::int64_t left = elements.size() - done;
        const std::int64_t offset = start[operand_] + loop.place_of(number)[operand_];
        const std::int64_t length = std::min(line - number % line, left);
        const std::int64_t lines =
            length < line ? 1 : std::min(left / line, sheet - number / line % sheet);
        if (lies_across_) {
          for (std::int64_t i = 0; i < lines; ++i) {
            move(offset + i * line_step, {run, row_step_, length, step_},
                 (done + i * length) * pitch_ + row, pitch_);
          }
        } else if (lines == 1) {
          move(offset, {length, step_, run, row_step_}, row * pitch_ + done, pitch_);
        } else {
          for (std::int64_t i = 0; i < run; ++i) {
            move(offset + i * row_step_, {length, step_, lines, line_step},
                 (row + i) * pitch_ + done, length);
          }
        }
        done += lines * length;
      }
    });
  }

  const RowwiseProblem& problem_;
  Stager stager_;
  std::byte* data_;
  int operand_;
  int width_;
  int strip_width_;
  bool lies_across_;
  std::int64_t row_step_;
  std::int64_t step_;
  std::int64_t pitch_;
  std::int64_t bytes_;
  std::byte* buffer_ = nullptr;
  std::array<std::int64_t, 3> held_{-1};
};

}  // namespace gemcut::cpu
