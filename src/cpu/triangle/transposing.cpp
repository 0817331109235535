// For an input that lies in another order than the output. A tile is read across its lines into a
// buffer in the L1 cache, and written along them. Columns that become all zeros are not read.

#include "cpu/triangle/line.h"
#include "cpu/triangle/variants.h"

namespace gemcut::cpu {
namespace {

constexpr int kTileBytes = 16 << 10;
constexpr int kUsualTileLines = 64;

/// Bands are cut to these lengths. The short one keeps all workers busy when bands are few.
constexpr std::int64_t kLongCut = 16 << 10;
constexpr std::int64_t kShortCut = 2 << 10;

/// `count` lines of `length` that follow each other along the second axis, from `start` on.
template <class T, int TileLines>
void keep_band(const TriangleProblem& problem, const Place& start, std::int64_t count,
               std::int64_t length) {
  constexpr std::int64_t kTileColumns = kTileBytes / TileLines / sizeof(T);
  const auto* const input = static_cast<const T*>(problem.input);
  auto* const output = static_cast<T*>(problem.output);
  const Place along = problem.line.step;
  const Place across = problem.lines.axes[0].step;

  const std::int64_t deepest = std::max(start[kDepth], start.moved(across, count - 1)[kDepth]);
  const Range needed = kept_columns(deepest, along[kDepth], length);
  const auto zero_all = [&](Range columns) {
    for (std::int64_t i = 0; i < count; ++i) {
      zero_columns(output + start.moved(across, i)[kOutput], along[kOutput], columns);
    }
  };
  zero_all({.begin = 0, .end = needed.begin});
  zero_all({.begin = needed.end, .end = length});

  alignas(64) std::array<T, TileLines * kTileColumns> tile;
  for (std::int64_t first = needed.begin; first < needed.end; first += kTileColumns) {
    const std::int64_t columns = std::min(kTileColumns, needed.end - first);
    const Place corner = start.moved(along, first);
    for (std::int64_t column = 0; column < columns; ++column) {
      const T* const from = input + corner.moved(along, column)[kInput];
      T* const to = &tile[column * TileLines];
      if (across[kInput] == 1 && count == TileLines) {
        std::memcpy(to, from, TileLines * sizeof(T));
      } else {
        for (std::int64_t i = 0; i < count; ++i) to[i] = from[i * across[kInput]];
      }
    }
    for (std::int64_t i = 0; i < count; ++i) {
      const Place line = corner.moved(across, i);
      write_line(&tile[i], TileLines, output + line[kOutput], along[kOutput],
                 kept_columns(line[kDepth], along[kDepth], columns), columns);
    }
  }
}

template <TileSize Size>
void keep_bands(const TriangleProblem& problem, const Context& context) {
  constexpr int kTileLines = scaled(kUsualTileLines, Size);
  const TriangleProblem ordered = problem.with_lines_in_input_order();
  const std::int64_t sheet_lines = ordered.lines.axes[0].size;
  const std::int64_t sheet_bands = ceil_div(sheet_lines, kTileLines);
  const Workers workers = workers_for(problem, context, Size);
  const std::int64_t length = problem.line.size;
  const std::int64_t band_count = problem.lines.count / sheet_lines * sheet_bands;
  const std::int64_t cut_length =
      band_count < 4 * std::int64_t{workers.size()} ? kShortCut : kLongCut;
  const std::int64_t cuts = ceil_div(length, cut_length);
  Dealer bands(band_count * cuts, workers);
  workers.run([&](int worker) {
    bands.drain(worker, [&](std::int64_t task) {
      const std::int64_t band = task / cuts;
      const std::int64_t column = task % cuts * cut_length;
      const std::int64_t in_sheet = band % sheet_bands * kTileLines;
      const std::int64_t line = band / sheet_bands * sheet_lines + in_sheet;
      for_each_run_of_lines(ordered, {.begin = line, .end = line + 1},
                            [&](const Place& start, std::int64_t /*count*/) {
                              with_any_width(problem.width, [&]<class T>(T) {
                                keep_band<T, kTileLines>(
                                    ordered, start.moved(ordered.line.step, column),
                                    std::min<std::int64_t>(kTileLines, sheet_lines - in_sheet),
                                    std::min(cut_length, length - column));
                              });
                            });
    });
  });
}

}  // namespace

void keep_by_transposing(const TriangleProblem& problem, const Context& context,
                         TileSize tile_size) {
  if (tile_size == TileSize::small) return keep_bands<TileSize::small>(problem, context);
  keep_bands<TileSize::usual>(problem, context);
}

}  // namespace gemcut::cpu
