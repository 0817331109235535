#pragma once

#include <cstdint>

#include "core/loop.h"
#include "core/numbers.h"
#include "gemcut/normalize.h"

namespace gemcut {

struct Loss {
  double value;
  double weight;

  GEMCUT_PORTABLE Loss operator+(const Loss& other) const {
    return {value + other.value, weight + other.weight};
  }
};

/// Picks each target's score, and perhaps adds the losses up. There is at least one target.
struct LossProblem {
  enum Operand : std::uint8_t { kScores, kTargets, kOutput, kRow, kOperands };

  Device device;
  DType dtype;
  Loop<kOperands> loop;
  const void* scores;
  std::int64_t classes;
  std::int64_t class_step;
  const std::int64_t* targets;
  std::int64_t ignored;
  const void* weights;  ///< May be null.
  std::int64_t weight_step;
  /// For logits: each row's greatest, and the log of its exponentials' sum about that.
  DType row_dtype;
  const void* centers;
  const void* log_sums;
  LossTotal total;
  void* output;
  void* total_weight;  ///< May be null.

  [[nodiscard]] GEMCUT_PORTABLE bool is_class(std::int64_t target) const {
    return target >= 0 && target < classes;
  }

  /// It also writes the loss if there is no total. A target that is no class is ignored.
  [[nodiscard]] GEMCUT_PORTABLE Loss take(const Offsets<kOperands>& at, std::int64_t target) const {
    Loss loss{};
    if (target != ignored && is_class(target)) {
      const double score = double_at(scores, dtype, at[kScores] + target * class_step);
      loss.weight = weights != nullptr ? double_at(weights, dtype, target * weight_step) : 1;
      loss.value =
          loss.weight * (centers == nullptr ? -score
                                            : double_at(centers, row_dtype, at[kRow]) - score +
                                                  double_at(log_sums, row_dtype, at[kRow]));
    }
    if (total == LossTotal::none) store_number(output, dtype, at[kOutput], loss.value);
    return loss;
  }

  GEMCUT_PORTABLE void write_total(Loss sum) const {
    if (total_weight != nullptr)
      store_number(total_weight, dtype, 0, total == LossTotal::none ? 0 : sum.weight);
    if (total != LossTotal::none)
      store_number(output, dtype, 0, total == LossTotal::mean ? sum.value / sum.weight : sum.value);
  }
};

}  // namespace gemcut
