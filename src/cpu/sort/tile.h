// Moves a few consecutive rows between their operands and buffers in the cache, walking along or
// across the rows, whichever follows memory.
#pragma once

#include <array>
#include <cstring>

#include "cpu/sort/output.h"
#include "cpu/sort/vector_kernels.h"

namespace gemcut::cpu {

/// Interleaved rows of 32-bit elements then use whole cache lines.
inline constexpr int kMaxTileRows = kNetworkLanes;

/// In the buffers, the columns of a row are `ColumnPitch` apart.
template <class Bits, int ColumnPitch>
class Tile {
 public:
  Tile(const Rows& keys, std::int64_t first_row, int rows, int row_pitch)
      : keys_(keys),
        first_row_(first_row),
        rows_(rows),
        length_(static_cast<int>(keys.length)),
        row_pitch_(row_pitch) {}

  [[nodiscard]] std::int64_t first_row() const { return first_row_; }
  [[nodiscard]] int rows() const { return rows_; }

  void load(Bits* elements) const {
    const Rows& keys = keys_;
    const Offsets offsets = offsets_in(keys);
    const Bits* const data = keys.elements<Bits>();
    const std::int64_t step = keys.step;
    const std::int64_t pitch = row_pitch_;
    if (ColumnPitch == kMaxTileRows && rows_ == kMaxTileRows && keys.pitch() == 1 &&
        first_row_ % keys.run_size() + kMaxTileRows <= keys.run_size()) {
      // The rows lie side by side already. There are too many columns for the processor to
      // prefetch.
      for (std::int64_t column = 0; column < length_; ++column) {
        const Bits* const from = data + offsets[0] + column * step;
        __builtin_prefetch(from + 2 * kMaxTileRows);
        std::memcpy(elements + column * ColumnPitch, from, kMaxTileRows * sizeof(Bits));
      }
      return;
    }
    // Reading across very short rows saves a loop's start for each.
    walk(keys.is_interleaved() || (ColumnPitch > 1 && length_ <= 12), [&](int row) {
      return [from = data + offsets[row], to = elements + row * pitch, step](std::int64_t column) {
        to[column * ColumnPitch] = from[column * step];
      };
    });
  }

  void store(const SortProblem& problem, const Bits* elements, const Word* words,
             WordLayout layout) const {
    const Offsets keys = offsets_in(problem.sorted_keys);
    const Offsets payload = offsets_in(problem.payload);
    const Offsets sorted_payload = offsets_in(problem.sorted_payload);
    const std::int64_t pitch = row_pitch_;
    write_sorted<Bits>(problem, [&](const auto& put) {
      walk(problem.main_output().is_interleaved(), [&](int row) {
        return [put, layout, offsets = RowOffsets{keys[row], payload[row], sorted_payload[row]},
                row_elements = elements + row * pitch,
                row_words = words + row * pitch](std::int64_t rank) {
          const std::int64_t position = layout.index_in(row_words[rank * ColumnPitch]);
          put(offsets, rank, row_elements[position * ColumnPitch], position);
        };
      });
    });
  }

  /// Writes elements that are in order already.
  void store(const Rows& output, const Bits* elements) const {
    const Offsets offsets = offsets_in(output);
    Bits* const data = output.elements<Bits>();
    const std::int64_t step = output.step;
    const std::int64_t pitch = row_pitch_;
    walk(output.is_interleaved(), [&](int row) {
      return [from = elements + row * pitch, to = data + offsets[row], step](std::int64_t column) {
        to[column * step] = from[column * ColumnPitch];
      };
    });
  }

 private:
  using Offsets = std::array<std::int64_t, kMaxTileRows>;

  [[nodiscard]] Offsets offsets_in(const Rows& operand) const {
    Offsets offsets;  // Clearing it would show in the time for very short rows.
    operand.offsets(first_row_, rows_, offsets.data());
    return offsets;
  }

  /// Calls `visitor_for(row)(column)` for each element.
  template <class VisitorFor>
  void walk(bool goes_across, const VisitorFor& visitor_for) const {
    const int rows = rows_;
    const int length = length_;
    if (goes_across) {
      for (int column = 0; column < length; ++column) {
        if (rows == kMaxTileRows) {
#pragma GCC unroll 16
          for (int row = 0; row < kMaxTileRows; ++row) visitor_for(row)(column);
        } else {
          for (int row = 0; row < rows; ++row) visitor_for(row)(column);
        }
      }
      return;
    }
    for (int row = 0; row < rows; ++row) {
      const auto visit = visitor_for(row);
      int column = 0;
      for (; column + 4 <= length; column += 4) {
        for (int i = 0; i < 4; ++i) visit(column + i);
      }
      for (; column < length; ++column) visit(column);
    }
  }

  const Rows& keys_;
  std::int64_t first_row_;
  int rows_;
  int length_;
  int row_pitch_;
};

}  // namespace gemcut::cpu
