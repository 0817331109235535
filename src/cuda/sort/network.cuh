// Rows that fit in shared memory, in one launch and with no scratch.
#pragma once

#include "cuda/sort/tiling.cuh"
#include "cuda/sort/variants.h"

namespace gemcut::cuda {

template <class Bits, class RowTeam>
__global__ __launch_bounds__(kMaxTileThreads<RowTeam>) void sort_tile(
    const __grid_constant__ SortProblem problem, const __grid_constant__ Tiling tiling) {
  const Tile<Bits, RowTeam> tile(problem.keys, tiling);
  await_previous_kernel();
  tile.load();
  tile.sort(problem.codec);
  tile.store(problem);
  if (problem.payload) tile.move_payload(problem.payload, problem.sorted_payload);
}

template <class Bits, class... Teams>
void sort_with_first_of(const SortProblem& problem, const Context& context) {
  Queue queue(problem.device.index, context);
  with_first_team_for<Teams...>(problem.keys.length, [&]<class RowTeam>(RowTeam) {
    const Walk store = walk_for<RowTeam>(problem.main_output(), problem.sorted_keys);
    const Tiling tiling = plan_tiles<RowTeam>(problem.keys, store, queue.gpu());
    queue.launch<sort_tile<Bits, RowTeam>>(grid_for(problem.keys, tiling), problem, tiling);
  });
}

}  // namespace gemcut::cuda
