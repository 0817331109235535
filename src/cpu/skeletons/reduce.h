// The skeleton of a reduction: how workers walk the rows, whatever the operation.
//
// The operation sees only contiguous memory; other layouts reach it through a buffer in the L1
// cache. Rows too few for the workers are cut into pieces, whose states are merged at the end.
//
// An operation has these members:
//   Element, State        the type of the input's bits, and the result of any elements of one row
//   merge(a, b)           in either order
//   along(run, positions) the State of a span of elements
//   across(block, positions, states, is_first)
//                         merges each row of a Block into its State, or sets that if `is_first`
//   kMaxBlockLength       the most columns that `across` can take
//   write(first_row, states)
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <span>

#include "core/reduction.h"
#include "core/scratch.h"
#include "core/tile_size.h"
#include "cpu/buffer.h"
#include "cpu/columns.h"
#include "cpu/skeletons/block.h"
#include "cpu/workers.h"

namespace gemcut::cpu {

enum class ReductionWalk : std::uint8_t {
  along,   ///< A row at a time. For any rows.
  across,  ///< Many rows side by side, where they lie next to each other in memory.
  staged,  ///< Many rows side by side, copied there first. For any rows.
};

template <class Operation>
class Reducer {
 public:
  Reducer(const Operation& operation, const Reduction& input, ReductionWalk walk,
          const Context& context, TileSize tile_size = TileSize::usual)
      : operation_(operation),
        input_(input),
        walk_(walk),
        tile_size_(tile_size),
        workers_(Workers(context).at_most(cost() / scaled(kGrainBytes, tile_size))),
        sheet_rows_(walk == ReductionWalk::across ? input.rows.run_size() : input.rows.count),
        tile_rows_(choose_tile_rows()),
        sheet_tiles_(ceil_div(sheet_rows_, tile_rows_)) {}

  /// `least_pieces` cuts rows that need no cutting, for tests.
  void run(int least_pieces) const {
    const std::int64_t count = input_.rows.count;
    const std::int64_t size = input_.row_size();
    const std::int64_t tiles = count / sheet_rows_ * sheet_tiles_;
    const std::int64_t piece_size =
        round_up(ceil_div(size, std::max<std::int64_t>(wanted_pieces(tiles), least_pieces)),
                 takes_turns() ? input_.segments.count : 1);
    const std::int64_t pieces = ceil_div(size, piece_size);
    State* piece_states = nullptr;
    const Scratch scratch(workers_.allocator(), [&](Scratch::Cutter& cutter) {
      piece_states = cutter.take<State>(pieces > 1 ? pieces * count : 0);
    });

    Dealer tasks(tiles * pieces, workers_);
    workers_.run([&](int worker) {
      const std::int64_t most_rows = std::min(tile_rows_, sheet_rows_);
      const Buffer<State> own_states(workers_, most_rows);
      const Buffer<std::int64_t> offsets(workers_, walk_ == ReductionWalk::along ? most_rows : 0);
      tasks.drain(worker, [&](std::int64_t task) {
        const std::int64_t piece = task / tiles;
        const Range rows = rows_of(task % tiles);
        const std::span states(
            pieces > 1 ? piece_states + piece * count + rows.begin : own_states.data(),
            rows.size());
        reduce_tile(rows.begin, states, offsets.data(),
                    {.begin = piece * piece_size, .end = std::min((piece + 1) * piece_size, size)});
        if (pieces == 1) operation_.write(rows.begin, states);
      });
    });
    if (pieces == 1) return;
    for (std::int64_t piece = 1; piece < pieces; ++piece) {
      for (std::int64_t row = 0; row < count; ++row) {
        piece_states[row] = operation_.merge(piece_states[row], piece_states[piece * count + row]);
      }
    }
    operation_.write(0, std::span(piece_states, count));
  }

 private:
  using Element = Operation::Element;
  using State = Operation::State;

  static constexpr int kMaxRows = kMaxBlockRows<Element>;
  /// Some 3 us of reading makes a thread worth waking.
  static constexpr std::int64_t kGrainBytes = 96 << 10;
  static constexpr std::int64_t kBufferSize = (16 << 10) / sizeof(Element);

  static constexpr std::int64_t kTurnColumns = 256;
  /// Tasks enough that workers end at about the same time.
  static constexpr int kTasksPerWorker = 4;

  /// In bytes of plain reading.
  [[nodiscard]] std::int64_t cost() const {
    constexpr std::int64_t kPerRun = 64;
    const std::int64_t per_copy = walk_ == ReductionWalk::staged ? 8 : 16;
    const bool is_direct =
        walk_ == ReductionWalk::across || (walk_ == ReductionWalk::along && input_.rows.step == 1);
    return input_.rows.count * input_.segments.count *
           (kPerRun + input_.rows.length * (is_direct ? input_.rows.width : per_copy));
  }

  [[nodiscard]] std::int64_t choose_tile_rows() const {
    if (walk_ == ReductionWalk::staged) {
      // Whole vectors of rows, whose source stays in the L1 cache beside the buffer.
      return std::clamp<std::int64_t>(kBufferSize / 2 / input_.rows.length / 64 * 64, 64, kMaxRows);
    }
    if (walk_ == ReductionWalk::along) {
      return std::clamp<std::int64_t>(scaled(kBufferSize, tile_size_) / input_.rows.length, 1,
                                      kMaxRows);
    }
    // Narrow tiles read short bursts, so long rows are better cut than shared out.
    const bool can_be_cut = input_.row_size() >= kLeastBlockLength * workers_.size();
    const int most_rows = std::min(scaled(kMaxRows, tile_size_), kMaxRows);
    const std::int64_t tiles =
        std::max<std::int64_t>(ceil_div(sheet_rows_, most_rows),
                               can_be_cut ? 1 : workers_.size() * sheet_rows_ / input_.rows.count);
    return round_up(ceil_div(sheet_rows_, tiles), 64);
  }

  /// The fewest columns for which a piece is worth the merging of its state.
  static constexpr std::int64_t kLeastBlockLength = 32;

  [[nodiscard]] std::int64_t wanted_pieces(std::int64_t tiles) const {
    const int workers = workers_.size();
    if (tiles % workers == 0 || tiles >= kTasksPerWorker * workers) return 1;
    return std::clamp<std::int64_t>(
        input_.row_size() / kLeastBlockLength, 1,
        tiles == 1 ? workers : ceil_div(kTasksPerWorker * workers, static_cast<int>(tiles)));
  }

  [[nodiscard]] Range rows_of(std::int64_t tile) const {
    const std::int64_t sheet = tile / sheet_tiles_ * sheet_rows_;
    const std::int64_t first = tile % sheet_tiles_ * tile_rows_;
    return {.begin = sheet + first, .end = sheet + std::min(first + tile_rows_, sheet_rows_)};
  }

  /// Long segments that share their cache lines take turns, and a piece is then a range of columns.
  [[nodiscard]] bool takes_turns() const {
    return input_.segments.count > 1 && input_.rows.length >= kTurnColumns &&
           std::abs(input_.segments.pitch()) < std::abs(input_.rows.step);
  }

  /// Calls `visit(offset in the row, length, positions, is_first)` for the runs of a piece.
  template <class Visit>
  void for_each_run(Range piece, std::int64_t max_length, const Visit& visit) const {
    if (takes_turns()) {
      const std::int64_t segments = input_.segments.count;
      const Range columns{.begin = piece.begin / segments, .end = piece.end / segments};
      const std::int64_t turn = std::min(kTurnColumns, max_length);
      for (std::int64_t column = columns.begin; column < columns.end; column += turn) {
        for (std::int64_t segment = 0; segment < segments; ++segment) {
          visit(input_.segments.offset(segment) + column * input_.rows.step,
                std::min(turn, columns.end - column), input_.positions_from(segment, column),
                column == columns.begin && segment == 0);
        }
      }
      return;
    }
    const std::int64_t length = input_.rows.length;
    std::int64_t segment = piece.begin / length;
    std::int64_t column = piece.begin % length;
    for (std::int64_t left = piece.size(); left > 0;) {
      const std::int64_t run = std::min({left, length - column, max_length});
      visit(input_.segments.offset(segment) + column * input_.rows.step, run,
            input_.positions_from(segment, column), left == piece.size());
      left -= run;
      column += run;
      if (column == length) {
        column = 0;
        ++segment;
      }
    }
  }

  /// Every instruction counts for short rows, so the arguments are copied, which keeps them in
  /// registers.
  static void along_each(Operation operation, const Element* data, const std::int64_t* offsets,
                         std::int64_t length, Positions positions, std::span<State> states) {
    for (State& state : states)
      state = operation.along(std::span(data + *offsets++, length), positions);
  }

  /// Short segments are best packed into one run. That is possible if their positions are
  /// consecutive.
  [[nodiscard]] bool joins_segments() const {
    const Rows& positions = input_.positions;
    return input_.rows.length < kLeastBlockLength * 2 && input_.segments.count > 1 &&
           positions.rank == 1 && positions.pitch() == positions.length * positions.step;
  }

  State along_joined(const Element* row, Range piece,
                     std::span<Element, kBufferSize> buffer) const {
    constexpr int kMaxSegments = 256;
    const std::int64_t length = input_.rows.length;
    const std::int64_t step = input_.rows.step;
    const std::int64_t most = std::min<std::int64_t>(kBufferSize / length, kMaxSegments);
    std::array<std::int64_t, kMaxSegments> offsets;
    State state{};
    for (std::int64_t first = piece.begin; first < piece.end;) {
      const std::int64_t segment = first / length;
      const std::int64_t end = std::min((segment + most) * length, piece.end);
      const auto count = static_cast<int>(ceil_div(end, length) - segment);
      input_.segments.offsets(segment, count, offsets.data());
      for (int i = 0; i < count; ++i) {
        if (step == 1) {
          std::copy_n(row + offsets[i], length, &buffer[i * length]);
        } else {
          copy_strided(row + offsets[i], step, length, &buffer[i * length]);
        }
      }
      const State own = operation_.along(buffer.subspan(first - segment * length, end - first),
                                         input_.positions_from(0, first));
      state = first == piece.begin ? own : operation_.merge(state, own);
      first = end;
    }
    return state;
  }

  void reduce_tile(std::int64_t first_row, std::span<State> states, std::int64_t* offsets,
                   Range piece) const {
    const Rows& rows = input_.rows;
    const auto* const data = rows.elements<const Element>();
    const std::int64_t step = rows.step;
    const auto count = static_cast<int>(states.size());
    if (walk_ == ReductionWalk::across) {
      const Element* const first = data + rows.offset(first_row);
      for_each_run(
          piece, Operation::kMaxBlockLength,
          [&](std::int64_t offset, std::int64_t length, Positions positions, bool is_first) {
            operation_.across({first + offset, step, count, static_cast<int>(length)}, positions,
                              states.data(), is_first);
          });
      return;
    }

    alignas(64) std::array<Element, kBufferSize> buffer;
    if (walk_ == ReductionWalk::staged) {
      for_each_run(
          piece, std::min(kBufferSize / tile_rows_, Operation::kMaxBlockLength),
          [&](std::int64_t offset, std::int64_t length, Positions positions, bool is_first) {
            lay_side_by_side(rows, data + offset, {first_row, first_row + count}, length,
                             buffer.data(), tile_rows_);
            operation_.across({buffer.data(), tile_rows_, count, static_cast<int>(length)},
                              positions, states.data(), is_first);
          });
      return;
    }

    rows.offsets(first_row, count, offsets);
    const auto along = [&](std::int64_t offset, std::int64_t length, Positions positions,
                           bool is_first) {
      if (step == 1 && is_first) {
        return along_each(operation_, data + offset, offsets, length, positions, states);
      }
      for (int row = 0; row < count; ++row) {
        const Element* run = data + offsets[row] + offset;
        if (step != 1) {
          copy_strided(run, step, length, buffer.data());
          run = buffer.data();
        }
        const State state = operation_.along(std::span(run, length), positions);
        states[row] = is_first ? state : operation_.merge(states[row], state);
      }
    };
    if (joins_segments()) {
      for (int row = 0; row < count; ++row)
        states[row] = along_joined(data + offsets[row], piece, buffer);
    } else {
      for_each_run(piece, step == 1 ? rows.length : kBufferSize, along);
    }
  }

  const Operation& operation_;
  const Reduction& input_;
  ReductionWalk walk_;
  TileSize tile_size_;
  Workers workers_;
  std::int64_t sheet_rows_;  ///< No tile spans two sheets, between which the rows' addresses jump.
  std::int64_t tile_rows_;
  std::int64_t sheet_tiles_;
};

/// Writes `value_of(state)` for successive rows of a result.
template <class T, class State, class ValueOf>
void write_results(const Rows& result, std::int64_t first_row, std::span<State> states,
                   ValueOf value_of) {
  write_column<T>(
      result, first_row, std::ssize(states), 0,
      [value_of, from = states.data()](std::int64_t row) { return value_of(from[row]); });
}

}  // namespace gemcut::cpu
