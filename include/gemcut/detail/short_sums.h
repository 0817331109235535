// Internal: sums of short rows of floats, in the order in which PyTorch adds them.
#pragma once

#include "gemcut/context.h"
#include "gemcut/detail/export.h"
#include "gemcut/view.h"

namespace gemcut::detail {

/// From here on, PyTorch's order also depends on a row's address.
inline constexpr int kShortRowBound = 128;

/// The width of the vectors in PyTorch's sum. It doesn't use AVX-512 there.
#ifdef __aarch64__
inline constexpr int kSumVectorBytes = 16;
#else
inline constexpr int kSumVectorBytes = 32;
#endif

/// Adds up each row of a contiguous 2-dim float32 or float64 input, into a contiguous 1-dim output.
/// Rows have at least 2 elements, and fewer than `kShortRowBound`. No sum is -0.
///
/// On the host, a row is a list of vectors, or of single elements if it is shorter than a vector.
/// Four chains take those in turn, the first also takes what is left over, and then the chains are
/// added in order. The result is the elements after the last vector, and then the lanes, in order.
///
/// On a GPU, up to 32 lanes take the elements in turn, as many as the greatest power of two that
/// the row holds. Then the upper half of the lanes is added to the lower, until one is left.
GEMCUT_API void sum_short_rows(const View& input, const View& output, const Context& context);

}  // namespace gemcut::detail
