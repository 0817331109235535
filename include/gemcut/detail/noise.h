// Internal: fills from the very numbers that PyTorch would draw.
#pragma once

#include "gemcut/detail/draws.h"
#include "gemcut/noise.h"

namespace gemcut::detail {

GEMCUT_API void fill_random(const View& output, const Distribution& distribution, TorchState state,
                            const Context& context);

}  // namespace gemcut::detail
