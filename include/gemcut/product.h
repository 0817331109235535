// Matrix products, attention, distances and depthwise convolution, on host or GPU memory. They
// belong to the fast tier: sums are kept in float32, in an order of our own that never depends on
// the number of threads.
//
// The floating views of a call have one dtype: float16, bfloat16 or float32. All views are on one
// device and not empty, and an output overlaps no other view, nor itself. To broadcast an input,
// give it strides of zero.
//
// On a GPU the kernels are for what cuBLAS and FlashAttention serve badly: tiny matrices, and few
// rows or queries. For other shapes they are correct, but slow. `is_invariant` has no effect there.
#pragma once

#include <cstdint>
#include <optional>

#include "gemcut/context.h"
#include "gemcut/detail/export.h"
#include "gemcut/view.h"

namespace gemcut {

struct ProductOptions {
  /// It has the output's sizes.
  std::optional<View> addend;
  float scale = 1;
  float addend_scale = 1;
  /// Whether a row of the output has the same bits whatever the other rows and matrices.
  bool is_invariant = false;
};

/// `scale * first @ second + addend_scale * addend`, for sizes [..., m, k], [..., k, n] and
/// [..., m, n]. It also takes int8 into int32, exactly, with no addend or scale.
GEMCUT_API void matmul(const View& first, const View& second, const View& output,
                       const ProductOptions& options = {}, const Context& context = {});

enum class Metric : std::uint8_t { manhattan, euclidean, chebyshev };

/// The distance from each row of [..., m, k] to each row of [..., n, k], into [..., m, n].
GEMCUT_API void distances(const View& first, const View& second, Metric metric, const View& output,
                          const Context& context = {});

struct AttentionOptions {
  /// What the scores are multiplied by. By default it is one over the square root of a key's size.
  std::optional<float> scale;
  /// Whether query i sees only the keys up to i.
  bool is_causal = false;
  /// [batch, heads, queries, keys]: false hides a key, and a float is added to its score. A float
  /// mask may be float32 beside 16-bit inputs. A query that sees no key gives zeros.
  std::optional<View> mask;
  /// A float32 output [batch, heads, queries], for the log of each softmax's denominator.
  std::optional<View> log_sums;
  /// Whether a query's bits are the same whatever the other queries and the hidden keys.
  bool is_invariant = false;
  /// Unless it is zero, a scaled score s becomes `cap * tanh(s / cap)`.
  float cap = 0;
};

/// For sizes [batch, heads, queries, d], [batch, groups, keys, d], [batch, groups, keys, e] and
/// [batch, heads, queries, e]. Successive heads share a group. A GPU takes d and e up to 256.
GEMCUT_API void attend(const View& queries, const View& keys, const View& values,
                       const View& output, const AttentionOptions& options = {},
                       const Context& context = {});

struct ConvolutionOptions {
  std::optional<View> bias;  ///< One for each channel.
  std::int64_t stride = 1;
  std::int64_t padding = 0;  ///< Zeros before the input. As many follow it as the output needs.
  std::int64_t dilation = 1;
};

/// Convolves each channel of [batch, channels, length] with its own row of [channels, taps], as
/// PyTorch's `conv1d` does, into [batch, channels, any length]. A filter may span up to 65,536
/// elements.
GEMCUT_API void convolve_channels(const View& input, const View& filters, const View& output,
                                  const ConvolutionOptions& options = {},
                                  const Context& context = {});

}  // namespace gemcut
