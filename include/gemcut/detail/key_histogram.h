// Internal: histograms of keys, from whose sums many machines find a quantile together.
#pragma once

#include "gemcut/context.h"
#include "gemcut/detail/export.h"
#include "gemcut/view.h"

namespace gemcut::detail {

/// An element's key is its bits without the sign, negated if it is negative; NaN's is above inf's.
///
/// `input` is floating-point, with contiguous rows. `starts` has a row of ascending keys for each,
/// and `counts`, of sizes rows x starts x bins, gets for each start how many keys lie in each run
/// of 2^`shift` from it on. Two starts of a row are equal, and then only the first is counted, or
/// their bins are apart. Both are int64 and contiguous, and `counts` is zero beforehand.
GEMCUT_API void count_keys(const View& input, const View& starts, int shift, const View& counts,
                           const Context& context);

}  // namespace gemcut::detail
