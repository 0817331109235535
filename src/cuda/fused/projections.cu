// Projections of a few rows, whose time is that of reading the weights. A block takes a tile of 16
// rows of weights: of 16 outputs, or the gates and the values of 8. Several projections share a
// launch. More input rows are right too, but read the weights again for every 16.

#include "cuda/fused/projections.cuh"

#include "cuda/assertion.cuh"
#include "cuda/fused/kernels.h"
#include "cuda/fused/tile_sums.cuh"

namespace gemcut::cuda {
namespace {

constexpr int kThreads = kTileWarps * kWarpSize;
constexpr int kMostParts = 4;

struct Tiles {
  Matrix input;
  std::int64_t rows;
  std::int64_t depth;
  Picks picks;
  ProjectionPart parts[kMostParts];
  std::int64_t counts[kMostParts];  ///< Of each part's tiles.
};

GEMCUT_PORTABLE bool is_gated(const ProjectionPart& part) {
  return part.values.matrix.data != nullptr;
}

GEMCUT_PORTABLE int columns_of_tile(const ProjectionPart& part) {
  return is_gated(part) ? kHalfTile : kTileWidth;
}

template <class Sums>
__global__ __launch_bounds__(kThreads, 2) void project_tiles(const __grid_constant__ Tiles tiles,
                                                             int tile_rows,
                                                             Divisor<std::int64_t> row_groups) {
  __shared__ TileSums sums[kTileWarps];
  std::int64_t tile = blockIdx.x;
  const std::int64_t first_row = row_groups.divide(tile) * tile_rows;
  const auto rows = static_cast<int>(min(tiles.rows - first_row, std::int64_t{tile_rows}));
  int place = 0;
  while (tile >= tiles.counts[place]) tile -= tiles.counts[place++];
  const ProjectionPart& part = tiles.parts[place];
  const std::int64_t first_column = tile * columns_of_tile(part);
  const Picks& picks = tiles.picks;
  await_previous_kernel();

  std::int64_t expert = 0;
  std::int64_t input_row = first_row;
  if (picks.choices.data != nullptr) {
    const std::int64_t each = picks.choices_of_token;
    expert = *Line::of(picks.choices, first_row / each, each).at<std::int64_t>(first_row % each);
    input_row /= picks.rows_of_input;
    if (expert < 0 || expert >= picks.experts)
      return fail_assertion("mix_experts", "a choice is no expert");
  }

  const auto weights_of = [&](const LinearMap& map, const ExpertSteps& steps, int in_tile) {
    const std::int64_t column = min(first_column + in_tile, part.columns - 1);
    return Line::of(map.matrix, column, tiles.depth).moved(expert * steps.matrix);
  };
  const int quad = lane_index() / kQuad;
  Sums::find({{weights_of(part.weights, picks.weights, quad),
               is_gated(part) ? weights_of(part.values, picks.values, quad)
                              : weights_of(part.weights, picks.weights, kHalfTile + quad)},
              Line::of(tiles.input, input_row, tiles.depth),
              tiles.input.row_step,
              rows},
             sums[warp_index()]);
  __syncthreads();

  const int row = thread_index() / kTileWidth;
  const int in_tile = thread_index() % kTileWidth;
  const std::int64_t column = first_column + in_tile;
  if (row >= rows || in_tile >= columns_of_tile(part) || column >= part.columns) return;
  const auto result_of = [&](const LinearMap& map, const ExpertSteps& steps, int weights_row) {
    float total = 0;
#pragma unroll
    for (const TileSums& of_warp : sums) total += of_warp[row][weights_row];
    if (map.scales.data != nullptr)
      total *= Line::of(map.scales, 0, part.columns).moved(expert * steps.scales)[column];
    return total + Line::of(map.bias, 0, part.columns).moved(expert * steps.bias)[column];
  };
  float result = activated(part.activation, result_of(part.weights, picks.weights, in_tile));
  if (is_gated(part)) result *= result_of(part.values, picks.values, kHalfTile + in_tile);
  const float added = Line::of(part.addend, first_row + row, part.columns)[column];
  Line::of(part.output, first_row + row, part.columns).set(column, fmaf(result, part.scale, added));
}

bool has_packs(const Matrix& matrix, std::int64_t depth, std::int64_t expert_step = 0) {
  const std::int64_t steps = (depth | matrix.row_step | expert_step) * size_of(matrix.dtype);
  return matrix.data == nullptr ||
         (matrix.column_step == 1 && steps % kPackBytes == 0 && bytes_past_pack(matrix.data) == 0);
}

bool suits_tensor_cores(const ProjectionProblem& problem, const Picks& picks) {
  return size_of(problem.input.dtype) == 2 && has_packs(problem.input, problem.depth) &&
         std::ranges::all_of(problem.parts, [&](const ProjectionPart& part) {
           return has_packs(part.weights.matrix, problem.depth, picks.weights.matrix) &&
                  has_packs(part.values.matrix, problem.depth, picks.values.matrix);
         });
}

template <class Sums>
void launch_by(const ProjectionProblem& problem, const Picks& picks, Queue& queue) {
  const int tile_rows = picks.choices.data != nullptr ? 1 : Sums::kRows;
  const std::int64_t row_groups = ceil_div(problem.rows, tile_rows);
  for (std::span left = problem.parts; !left.empty();) {
    Tiles tiles{problem.input, problem.rows, problem.depth, picks};
    std::int64_t count = 0;
    for (int i = 0; i < kMostParts && !left.empty(); ++i, left = left.subspan(1)) {
      tiles.parts[i] = left[0];
      count += tiles.counts[i] = ceil_div(left[0].columns, columns_of_tile(left[0]));
    }
    queue.launch<project_tiles<Sums>>({count * row_groups, kThreads}, tiles, tile_rows,
                                      Divisor<std::int64_t>(row_groups));
  }
}

}  // namespace

void launch_projections(const ProjectionProblem& problem, const Picks& picks, Queue& queue) {
  if (!suits_tensor_cores(problem, picks)) return launch_by<SumsByLanes>(problem, picks, queue);
  const auto launch = [&]<class T>(T) {
    problem.parts[0].weights.matrix.dtype == DType::int8
        ? launch_by<SumsByTensorCores<T, std::int8_t>>(problem, picks, queue)
        : launch_by<SumsByTensorCores<T, T>>(problem, picks, queue);
  };
  problem.input.dtype == DType::float16 ? launch(__half{}) : launch(__nv_bfloat16{});
}

void project(const ProjectionProblem& problem, const Context& context) {
  Queue queue(problem.device.index, context);
  launch_projections(problem, {}, queue);
}

}  // namespace gemcut::cuda
