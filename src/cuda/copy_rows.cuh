#pragma once

#include "core/rows.h"
#include "cuda/queue.cuh"

namespace gemcut::cuda {

/// Copies between two layouts of the same rows, coalesced on both sides.
void copy_rows(const Rows& from, const Rows& to, Queue& queue);

}  // namespace gemcut::cuda
