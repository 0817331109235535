// Sampling is up to three searches in a row's stable descending order: for the k-th token, for the
// last one that top-p keeps, and for the one drawn. Weights are integers, so their sums, and with
// them the result, don't depend on how a row is divided among threads.
#pragma once

#include <cfloat>
#include <cmath>
#include <cstdint>
#include <numbers>

#include "core/floats.h"
#include "gemcut/view.h"

namespace gemcut {

/// The best token's weight is 2 to this power.
inline constexpr int kWeightBits = 31;

using Weight = std::uint32_t;
/// A sum of weights, or a count of tokens.
using Mass = std::uint64_t;

struct RowNumbers {
  double shared = 0;  ///< If there is no `array`.
  const void* array = nullptr;
  std::int64_t step = 0;
  DType dtype{};

  [[nodiscard]] GEMCUT_PORTABLE double at(std::int64_t row) const {
    if (array == nullptr) return shared;
    if (dtype == DType::int32) return static_cast<const std::int32_t*>(array)[row * step];
    if (dtype == DType::int64) {
      return static_cast<double>(static_cast<const std::int64_t*>(array)[row * step]);
    }
    return double_at(array, dtype, row * step);
  }

  [[nodiscard]] GEMCUT_PORTABLE double clamped(std::int64_t row, double most) const {
    return fmin(fmax(at(row), 0.0), most);
  }
};

/// One row's settings, in the form that the kernels use.
struct Draw {
  /// A token's weight halves each time its logit falls by the inverse of this.
  float octaves_per_logit;
  /// This far below the best logit, a weight rounds to zero.
  float reach;
  /// This far below it min-p cuts, or farther than `reach`.
  float min_p_reach;
  bool is_greedy;
  std::int32_t top_k;  ///< Zero keeps all.
  double top_p;
  double uniform;

  [[nodiscard]] GEMCUT_PORTABLE bool takes_best(float best) const {
    return is_greedy || !(fabsf(best) <= FLT_MAX);
  }
  [[nodiscard]] GEMCUT_PORTABLE bool has_min_p() const { return min_p_reach < reach; }

  /// The weight before the last token that top-p keeps is at most this.
  [[nodiscard]] GEMCUT_PORTABLE Mass top_p_goal(Mass total) const {
    return below(static_cast<Mass>(fmax(ceil(top_p * static_cast<double>(total)) - 1, 0.0)), total);
  }
  /// The weight before the drawn token is at most this.
  [[nodiscard]] GEMCUT_PORTABLE Mass drawn_goal(Mass kept) const {
    return below(static_cast<Mass>(uniform * static_cast<double>(kept)), kept);
  }

 private:
  GEMCUT_PORTABLE static Mass below(Mass goal, Mass end) { return goal < end ? goal : end - 1; }
};

/// The lowest logit within `reach` of `best`; never -inf.
GEMCUT_PORTABLE float lowest_within(float best, float reach) {
  const float lowest = fmaxf(best - reach, -FLT_MAX);
  return best - lowest > reach ? nextafterf(lowest, best) : lowest;
}

/// Cuts the logits from `best` down to `lowest` into bins of equal width.
struct Binning {
  float best;
  float lowest;
  float bins_per_logit;

  GEMCUT_PORTABLE static Binning of(float best, float lowest, int bins) {
    const float span = fmaxf(best - lowest, 0x1p-100F);
    return {.best = best, .lowest = lowest, .bins_per_logit = static_cast<float>(bins - 1) / span};
  }
};

/// There is at least one row, and a token in it.
struct SampleProblem {
  Device device;
  DType dtype;
  const void* logits;
  std::int64_t rows;
  std::int64_t row_stride;
  std::int32_t length;
  std::int64_t step;

  RowNumbers temperature;
  RowNumbers top_k;
  RowNumbers top_p;
  RowNumbers min_p;
  RowNumbers uniforms;

  std::int64_t* tokens;
  std::int64_t token_step;

  [[nodiscard]] GEMCUT_PORTABLE Draw draw(std::int64_t row) const {
    constexpr float kLog2E = std::numbers::log2e_v<float>;
    // The limits keep every product with a difference of logits a number.
    const auto heat = static_cast<float>(temperature.clamped(row, 0x1p120));
    const float octaves_per_logit = kLog2E / fmaxf(heat, 0x1p-120F);
    const auto k = static_cast<std::int32_t>(top_k.clamped(row, length));
    const auto least_share = static_cast<float>(min_p.clamped(row, 1));
    return {.octaves_per_logit = octaves_per_logit,
            .reach = (kWeightBits + 1) / octaves_per_logit,
            .min_p_reach = least_share > 0 ? -log2f(least_share) / octaves_per_logit : FLT_MAX,
            .is_greedy = heat == 0,
            .top_k = k < length ? k : 0,
            .top_p = top_p.clamped(row, 1),
            .uniform = uniforms.clamped(row, 1)};
  }
};

}  // namespace gemcut
