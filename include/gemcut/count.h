// Exact counts and integer sums, on host or GPU memory.
//
// All views of a call are on one device, and an output overlaps no other view, nor itself.
#pragma once

#include <cstdint>
#include <functional>

#include "gemcut/context.h"
#include "gemcut/detail/export.h"
#include "gemcut/view.h"

namespace gemcut {

/// Adds up integers, or counts true elements. The output is int64. It has size 1 along the
/// dimensions to reduce, and the input's size along the others. Sums wrap on overflow.
GEMCUT_API void sum_integers(const View& input, const View& output, const Context& context = {});

/// Counts the elements that are not zero, in any dtype, with an output as for `sum_integers`. NaN
/// counts, and -0 does not.
GEMCUT_API void count_nonzero(const View& input, const View& output, const Context& context = {});

/// Called once with the number of bins. It returns the 1-dim output.
using BinsMaker = std::function<View(std::int64_t bins)>;

struct BincountOptions {
  std::int64_t least_bins = 0;
};

/// Counts each integer from 0 to the input's greatest, into int64, and returns the number of bins.
/// On a GPU, the call waits for the stream. A negative element, or one that makes 2^31 bins or
/// more, is an error of kind `out_of_range`.
GEMCUT_API std::int64_t bincount(const View& input, const BinsMaker& make_output,
                                 const BincountOptions& options = {}, const Context& context = {});

/// Counts float32 or float64 elements into the 1-dim output's equal bins, which are at most
/// 2^30. An element's bin is `(x - least) * bins / (greatest - least)`, worked out in its dtype.
/// `greatest` joins the last bin. NaNs and elements outside the range are left out. The counts are
/// converted as by `gemcut::copy`.
GEMCUT_API void histogram(const View& input, double least, double greatest, const View& output,
                          const Context& context = {});

}  // namespace gemcut
