// The same elements of many rows. A block copies a few rows to shared memory, where reads in any
// order cost a fraction of what they do in the L1 cache, and reads each index once for all of them.

#include "cuda/index/variants.h"
#include "cuda/intrinsics.cuh"
#include "cuda/queue.cuh"
#include "cuda/skeletons/lookups.cuh"
#include "cuda/skeletons/units.cuh"

namespace gemcut::cuda {
namespace {

using enum GatherProblem::Operand;

constexpr int kThreads = 512;
constexpr int kItems = 4;
/// Several blocks then share a multiprocessor, and one loads while another stores.
constexpr std::int64_t kUsualSharedBytes = 64 << 10;

struct Staging {
  Lookup lookup;
  const std::byte* input;
  std::byte* output;
  std::int64_t input_pitch;
  std::int64_t output_pitch;
  std::int64_t index_step;
  std::int64_t rows;
  int length;
  int row_bytes;
  int rows_per_block;
  bool has_packs;  ///< Whether rows are whole, aligned packs.
};

template <class Unit>
__device__ __forceinline__ void stage_rows(const Staging& staging, const std::byte* input,
                                           int rows) {
  const int row_units = staging.row_bytes / static_cast<int>(sizeof(Unit));
  for (int row = 0; row < rows; ++row) {
    const auto* const from = reinterpret_cast<const Unit*>(input + row * staging.input_pitch);
    Unit* const to = reinterpret_cast<Unit*>(dynamic_shared_memory()) + row * row_units;
#pragma unroll 4
    for (int i = thread_index(); i < row_units; i += kThreads) copy_async(to + i, from + i);
  }
}

template <class Bits>
__global__ __launch_bounds__(kThreads) void gather_staged(const __grid_constant__ Staging staging) {
  await_previous_kernel();
  const std::int64_t first_row = std::int64_t{blockIdx.x} * staging.rows_per_block;
  const auto rows =
      static_cast<int>(min(staging.rows - first_row, std::int64_t{staging.rows_per_block}));
  const std::byte* const input = staging.input + first_row * staging.input_pitch;
  staging.has_packs ? stage_rows<uint4>(staging, input, rows)
                    : stage_rows<Bits>(staging, input, rows);
  await_copies();
  __syncthreads();

  for (int first = thread_index(); first < staging.length; first += kItems * kThreads) {
    std::int64_t indices[kItems];
#pragma unroll
    for (int item = 0; item < kItems; ++item) {
      const int column = min(first + item * kThreads, staging.length - 1);
      indices[item] = load_index<false>(staging.lookup, column * staging.index_step);
    }
    int positions[kItems];
#pragma unroll
    for (int item = 0; item < kItems; ++item) {
      positions[item] = static_cast<int>(position_of(indices[item], staging.lookup));
    }
    for (int row = 0; row < rows; ++row) {
      const auto* const from =
          reinterpret_cast<const Bits*>(dynamic_shared_memory() + row * staging.row_bytes);
      Bits* const to =
          reinterpret_cast<Bits*>(staging.output + (first_row + row) * staging.output_pitch) +
          first;
#pragma unroll
      for (int item = 0; item < kItems; ++item) {
        if (first + item * kThreads < staging.length) to[item * kThreads] = from[positions[item]];
      }
    }
  }
}

UnitFinder unit_of_rows(const GatherProblem& problem) {
  UnitFinder unit;
  unit.include(problem.input);
  unit.include(problem.loop.axes[1].step[kInput] | problem.table_bytes());
  return unit;
}

}  // namespace

bool fits_staged_rows(const GatherProblem& problem) {
  if (problem.loop.rank != 2 || problem.shared_axis() != 1 || problem.lookup_count != 1 ||
      problem.unraveling != nullptr || problem.is_boolean) {
    return false;
  }
  UnitFinder unit = unit_of_rows(problem);
  unit.include(problem.output);
  unit.include(problem.loop.axes[1].step[kOutput] | problem.item_bytes | 8);
  const auto& [length, along] = problem.loop.axes[0];
  return unit.bytes() == problem.item_bytes && along[kOutput] == problem.item_bytes &&
         along[kInput] == 0 && problem.lookups[0].stride == problem.item_bytes &&
         length < 1 << 30 && Gpu::at(problem.device.index).has_shared(problem.table_bytes());
}

void gather_from_staged_rows(const GatherProblem& problem, const Context& context) {
  Queue queue(problem.device.index, context);
  const auto& [rows, across] = problem.loop.axes[1];
  const std::int64_t row_bytes = problem.table_bytes();
  const std::int64_t rows_per_block =
      std::max<std::int64_t>(std::min({kUsualSharedBytes / row_bytes,
                                       rows / (4 * queue.gpu().multiprocessors), std::int64_t{16}}),
                             1);
  const Staging staging{.lookup = problem.lookups[0],
                        .input = static_cast<const std::byte*>(problem.input),
                        .output = static_cast<std::byte*>(problem.output),
                        .input_pitch = across[kInput],
                        .output_pitch = across[kOutput],
                        .index_step = problem.loop.axes[0].step[kIndices],
                        .rows = rows,
                        .length = static_cast<int>(problem.loop.axes[0].size),
                        .row_bytes = static_cast<int>(row_bytes),
                        .rows_per_block = static_cast<int>(rows_per_block),
                        .has_packs = unit_of_rows(problem).bytes() == sizeof(uint4)};
  const Grid grid{.blocks = ceil_div(rows, rows_per_block),
                  .threads = kThreads,
                  .shared_bytes = static_cast<std::size_t>(rows_per_block * row_bytes)};
  with_width(static_cast<int>(problem.item_bytes),
             [&]<class Bits>(Bits) { queue.launch<gather_staged<Bits>>(grid, staging); });
}

}  // namespace gemcut::cuda
