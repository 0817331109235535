// Cuts a map's loop into blocks that the cache holds, with long runs of memory in every operand.
#pragma once

#include <algorithm>
#include <array>
#include <numeric>

#include "problems/pointwise.h"

namespace gemcut::cpu {

/// A block's size along each of the loop's axes.
using Sides = std::array<std::int64_t, kMaxRank>;

class Blocks {
 public:
  /// Blocks have at most `budget` elements, and runs of `run` in an input that lies crosswise.
  Blocks(const Loop<3>& loop, std::int64_t budget, std::int64_t run) : loop_(loop) {
    const bool is_one = loop.count <= budget;
    for (int axis = 0; axis < loop.rank; ++axis) sides_[axis] = is_one ? loop.axes[axis].size : 1;
    if (is_one) return;
    const int operand =
        crosswise_axis(loop, MapProblem::kFirst) != 0 ? MapProblem::kFirst : MapProblem::kSecond;
    grow_for_output(budget, crosswise_axis(loop, operand) != 0 ? grow_for_input(operand, run) : 1);

    // Two more operands count the elements before a block, along the axes that it cuts.
    const int reusing = axis_that_reuses();
    for (int turn = 0; turn < loop.rank; ++turn) {
      const int axis = turn == 0 ? reusing : turn - (turn <= reusing ? 1 : 0);
      const auto& [size, step] = loop.axes[axis];
      if (sides_[axis] == size) continue;
      Offsets<5> own{step[0], step[1], step[2]};
      if (size % sides_[axis] != 0) {
        own[3 + cut_count_] = 1;
        cut_.at(cut_count_++) = axis;
      }
      corners_.add(ceil_div(size, sides_[axis]), Offsets<5>{}.moved(own, sides_[axis]));
    }
  }

  [[nodiscard]] std::int64_t size() const { return corners_.count; }

  /// Moves on to a block, and returns where it starts.
  Offsets<3> visit(std::int64_t number, Sides& sides, bool& has_new_sides) const {
    if (has_new_sides) std::copy_n(sides_.begin(), loop_.rank, sides.begin());
    const Offsets<5> corner = corners_.place_of(number);
    for (int i = 0; i < cut_count_; ++i) {
      const int axis = cut_[i];
      const std::int64_t side = std::min(sides_[axis], loop_.axes[axis].size - corner[3 + i]);
      has_new_sides |= std::exchange(sides[axis], side) != side;
    }
    return {corner[0], corner[1], corner[2]};
  }

 private:
  /// The axis along which successive blocks reuse the same block of an input that is costly to
  /// gather, or 0 if there is none.
  [[nodiscard]] int axis_that_reuses() const {
    for (const int operand : {MapProblem::kFirst, MapProblem::kSecond}) {
      bool is_gathered = false;
      for (int axis = 0; axis < loop_.rank; ++axis) {
        const Offsets<3>& step = loop_.axes[axis].step;
        if (sides_[axis] > 1 && step[operand] == 0) break;
        if (sides_[axis] > 1) is_gathered |= step[operand] != step[MapProblem::kOutput];
        if (sides_[axis] == 1 && step[operand] == 0 && is_gathered) return axis;
      }
    }
    return 0;
  }

  std::int64_t grow_for_input(int operand, std::int64_t run) {
    std::array<int, kMaxRank> axes;
    const std::span order(axes.data(), loop_.rank);
    std::iota(order.begin(), order.end(), 0);  // NOLINT(modernize-use-ranges): that is C++23.
    std::ranges::sort(order, {},
                      [&](int axis) { return std::abs(loop_.axes[axis].step[operand]); });
    std::int64_t total = 1;
    for (const int axis : order) {
      if (loop_.axes[axis].step[operand] == 0) continue;
      total *= sides_[axis] =
          std::min(loop_.axes[axis].size, std::max<std::int64_t>(run / total, 1));
      if (sides_[axis] < loop_.axes[axis].size) break;
    }
    return total;
  }

  void grow_for_output(std::int64_t budget, std::int64_t total) {
    constexpr std::int64_t kVector = 16;
    for (int axis = 0; axis < loop_.rank; ++axis) {
      const std::int64_t size = loop_.axes[axis].size;
      const std::int64_t others = total / sides_[axis];
      const std::int64_t most = budget / others;
      if (most >= size) {
        total = others * (sides_[axis] = size);
        continue;
      }
      const std::int64_t even = round_up(ceil_div(size, ceil_div(size, most)), kVector);
      const std::int64_t whole = most < kVector ? most : most / kVector * kVector;
      sides_[axis] = even <= most ? even : whole;
      return;
    }
  }

  const Loop<3>& loop_;
  Sides sides_;
  Loop<5> corners_;
  std::array<int, 2> cut_;
  int cut_count_ = 0;
};

}  // namespace gemcut::cpu
