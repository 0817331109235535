// Marks a mask's trues: a block to a tile, and then one block that sums up the tiles.

#include "cuda/assertion.cuh"
#include "cuda/block_sums.cuh"
#include "cuda/mask/variants.h"
#include "cuda/pack.cuh"
#include "cuda/queue.cuh"
#include "cuda/skeletons/locator.cuh"

namespace gemcut::cuda {
namespace {

/// A warp to a chunk, and in the end a lane to a word of 32 marks.
constexpr int kThreads = Marks::kTileChunks * kWarpSize;

struct Ending {
  std::int64_t most;  ///< Not checked if negative.

  __device__ void write_total(const Marks& marks, std::int64_t total) const {
    marks.tile_starts[marks.tiles()] = total;
    if (most >= 0 && total > most) {
      fail_assertion("masked_scatter", "the mask has more trues than there are values");
    }
  }
};

/// One bit for each byte that is not zero.
__device__ __forceinline__ std::uint32_t marks_of(const Pack<std::uint8_t>& pack) {
  std::uint32_t marks = 0;
#pragma unroll
  for (int i = 0; i < 4; ++i) marks |= __vsetne4(pack.words[i], 0) * 0x01020408 >> 24 << 4 * i;
  return marks;
}

template <class Bits>
__global__ __launch_bounds__(kThreads) void mark_tile(
    const Bits* input, const __grid_constant__ Locator<1, std::int64_t> locator, bool has_packs,
    Bits significant, Marks marks, Ending ending) {
  await_previous_kernel();
  const std::int64_t chunk = std::int64_t{blockIdx.x} * Marks::kTileChunks + warp_index();
  const std::int64_t first = chunk * Marks::kChunk;
  std::uint32_t word = 0;
  if (sizeof(Bits) == 1 && has_packs && first + Marks::kChunk <= marks.size) {
    const auto* const own =
        reinterpret_cast<const std::uint8_t*>(input) + first + lane_index() * 32;
    word = marks_of(Pack<std::uint8_t>::load(own)) | marks_of(Pack<std::uint8_t>::load(own + 16))
                                                         << 16;
  } else {
    constexpr int kInFlight = 8;
#pragma unroll 1
    for (int turn = 0; turn < kWarpSize && first + turn * kWarpSize < marks.size;
         turn += kInFlight) {
      Bits loaded[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        const std::int64_t number = first + (turn + i) * kWarpSize + lane_index();
        loaded[i] = number < marks.size ? __ldg(input + locator.place_of(number)[0]) : 0;
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        const LaneMask trues = lanes_where((loaded[i] & significant) != 0);
        if (lane_index() == turn + i) word = trues;
      }
    }
  }
  const BlockSums sums = sum_over_block(__popc(word));
  if (first >= marks.size) return;
  reinterpret_cast<std::uint32_t*>(marks.words)[chunk * kWarpSize + lane_index()] = word;
  if (lane_index() == 0) marks.chunk_starts[chunk] = sums.before;
  if (thread_index() != 0) return;
  marks.tile_starts[blockIdx.x] = gridDim.x > 1 ? sums.total : 0;
  if (gridDim.x == 1) ending.write_total(marks, sums.total);
}

__global__ __launch_bounds__(kMaxBlockThreads) void sum_up_tiles(Marks marks, Ending ending) {
  constexpr int kItems = 8;
  await_previous_kernel();
  std::int64_t total = 0;
  for (std::int64_t first = 0; first < marks.tiles(); first += kItems * blockDim.x) {
    const std::int64_t own = first + thread_index() * kItems;
    int counts[kItems];
    int sum = 0;
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      sum += counts[i] = own + i < marks.tiles() ? static_cast<int>(marks.tile_starts[own + i]) : 0;
    }
    BlockSums sums = sum_over_block(sum);
#pragma unroll
    for (int i = 0; i < kItems; sums.before += counts[i++]) {
      if (own + i < marks.tiles()) marks.tile_starts[own + i] = total + sums.before;
    }
    total += sums.total;
  }
  if (thread_index() == 0) ending.write_total(marks, total);
}

}  // namespace

void mark_trues(const MarkProblem& problem, const Context& context) {
  Queue queue(problem.device.index, context);
  const Marks& marks = problem.marks;
  const Loop<1>& loop = problem.loop;
  const Ending ending{problem.total != nullptr ? -1 : problem.most};
  const bool has_packs =
      loop.rank == 1 && loop.axes[0].step[0] == 1 && bytes_past_pack(problem.input) == 0;
  with_width(size_of(problem.dtype), [&]<class Bits>(Bits) {
    queue.launch<mark_tile<Bits>>(
        {marks.tiles(), kThreads}, static_cast<const Bits*>(problem.input),
        Locator<1, std::int64_t>(loop), has_packs,
        static_cast<Bits>(significant_bits(problem.dtype)), marks, ending);
  });
  if (marks.tiles() > 1) queue.launch<sum_up_tiles>({1, kMaxBlockThreads}, marks, ending);
  if (problem.total == nullptr) return;
  check(cudaMemcpyAsync(problem.total, marks.tile_starts + marks.tiles(), sizeof(std::int64_t),
                        cudaMemcpyDeviceToHost, queue.stream()));
  check(cudaStreamSynchronize(queue.stream()));
}

}  // namespace gemcut::cuda
