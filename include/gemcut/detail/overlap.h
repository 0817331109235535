// Internal: lets a binding see beforehand that an operator would refuse an output.
// Both tests err towards yes: interleaved views count as overlapping.
#pragma once

#include "gemcut/detail/export.h"
#include "gemcut/view.h"

namespace gemcut::detail {

GEMCUT_API bool may_overlap(const View& first, const View& second);
GEMCUT_API bool may_overlap_itself(const View& view);

}  // namespace gemcut::detail
