// Running sums and products, on host or GPU memory.
//
// Booleans and integers go to an integer output, and wrap. Floats go to an output of their dtype,
// in order: the host keeps float32 in float64 and 16-bit floats in float32, and a GPU rounds each
// step to the dtype. Unsigned dtypes of more than 8 bits are refused.
//
// The views have the same sizes and device. The output is the input, or overlaps neither it nor
// itself.
#pragma once

#include "gemcut/context.h"
#include "gemcut/detail/export.h"
#include "gemcut/view.h"

namespace gemcut {

struct RunningOptions {
  /// If this is not 0, a GPU scans floats along the last dimension in blocks of this many elements,
  /// which is far quicker. Each block is a Sklansky tree, and the result so far is combined with
  /// its first element. It must be a power of two from 4 to 1,024.
  int tree_block = 0;
};

GEMCUT_API void cumsum(const View& input, int dim, const View& output,
                       const RunningOptions& options = {}, const Context& context = {});
GEMCUT_API void cumprod(const View& input, int dim, const View& output,
                        const RunningOptions& options = {}, const Context& context = {});

}  // namespace gemcut
