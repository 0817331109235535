// Token sampling in one step, on host or GPU memory.
//
// Think of a row's tokens from the highest logit down, equal ones by lowest index, each with the
// weight exp(logit / temperature). Top-k, top-p and min-p, in that order, each cut off the end of
// that list. The token drawn is the first whose running weight exceeds the row's uniform number
// times the weight of all that were kept.
//
// Weights are rounded to multiples of 2^-31 of the greatest, and then summed exactly. A row whose
// greatest logit is not finite gives what argmax gives: its first NaN, else its first +inf, else 0.
#pragma once

#include <optional>

#include "gemcut/context.h"
#include "gemcut/detail/export.h"
#include "gemcut/view.h"

namespace gemcut {

/// One number for all rows, or an array on the logits' device: 0-dim, or 1-dim with an element for
/// each row; floating-point, int32 or int64.
class PerRow {
 public:
  // NOLINTBEGIN(misc-explicit-constructor): options are written as plain numbers and views.
  PerRow(double number) : number_(number) {}
  PerRow(const View& array) : array_(array) {}
  // NOLINTEND(misc-explicit-constructor)

  [[nodiscard]] double number() const { return number_; }
  [[nodiscard]] const std::optional<View>& array() const { return array_; }

 private:
  double number_ = 0;
  std::optional<View> array_;
};

/// A value out of range is an error. In an array on a GPU, where checking would mean waiting, it is
/// clamped, and NaN counts as 0.
struct SampleOptions {
  /// It must be at least 0. At 0, the first of the highest logits is taken.
  PerRow temperature = 1;
  /// Keeps the k highest logits, and all that equal the last of them. 0 and -1 keep all.
  PerRow top_k = 0;
  /// In [0, 1]. Keeps the fewest tokens that have this share of the weight, and at least one.
  PerRow top_p = 1;
  /// In [0, 1]. Keeps the tokens that have this share of the greatest weight.
  PerRow min_p = 0;
};

/// Draws a token for each row of `logits`, which are 1- or 2-dim, of float32, float16 or bfloat16,
/// with fewer than 2^31 in a row. `uniforms` are random numbers in [0, 1]. `tokens` is int64, and
/// has the sizes of `logits` without the last.
GEMCUT_API void sample(const View& logits, const PerRow& uniforms, const View& tokens,
                       const SampleOptions& options = {}, const Context& context = {});

}  // namespace gemcut
