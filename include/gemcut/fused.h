// The steps of a transformer's layer, on host or GPU memory. They belong to the fast tier:
// arithmetic is in float32, and no bit depends on the number of threads.
//
// Floating views are float16, bfloat16 or float32, with any strides, and not empty. A row is a
// view's last dimension. An output overlaps no other view, nor itself, except where that is said.
// To broadcast an input, give it strides of zero. All views are on one device.
//
// On a GPU, projections, attention and experts are tuned for a few tokens. With many they are
// correct, but slow. `is_invariant` has no effect there.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "gemcut/context.h"
#include "gemcut/detail/export.h"
#include "gemcut/product.h"
#include "gemcut/view.h"

namespace gemcut {

/// `(x - mean) / sqrt(variance + epsilon) * (weight_offset + weight) + bias`, along each row.
struct Norm {
  /// If not, rows are only divided by their root mean square.
  bool centers = false;
  float epsilon = 1e-6F;
  /// Vectors as long as a row.
  std::optional<View> weight;
  std::optional<View> bias;
  float weight_offset = 0;
};

struct ResidualOptions {
  /// Added to the input before the norm.
  std::optional<View> residual;
  /// An output for that sum.
  std::optional<View> sum;
};

/// Every view except the norm's weight and bias has the input's sizes. An output may be one of the
/// inputs.
GEMCUT_API void add_and_norm(const View& input, const Norm& norm, const View& output,
                             const ResidualOptions& options = {}, const Context& context = {});

/// Which elements of a row turn together.
enum class RotaryPairs : std::uint8_t { halves, neighbours };

/// Rotary embedding: a pair (a, b) becomes (a cos - b sin, b cos + a sin). The cosines and sines
/// have the input's sizes, except for the last one. That size must be even, and says how many
/// elements at the start of each row are rotated. Each has its own cosine and sine. The output may
/// be the input.
GEMCUT_API void rotate(const View& input, const View& cosines, const View& sines, RotaryPairs pairs,
                       const View& output, const Context& context = {});

enum class Activation : std::uint8_t { none, silu, gelu, gelu_tanh };

/// `activation(gates) * values`, all of one shape. The output may be one of the inputs.
GEMCUT_API void activate_and_multiply(const View& gates, const View& values, Activation activation,
                                      const View& output, const Context& context = {});

/// The weights of a linear layer. For several experts, each view has one more dimension in front.
struct Weights {
  /// [outputs, inputs]: of the input's dtype, or int8.
  View matrix;
  /// [outputs]
  std::optional<View> bias;
  /// [outputs], of float32: what each row of an int8 matrix is multiplied by.
  std::optional<View> scales;
};

/// `activation(x @ weights.T) * (x @ values.T) * scale + addend`
struct Projection {
  Weights weights;
  /// [rows, outputs]. The addend has these sizes too.
  View output;
  Activation activation = Activation::none;
  std::optional<Weights> values;
  float scale = 1;
  std::optional<View> addend;
};

struct ProjectOptions {
  /// Whether a row of the output has the same bits whatever the other rows.
  bool is_invariant = false;
};

/// Several projections of one [rows, inputs], whose matrices have one dtype. With int8 matrices, a
/// row of the input may have up to 2^20 elements, and the CPU rounds it to 16-bit integers.
GEMCUT_API void project(const View& input, std::span<const Projection> projections,
                        const ProjectOptions& options = {}, const Context& context = {});

/// Each is [batch, groups, capacity, size], and holds `length` earlier tokens.
struct KeyValueCache {
  View keys;
  View values;
  std::int64_t length = 0;
};

/// Appends the new tokens' keys and values to the cache, and attends to all that it then holds. The
/// views are as for `attend`. A causal query sees the earlier tokens, and the new ones up to
/// itself.
GEMCUT_API void append_and_attend(const View& queries, const View& keys, const View& values,
                                  const KeyValueCache& cache, const View& output,
                                  const AttentionOptions& options = {},
                                  const Context& context = {});

enum class Scoring : std::uint8_t { softmax, sigmoid };

struct RouteOptions {
  Scoring scoring = Scoring::softmax;
  /// [experts]: added to the scores for the choice, but not for the shares.
  std::optional<View> bias;
  /// The number of equal groups that the experts form. Experts are chosen only from the best
  /// `kept_groups` of them.
  std::int64_t groups = 1;
  std::int64_t kept_groups = 1;
  /// A group's score is the sum of this many of its best experts' scores.
  std::int64_t group_leaders = 1;
  /// Whether a token's shares are scaled to a sum of one.
  bool normalizes = false;
  float scale = 1;
};

/// From [tokens, experts], each token's best experts as int64 [tokens, k], and their scores. The
/// best comes first; a NaN counts as the greatest score, and ties go by lowest index. A GPU takes
/// up to 2,048 experts.
GEMCUT_API void route(const View& logits, const View& choices, const View& shares,
                      const RouteOptions& options = {}, const Context& context = {});

/// Each computes `down(activation(gate(x)) * up(x))`. The matrices have one dtype.
struct Experts {
  Weights gate;
  Weights up;
  Weights down;
  Activation activation = Activation::silu;
};

/// For each row of [tokens, width], the sum of its chosen experts' results, times their shares. A
/// choice that is out of range is an error of kind `out_of_range`, or on a GPU fails an assertion.
GEMCUT_API void mix_experts(const View& input, const Experts& experts, const View& choices,
                            const View& shares, const View& output,
                            const ProjectOptions& options = {}, const Context& context = {});

}  // namespace gemcut
