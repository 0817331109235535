// Distinct elements, the most frequent element and searches in sorted rows, on host or GPU memory.
//
// The order is that of gemcut/sort.h. Equality is that of `==`: -0 equals +0, and a NaN equals
// nothing.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "gemcut/context.h"
#include "gemcut/detail/export.h"
#include "gemcut/view.h"

namespace gemcut {

/// Where `unique` writes. Only `values` is required.
struct UniqueOutputs {
  /// Called once with the number of entries. It returns an array for them on the input's device.
  using Maker = std::function<View(std::int64_t count)>;

  /// It is 1-dim. With a `dim`, it has the input's sizes, except for `count` along that dimension.
  Maker values;
  /// How often each entry occurs: 1-dim, int64.
  Maker counts;
  /// Where each entry first occurs, in row-major order or along `dim`: 1-dim, int64.
  Maker first_indices;
  /// The number of each element's entry: int64, of the input's sizes; with a `dim`, 1-dim.
  std::optional<View> inverse;
};

struct UniqueOptions {
  /// If given, the entries are whole slices along this dimension, in lexicographic order.
  std::optional<int> dim;
};

struct ModeOptions {
  int dim = -1;
};

struct SearchOptions {
  /// Counts the boundaries that equal a value, too.
  bool right = false;
  /// The int64 indices that put each row of the boundaries in order, if they are not. On a GPU,
  /// where checking would mean waiting, one that is out of range counts as 0.
  std::optional<View> sorter;
};

/// Writes the distinct elements in ascending order, and returns their number. On a GPU it waits for
/// the stream, to learn that number.
GEMCUT_API std::int64_t unique(const View& input, const UniqueOutputs& outputs,
                               const UniqueOptions& options = {}, const Context& context = {});

/// The same, but with one entry for each run of equal neighbours, in the input's order.
GEMCUT_API std::int64_t unique_consecutive(const View& input, const UniqueOutputs& outputs,
                                           const UniqueOptions& options = {},
                                           const Context& context = {});

/// The smallest of each row's most frequent elements, and its lowest int64 index. The outputs have
/// the input's sizes, except for 1 along the dimension.
GEMCUT_API void mode(const View& input, const View& values, const View& indices,
                     const ModeOptions& options = {}, const Context& context = {});

/// For each of `values`, counts the ascending `boundaries` below it; for NaN, all of them.
///
/// `boundaries` has the dtype of `values`. It is 1-dim, or differs from their sizes only in the
/// last one. `positions` has the sizes of `values`, and is int64 or int32.
GEMCUT_API void searchsorted(const View& boundaries, const View& values, const View& positions,
                             const SearchOptions& options = {}, const Context& context = {});

}  // namespace gemcut
