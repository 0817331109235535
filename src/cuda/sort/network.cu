// Rows that fit in shared memory, in one launch and with no scratch.

#include "cuda/sort/tiling.cuh"
#include "cuda/sort/variants.h"

namespace gemcut::cuda {
namespace {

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

template <class... Teams>
void sort_with_first_of(const SortProblem& problem, const Context& context) {
  Queue queue(problem.device.index, context);
  with_first_team_for<Teams...>(problem.keys.length, [&]<class RowTeam>(RowTeam) {
    const Walk store = walk_for<RowTeam>(problem.main_output(), problem.sorted_keys);
    const Tiling tiling = plan_tiles<RowTeam>(problem.keys, store, queue.gpu());
    with_width(problem.keys.width, [&]<class Bits>(Bits) {
      queue.launch<sort_tile<Bits, RowTeam>>(grid_for(problem.keys, tiling), problem, tiling);
    });
  });
}

}  // namespace

template <int Items>
bool fits_network(const SortProblem& problem) {
  return fits_tile<Team<Items>>(problem.keys, Gpu::at(problem.device.index));
}

template bool fits_network<16>(const SortProblem&);
template bool fits_network<32>(const SortProblem&);

template <>
void sort_by_network<16>(const SortProblem& problem, const Context& context) {
  sort_with_first_of<Team<4, 1>, Team<8, 1>, Team<16, 1>, Team<16, 2>, Team<16, 4>, Team<16, 8>,
                     Team<16, 16>, Team<16>>(problem, context);
}

template <>
void sort_by_network<32>(const SortProblem& problem, const Context& context) {
  sort_with_first_of<Team<32, 8>, Team<32, 16>, Team<32>>(problem, context);
}

}  // namespace gemcut::cuda
