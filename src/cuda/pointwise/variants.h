#pragma once

#include "core/variant.h"
#include "problems/pointwise.h"

namespace gemcut::cuda {

/// In parts whose counts and offsets stay below `limit`.
void map_in_groups(const MapProblem& problem, const Context& context, bool tiles,
                   std::int64_t limit);

}  // namespace gemcut::cuda
