// How the row-wise skeleton cuts its problem: rows into tiles, and a row into chunks that stay in
// the cache. Nothing here depends on the threads, so neither does the order of any sum.
#pragma once

#include <algorithm>
#include <cstdlib>

#include "cpu/reduce/vector_kernels.h"
#include "cpu/workers.h"

namespace gemcut::cpu {

/// Shorter rows are not worth adding a vector's lanes up for.
inline constexpr std::int64_t kLeastAlong = 32;

class RowTiling {
 public:
  using enum RowwiseProblem::Operand;

  RowTiling(const RowwiseProblem& problem, bool walks_across)
      : walks_across(walks_across), row_count_(problem.rows.count) {
    const auto& run = problem.rows.axes[0];
    const auto& line = problem.elements.axes[0];
    const std::int64_t size = problem.elements.count;
    span_ = line.size >= kLongLine ? line.size : size;
    if (walks_across) {
      // Short chunks of many rows read memory in long bursts. Folds with a center need longer
      // chunks, since merging centers is slow.
      const std::int64_t least = has_center(problem.recipe.fold) ? 32 : 8;
      chunk_ =
          size < kLeastAlong ? size : std::clamp<std::int64_t>(kTileSize / run.size, least, 128);
      most_rows =
          std::clamp<std::int64_t>(kTileSize / chunk_ / (size < kLeastAlong ? 2 : 1), 64, 1024);
      most_rows -= most_rows % kLeastStrip;
    } else {
      chunk_ = kTileSize / 2;
      const bool shares_lines = std::abs(run.step[kInput]) < std::abs(line.step[kInput]);
      most_rows = std::max<std::int64_t>(chunk_ / span_, shares_lines ? kLeastStrip : 1);
    }
    span_chunks_ = std::max<std::int64_t>((span_ + chunk_ / 2) / chunk_, 1);
    chunks = size / span_ * span_chunks_;
    most_length = std::max(span_ - (span_chunks_ - 1) * chunk_, std::min(chunk_, span_));
    piece_chunks = walks_across ? std::max<std::int64_t>(512 / chunk_, 16) : 4;
    pieces = ceil_div(chunks, piece_chunks);

    sheet_ = 2 * run.size >= most_rows || (walks_across && run.size >= kLeastStrip) ? run.size
                                                                                    : row_count_;
    sheet_tiles_ = ceil_div(sheet_, most_rows);
    most_rows =
        std::min(round_up(ceil_div(sheet_, sheet_tiles_), walks_across ? kLeastStrip : 1), sheet_);
    sheet_tiles_ = ceil_div(sheet_, most_rows);
    tiles = row_count_ / sheet_ * sheet_tiles_;
  }

  [[nodiscard]] Range rows_of(std::int64_t tile) const {
    const std::int64_t sheet = tile / sheet_tiles_ * sheet_;
    const std::int64_t first = tile % sheet_tiles_ * most_rows;
    return {sheet + first, sheet + std::min(first + most_rows, sheet_)};
  }

  /// A span's last chunk takes what is left, so none is very short.
  [[nodiscard]] std::int64_t start_of(std::int64_t chunk) const {
    return chunk / span_chunks_ * span_ + chunk % span_chunks_ * chunk_;
  }

  [[nodiscard]] Range chunks_of(std::int64_t piece) const {
    return {piece * piece_chunks, std::min((piece + 1) * piece_chunks, chunks)};
  }

  bool walks_across;
  std::int64_t tiles;
  std::int64_t most_rows;
  std::int64_t chunks;
  std::int64_t most_length;
  /// Chunks are merged into pieces, and pieces into rows. Workers may share a row's pieces.
  std::int64_t pieces;
  std::int64_t piece_chunks;

 private:
  static constexpr std::int64_t kTileSize = 8192;
  /// No chunk crosses the end of such a line, so it can be read where it lies.
  static constexpr std::int64_t kLongLine = 512;

  std::int64_t row_count_;
  std::int64_t span_;
  std::int64_t chunk_;
  std::int64_t span_chunks_;
  std::int64_t sheet_;  ///< No tile crosses a multiple of this many rows.
  std::int64_t sheet_tiles_;
};

}  // namespace gemcut::cpu
