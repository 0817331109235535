// Internal: what the binding needs of the sample family.
#pragma once

#include "gemcut/detail/export.h"
#include "gemcut/random.h"

namespace gemcut::detail {

/// The first float64 that PyTorch's `uniform_` draws on a GPU from this state.
GEMCUT_API double first_uniform(Philox state);

}  // namespace gemcut::detail
