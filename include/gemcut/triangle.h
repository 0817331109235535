// Triangles of the matrices in the last two dimensions, on host or GPU memory.
//
// Kept elements keep their bits and all others become zero bits, so a type that DType lacks can be
// passed as an integer of its width.
//
// The output has the input's dtype, sizes and device. It doesn't overlap itself, nor the input
// unless it is the very same view; then only the zeros are written.
#pragma once

#include <cstdint>

#include "gemcut/context.h"
#include "gemcut/detail/export.h"
#include "gemcut/view.h"

namespace gemcut {

struct TriangleOptions {
  /// The last diagonal to keep: 0 is the main one, and positive ones lie above it.
  std::int64_t diagonal = 0;
};

/// Keeps the elements where column - row >= diagonal.
GEMCUT_API void triu(const View& input, const View& output, const TriangleOptions& options = {},
                     const Context& context = {});

/// Keeps the elements where column - row <= diagonal.
GEMCUT_API void tril(const View& input, const View& output, const TriangleOptions& options = {},
                     const Context& context = {});

}  // namespace gemcut
