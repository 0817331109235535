// Softmax, norms and losses, on host or GPU memory. They belong to the fast tier, like `reduce`,
// whose header explains `is_invariant`.
//
// All views of a call are on one device, and an output overlaps no other view, nor itself.
#pragma once

#include <cstdint>
#include <optional>

#include "gemcut/context.h"
#include "gemcut/detail/export.h"
#include "gemcut/view.h"

namespace gemcut {

struct SoftmaxOptions {
  bool takes_log = false;
  /// Whether a row that is all -inf gives zeros. Otherwise it gives NaNs. Not with `takes_log`.
  bool zeroes_masked_rows = false;
  bool is_invariant = false;
};

/// The output has the input's sizes, and its dtype or, for a 16-bit input, float32.
GEMCUT_API void softmax(const View& input, int dim, const View& output,
                        const SoftmaxOptions& options = {}, const Context& context = {});

struct StandardizeOptions {
  /// If not, rows are only divided by their root mean square.
  bool centers = true;
  double epsilon = 1e-5;
  /// Of the input's rank, and broadcast to it. They have its dtype or, for a 16-bit input, float32,
  /// and agree in dtype, sizes and strides.
  std::optional<View> weight;
  std::optional<View> bias;
  /// Outputs for each row's mean and for what it is scaled by. They have size 1 along a row's
  /// dimensions and the input's size along the others, and agree with each other in dtype and
  /// strides.
  std::optional<View> means;
  std::optional<View> scales;
  bool is_invariant = false;
};

/// `(x - mean) / sqrt(variance + epsilon) * weight + bias`, where a row is all the dimensions from
/// `first_dim` on. With the right views, that is a layer, RMS, group or instance norm. The output
/// has the input's sizes and dtype.
GEMCUT_API void standardize(const View& input, int first_dim, const View& output,
                            const StandardizeOptions& options = {}, const Context& context = {});

enum class LossTotal : std::uint8_t { none, mean, sum };

struct LossOptions {
  /// If not, the scores are log-probabilities already.
  bool takes_logits = true;
  LossTotal total = LossTotal::mean;
  /// A target that adds no loss and no weight.
  std::int64_t ignored = -100;
  /// One for each class, of the scores' dtype.
  std::optional<View> weights;
  /// An output of one element, like the scores, for the targets' summed weights. It is zero for
  /// `LossTotal::none`.
  std::optional<View> total_weight;
  bool is_invariant = false;
};

/// Dimension 1 of the scores holds the classes, and the int64 targets have the other sizes. Neither
/// is empty. The output has the scores' dtype, and the targets' sizes or, for a total, one element.
/// A target that is out of range is an error of kind `out_of_range`, or on a GPU fails an
/// assertion.
GEMCUT_API void cross_entropy(const View& scores, const View& targets, const View& output,
                              const LossOptions& options = {}, const Context& context = {});

}  // namespace gemcut
