// Stable sorts along one dimension, on host or GPU memory.
//
// The order is -inf < finite < +inf < NaN; all NaNs are equal, and so are -0 and +0. Equal keys
// keep their input order, descending too, and sorted keys keep their bits.
//
// All views of a call have the same sizes and device. An output overlaps no other view, nor itself.
#pragma once

#include "gemcut/context.h"
#include "gemcut/detail/export.h"
#include "gemcut/view.h"

namespace gemcut {

struct SortOptions {
  /// Negative values count from the last dimension.
  int dim = -1;
  bool descending = false;
};

struct SortByKeyOptions {
  int dim = -1;
  bool descending = false;
  /// If not zero, keys are ordered by this many low bits alone, read as an unsigned number.
  int low_bits = 0;
};

/// Writes the sorted elements to `values`.
GEMCUT_API void sort(const View& input, const View& values, const SortOptions& options = {},
                     const Context& context = {});

/// Also writes where each element stood along the dimension to `indices`, of dtype int64.
GEMCUT_API void sort(const View& input, const View& values, const View& indices,
                     const SortOptions& options = {}, const Context& context = {});

/// Writes only the indices.
GEMCUT_API void argsort(const View& input, const View& indices, const SortOptions& options = {},
                        const Context& context = {});

/// Sorts `keys`, and moves each element of `payload`, of any dtype, along with its key.
GEMCUT_API void sort_by_key(const View& keys, const View& payload, const View& sorted_keys,
                            const View& sorted_payload, const SortByKeyOptions& options = {},
                            const Context& context = {});

}  // namespace gemcut
