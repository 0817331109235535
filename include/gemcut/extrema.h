// Greatest and least elements, on host or GPU memory.
//
// A NaN counts as both the greatest and the least; -0 equals +0. A value that comes with an index
// has the bits of that element. Without an index, a NaN may have any payload and a zero either
// sign.
//
// The results' sizes say what is reduced: they have the input's rank, with size 1 in each reduced
// dimension and the input's size in the others. An index, of dtype int64, counts in row-major order
// over the reduced dimensions, and of equal extremes it names the first.
//
// All views of a call are on one device. An output overlaps no other view, nor itself.
#pragma once

#include "gemcut/context.h"
#include "gemcut/detail/export.h"
#include "gemcut/view.h"

namespace gemcut {

GEMCUT_API void amax(const View& input, const View& values, const Context& context = {});
GEMCUT_API void amin(const View& input, const View& values, const Context& context = {});

GEMCUT_API void amax(const View& input, const View& values, const View& indices,
                     const Context& context = {});
GEMCUT_API void amin(const View& input, const View& values, const View& indices,
                     const Context& context = {});

GEMCUT_API void argmax(const View& input, const View& indices, const Context& context = {});
GEMCUT_API void argmin(const View& input, const View& indices, const Context& context = {});

/// Both extremes in one pass.
GEMCUT_API void aminmax(const View& input, const View& least, const View& greatest,
                        const Context& context = {});

struct ScanOptions {
  /// Negative values count from the last dimension.
  int dim = -1;
};

/// The extreme so far along a dimension, and the index of its latest occurrence. The results have
/// the input's sizes.
GEMCUT_API void cummax(const View& input, const View& values, const View& indices,
                       const ScanOptions& options = {}, const Context& context = {});
GEMCUT_API void cummin(const View& input, const View& values, const View& indices,
                       const ScanOptions& options = {}, const Context& context = {});

}  // namespace gemcut
