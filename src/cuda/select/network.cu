// Short rows. The sort family's networks order a tile of them on chip, and only the answers leave.

#include "cuda/select/variants.h"
#include "cuda/sort/tiling.cuh"

namespace gemcut::cuda {
namespace {

template <class Bits, class RowTeam>
__global__ __launch_bounds__(kMaxTileThreads<RowTeam>) void select_in_tile(
    const __grid_constant__ SelectProblem problem, const __grid_constant__ Tiling tiling) {
  const Tile<Bits, RowTeam> tile(problem.keys, tiling);
  await_previous_kernel();
  tile.load();
  tile.sort(problem.codec);
  const auto [row, first] = tile.first_place(tiling.store);
  if (row >= tile.rows()) return;
  Answers<Bits>(problem, tile.first_row() + row)
      .write_from_order(
          [&, slot = row * tiling.pitch](std::int64_t rank) {
            const int position = tile.source(slot, static_cast<int>(rank));
            return Found<Bits>{tile.element(slot, position), position};
          },
          first, tile.team_size());
}

}  // namespace

bool fits_select_network(const SelectProblem& problem) {
  return fits_tile<Team<32>>(problem.keys, Gpu::at(problem.device.index));
}

void select_by_network(const SelectProblem& problem, const Context& context) {
  Queue queue(problem.device.index, context);
  const auto launch = [&]<class Bits, class RowTeam>(Bits, RowTeam) {
    const Rows& output = problem.values ? problem.values : problem.indices;
    const Walk store = output.is_interleaved() && output.length > 1 ? Walk::across : Walk::along;
    const Tiling tiling = plan_tiles<RowTeam>(problem.keys, store, queue.gpu());
    queue.launch<select_in_tile<Bits, RowTeam>>(grid_for(problem.keys, tiling), problem, tiling);
  };
  with_width(problem.keys.width, [&]<class Bits>(Bits bits) {
    const auto use = [&](auto team) { launch(bits, team); };
    if constexpr (sizeof(Bits) == 1) {  // Too rare to earn a kernel for every length.
      with_first_team_for<Team<16, 1>, Team<16, 4>, Team<32, 8>, Team<32>>(problem.keys.length,
                                                                           use);
    } else {
      with_first_team_for<Team<6, 1>, Team<10, 1>, Team<16, 1>, Team<32, 1>, Team<16, 4>,
                          Team<16, 8>, Team<32, 8>, Team<32, 16>, Team<32>>(problem.keys.length,
                                                                            use);
    }
  });
}

}  // namespace gemcut::cuda
