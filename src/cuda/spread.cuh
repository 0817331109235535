#pragma once

#include <algorithm>

#include "core/portable.h"
#include "cuda/queue.cuh"

namespace gemcut::cuda {

/// For a few long-running blocks that follow a kernel which fills the GPU. They start as its blocks
/// end, and would crowd onto the first multiprocessors to fall free; claiming more shared memory
/// than they need keeps them apart.
inline Grid spread_out(Grid grid, const Gpu& gpu) {
  const std::int64_t per_multiprocessor = ceil_div(grid.blocks, gpu.multiprocessors);
  if (grid.blocks > 1 && per_multiprocessor <= 3) {
    grid.shared_bytes = std::max<std::size_t>(
        grid.shared_bytes, gpu.shared_bytes / (per_multiprocessor + 1) + kStaticSharedBytes);
  }
  return grid;
}

}  // namespace gemcut::cuda
