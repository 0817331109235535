// The skeleton of an inclusive scan: how workers walk the rows, whatever the operation.
//
// Rows too few for the workers are cut into pieces, which a first pass reduces.
//
// An operation has these members:
//   State, start()               the result of a prefix of a row, and that of an empty one
//   follow(earlier, later)       the State of two successive runs of columns
//   Cursor, cursor(row)          where a row's operands are
//   fold(cursor, columns, state) the State after those columns
//   emit(cursor, columns, state) the same, writing their results
//   sheet_rows()                 how many successive rows lie evenly spaced in every operand
//   emit_across(cursor, column, states)
//                                writes one column of successive rows of a sheet
//   emit_rows(cursor, count, length)
//                                writes successive rows of a sheet, whole
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "core/rows.h"
#include "core/scratch.h"
#include "core/tile_size.h"
#include "cpu/workers.h"

namespace gemcut::cpu {

/// Walks `is_across` rows a column at a time. `least_pieces` cuts rows that need no cutting, for
/// tests.
template <class Operation>
void scan(const Operation& operation, const Rows& rows, bool is_across, int least_pieces,
          const Context& context, TileSize tile_size = TileSize::usual) {
  using State = Operation::State;
  // Some 10 us of scanning makes a thread worth waking.
  constexpr std::int64_t kGrain = 16 << 10;
  // Their states stay in the L1 cache.
  constexpr std::int64_t kMaxTileRows = 1024;
  // Fewer interleaved rows take turns at as many columns as stay in that cache.
  constexpr std::int64_t kLeastRowsAcross = 8;
  constexpr std::int64_t kTurnColumns = 128;
  // Finding such a row takes longer than scanning it.
  constexpr std::int64_t kShortRow = 96;

  const Workers workers =
      Workers(context).at_most(rows.count * rows.length / scaled(kGrain, tile_size));
  const std::int64_t tile = scaled(kMaxTileRows, tile_size);
  const std::int64_t tile_rows =
      is_across ? std::clamp<std::int64_t>(ceil_div(rows.count, workers.size()), 16,
                                           std::min(tile, kMaxTileRows))
                : std::clamp<std::int64_t>(tile / rows.length, 1, kMaxTileRows);
  const bool is_short = !is_across && rows.length <= kShortRow && least_pieces == 1;
  const std::int64_t sheet_rows = is_across || is_short ? operation.sheet_rows() : rows.count;
  const std::int64_t sheet_tiles = ceil_div(sheet_rows, tile_rows);
  const std::int64_t tiles = rows.count / sheet_rows * sheet_tiles;
  const std::int64_t piece_length =
      ceil_div(rows.length, std::max<std::int64_t>(workers.size() / tiles, least_pieces));
  const std::int64_t pieces = ceil_div(rows.length, piece_length);
  const auto columns_of = [&](std::int64_t piece) {
    return Range{.begin = piece * piece_length,
                 .end = std::min((piece + 1) * piece_length, rows.length)};
  };

  // Each piece but the last is reduced in as many parts as give every worker its share.
  const std::int64_t row_parts = (pieces - 1) * pieces;
  State* part_states = nullptr;
  const Scratch scratch(workers.allocator(), [&](Scratch::Cutter& cutter) {
    part_states = cutter.take<State>(rows.count * row_parts);
  });
  if (pieces > 1) {
    Dealer parts(rows.count * row_parts, workers);
    workers.run([&](int worker) {
      parts.drain(worker, [&](std::int64_t part) {
        const std::int64_t first = columns_of(part % row_parts / pieces).begin;
        const auto bound = [&](std::int64_t index) {
          return first + piece_length * index / pieces;
        };
        part_states[part] = operation.fold(
            operation.cursor(part / row_parts),
            {.begin = bound(part % pieces), .end = bound(part % pieces + 1)}, operation.start());
      });
    });
  }
  const auto state_before = [&](std::int64_t row, std::int64_t piece) {
    State state = operation.start();
    for (std::int64_t part = 0; part < piece * pieces; ++part) {
      state = operation.follow(state, part_states[row * row_parts + part]);
    }
    return state;
  };

  Dealer tasks(tiles * pieces, workers);
  workers.run([&](int worker) {
    std::array<State, kMaxTileRows> states;
    tasks.drain(worker, [&](std::int64_t task) {
      const std::int64_t piece = task / tiles;
      const std::int64_t in_sheet = task % tiles % sheet_tiles * tile_rows;
      const std::int64_t first_row = task % tiles / sheet_tiles * sheet_rows + in_sheet;
      const std::int64_t count = std::min(tile_rows, sheet_rows - in_sheet);
      if (is_short && pieces == 1)
        return operation.emit_rows(operation.cursor(first_row), count, rows.length);
      const Range columns = columns_of(piece);
      for (std::int64_t i = 0; i < count; ++i) states[i] = state_before(first_row + i, piece);
      if (is_across && count >= kLeastRowsAcross) {
        const auto cursor = operation.cursor(first_row);
        for (std::int64_t column = columns.begin; column < columns.end; ++column) {
          operation.emit_across(cursor, column, std::span(states).first(count));
        }
        return;
      }
      const std::int64_t turn = is_across ? scaled(kTurnColumns, tile_size) : columns.size();
      for (std::int64_t first = columns.begin; first < columns.end; first += turn) {
        for (std::int64_t i = 0; i < count; ++i) {
          states[i] = operation.emit(operation.cursor(first_row + i),
                                     {.begin = first, .end = std::min(first + turn, columns.end)},
                                     states[i]);
        }
      }
    });
  });
}

}  // namespace gemcut::cpu
