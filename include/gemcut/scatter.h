// Writing and adding up elements by their indices, on host or GPU memory.
//
// On the host, the updates of a place are made one at a time in row-major order, for any number of
// threads, so the last assignment wins. On a GPU they come in any order, unless a sum is asked to
// be repeatable. Integers wrap. A NaN wins every maximum and minimum.
//
// Indices are as in gemcut/index.h, and so are elements that are only assigned. All views of a call
// are on one device, and an output overlaps no other view, nor itself.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "gemcut/context.h"
#include "gemcut/detail/export.h"
#include "gemcut/index.h"
#include "gemcut/view.h"

namespace gemcut {

/// What becomes of an element and its update. For booleans a sum is `or`, and a product `and`.
enum class Combine : std::uint8_t { assign, sum, product, max, min };

struct ScatterOptions {
  Combine combine = Combine::assign;
  /// If this is false, a place that gets any update ignores what the input held there.
  bool includes_input = true;
  IndexWrap wrap = IndexWrap::none;
  /// On the host, whether to check all indices before anything is written. That reads them twice.
  bool checks_first = true;
  /// A sum's updates are first multiplied by this, in their dtype.
  double scale = 1;
  /// On the host, whether that product goes into the sum without being rounded.
  bool fuses_scale = false;
  /// On the host, whether 16-bit floats are rounded once at the end, and not after each update.
  bool rounds_once = false;
  /// On a GPU, whether a floating sum has the fixed order of PyTorch's `index_put_`. Only
  /// `index_put` supports that, and only with no scale, fewer than 2^31 indices and fewer than 2^32
  /// possible destinations.
  bool is_repeatable = false;
};

/// The reverse of `gather`: for `dim` 1, `source[i][j][k]` is combined with
/// `output[i][indices[i][j][k]][k]`. The output starts as a copy of the input, and may be the same
/// view. The source may be larger than the indices. It may also be a single element for all
/// updates, which may be on the host.
GEMCUT_API void scatter(const View& input, int dim, const View& indices, const View& source,
                        const View& output, const ScatterOptions& options = {},
                        const Context& context = {});

/// The reverse of `index`, and otherwise like `scatter`. The source is broadcast to the sizes of
/// that function's output.
GEMCUT_API void index_put(const View& input, std::span<const IndexedDim> indexed,
                          const View& source, const View& output,
                          const ScatterOptions& options = {}, const Context& context = {});

struct EmbeddingBackwardOptions {
  std::int64_t padding_index = -1;
  /// Whether each row of the gradient is divided by how often its index occurs.
  bool scales_by_frequency = false;
};

/// Each row of the 2-dim output is the sum of the `gradient`'s rows that have its index, added in
/// PyTorch's order for the device. The gradient is floating, and has the indices' sizes followed by
/// the row's length. Indices out of range are skipped, as the padding index is. On a GPU, the
/// limits of `is_repeatable` apply.
GEMCUT_API void embedding_backward(const View& gradient, const View& indices, const View& output,
                                   const EmbeddingBackwardOptions& options = {},
                                   const Context& context = {});

struct SegmentOptions {
  Combine combine = Combine::sum;
  /// Whether a sum is divided by its segment's length. With no `initial`, an empty one gives NaN.
  bool averages = false;
  /// What each result starts from, in place of the combination's identity.
  std::optional<double> initial;
  /// Whether the segments are given as where each starts and the last ends, and not as lengths.
  bool has_offsets = false;
  /// Whether the segments must reach the input's end. On a GPU the call then waits for the stream,
  /// so bad segments are an error there too.
  bool checks_total = false;
  /// Whether 16-bit floats are rounded once at the end, and not after each element.
  bool rounds_once = false;
};

/// Combines runs of successive slices of a floating input, in order. `segments` is int32 or int64.
/// Its last dimension is the one that is reduced, and the others are the input's. A segment that
/// goes past the input is reported like an index out of range, but the output may have been
/// written.
GEMCUT_API void segment_reduce(const View& input, const View& segments, const View& output,
                               const SegmentOptions& options = {}, const Context& context = {});

/// The output is int64, with the int64 indices' sizes and then the number of classes. It may have
/// been written when a bad index is found.
GEMCUT_API void one_hot(const View& indices, const View& output, const Context& context = {});

}  // namespace gemcut
