// Projections of a few rows, whose time is that of reading the weights. A block takes a tile of 16
// rows of weights: of 16 outputs, or the gates and the values of 8. Several projections share a
// launch. More input rows are right too, but read the weights again for every 16.

#include "cuda/fused/projections.cuh"

#include "cuda/fused/kernels.h"
#include "cuda/fused/tile_sums.cuh"

namespace gemcut::cuda {
namespace {

constexpr int kThreads = kTileWarps * kWarpSize;
constexpr int kMostParts = 4;
constexpr std::int64_t kPrefetchedBytes = 1024;
constexpr std::int64_t kMostPackedDepth = 1 << 30;

struct Tiles {
  Matrix input;
  std::int64_t rows;
  std::int64_t depth;
  FoldedNorm norm;
  Picks picks;
  ProjectionPart parts[kMostParts];
  unsigned counts[kMostParts];  ///< Of each part's tiles.
  unsigned row_groups;
  int most_rows;              ///< Of a block.
  unsigned prefetched_bytes;  ///< Of each row of weights.
};

GEMCUT_PORTABLE bool is_gated(const ProjectionPart& part) {
  return part.values.matrix.data != nullptr;
}

GEMCUT_PORTABLE int columns_of_tile(const ProjectionPart& part) {
  return is_gated(part) ? kHalfTile : kTileWidth;
}

struct Tile {
  const ProjectionPart& part;
  std::int64_t first_column;

  __device__ static Tile at(const Tiles& tiles, unsigned number) {
    int place = 0;
    while (number >= tiles.counts[place]) number -= tiles.counts[place++];
    return {tiles.parts[place], std::int64_t{number} * columns_of_tile(tiles.parts[place])};
  }

  [[nodiscard]] __device__ Line weights(const Tiles& tiles, int row, std::int64_t expert) const {
    const bool has_values = is_gated(part) && row >= kHalfTile;
    const std::int64_t column = min(first_column + row - has_values * kHalfTile, part.columns - 1);
    return Line::of((has_values ? part.values : part.weights).matrix, column, tiles.depth)
        .moved(expert * (has_values ? tiles.picks.values : tiles.picks.weights).matrix);
  }
};

/// What a result needs beside its sum.
struct Trimmings {
  std::uint32_t scale = 0;
  std::uint32_t bias = 0;

  __device__ static Trimmings of(const LinearMap& map, const ExpertSteps& steps,
                                 std::int64_t expert, std::int64_t column) {
    return {Line::of(map.scales, 0, column + 1).moved(expert * steps.scales).bits_at(column),
            Line::of(map.bias, 0, column + 1).moved(expert * steps.bias).bits_at(column)};
  }

  [[nodiscard]] __device__ float result_of(const LinearMap& map, float sum) const {
    if (map.scales.data != nullptr) sum *= Line::number_in(scale, map.scales.dtype);
    return sum + Line::number_in(bias, map.bias.dtype);
  }
};

template <class Sums>
__global__ __launch_bounds__(kThreads, Sums::kLeastBlocks) void project_tiles(
    const __grid_constant__ Tiles tiles) {
  admit_next_kernel();
  const unsigned row_group = blockIdx.x % tiles.row_groups;
  const Tile tile = Tile::at(tiles, blockIdx.x / tiles.row_groups);
  const ProjectionPart& part = tile.part;
  const Picks& picks = tiles.picks;
  if (Sums::kHasPacks && picks.parties == nullptr && row_group == 0 &&
      thread_index() < kTileWidth) {
    const Line row = tile.weights(tiles, thread_index(), 0);
    prefetch_packs(row.data + row.start * (row.dtype == DType::int8 ? 1 : 2),
                   tiles.prefetched_bytes);
  }
  await_previous_kernel();

  TileRows output_rows{std::int64_t{row_group} * Sums::kRows};
  TileRows input_rows = output_rows;
  auto rows = static_cast<int>(min(tiles.rows - output_rows.first, std::int64_t{Sums::kRows}));
  std::int64_t expert = 0;
  if (picks.parties != nullptr) {
    const Party& party = picks.parties[row_group];
    rows = party.size;
    expert = party.expert;
    if (rows == 0) return;
    output_rows.list = party.choices;
    input_rows.list = picks.reads_tokens ? party.tokens : party.choices;
  }
  const int row = thread_index() / kTileWidth;
  const int in_tile = thread_index() % kTileWidth;
  const std::int64_t column = tile.first_column + in_tile;
  const bool has_result = row < rows && in_tile < columns_of_tile(part) && column < part.columns;
  Trimmings trimmings[2];
  std::uint32_t addend = 0;
  const auto fetch_the_rest = [&] {
    if (!has_result) return;
    trimmings[0] = Trimmings::of(part.weights, picks.weights, expert, column);
    trimmings[1] = Trimmings::of(part.values, picks.values, expert, column);
    addend = Line::of(part.addend, output_rows[row], part.columns).bits_at(column);
  };
  const auto sums_of = [bytes = Sums::warp_bytes(tiles.most_rows)](int warp) -> TileSums& {
    return *reinterpret_cast<TileSums*>(dynamic_shared_memory() + warp * bytes);
  };
  const int quad = lane_index() / kQuad;
  Sums::find({{tile.weights(tiles, quad, expert), tile.weights(tiles, kHalfTile + quad, expert)},
              Line::of(tiles.input, 0, tiles.depth),
              tiles.input.row_step,
              input_rows,
              rows,
              tiles.most_rows,
              tiles.norm},
             fetch_the_rest, sums_of(warp_index()));
  __syncthreads();
  if (!has_result) return;

  const auto total_of = [&](const auto& share_in) {
    float total = 0;
#pragma unroll
    for (int warp = 0; warp < kTileWarps; ++warp) total += share_in(sums_of(warp));
    return total;
  };
  float norm_scale = 1;
  if (tiles.norm.weight != nullptr) {
    const float squares = total_of([&](const TileSums& own) { return own.squares[row]; });
    norm_scale = rsqrtf(squares / static_cast<float>(tiles.depth) + tiles.norm.epsilon);
  }
  const auto result_of = [&](const LinearMap& map, int half) {
    const int at = half * kHalfTile + in_tile;
    const float sum = total_of([&](const TileSums& own) { return own.products[row][at]; });
    return trimmings[half].result_of(map, sum * norm_scale);
  };
  float result = activated(part.activation, result_of(part.weights, 0));
  if (is_gated(part)) result *= result_of(part.values, 1);
  Line::of(part.output, output_rows[row], part.columns)
      .set(column, fmaf(result, part.scale, Line::number_in(addend, part.addend.dtype)));
}

/// The most rows that share their weights.
std::int64_t most_rows_in(const ProjectionProblem& problem, const Picks& picks) {
  return picks.parties != nullptr ? picks.most_size : problem.rows;
}

bool has_packs(const Matrix& matrix, std::int64_t depth, std::int64_t expert_step = 0) {
  const std::int64_t steps = (depth | matrix.row_step | expert_step) * size_of(matrix.dtype);
  return matrix.data == nullptr ||
         (matrix.column_step == 1 && steps % kPackBytes == 0 && bytes_past_pack(matrix.data) == 0);
}

bool suits_tensor_cores(const ProjectionProblem& problem, const Picks& picks) {
  return size_of(problem.input.dtype) == 2 && has_packs(problem.input, problem.depth) &&
         problem.depth <= kMostPackedDepth &&
         std::ranges::all_of(problem.parts, [&](const ProjectionPart& part) {
           return has_packs(part.weights.matrix, problem.depth, picks.weights.matrix) &&
                  has_packs(part.values.matrix, problem.depth, picks.values.matrix);
         });
}

/// Blocks that start while another kernel runs crowd onto whichever multiprocessors have room. With
/// this much shared memory, none can take more than its share.
std::size_t shared_bytes_to_spread(std::int64_t blocks, const Gpu& gpu) {
  const std::int64_t share = ceil_div(blocks, gpu.multiprocessors);
  return gpu.shared_bytes / (share + 1) + kStaticSharedBytes;
}

template <class Sums>
void launch_by(const ProjectionProblem& problem, const Picks& picks, Queue& queue) {
  const std::int64_t row_groups =
      picks.parties != nullptr ? picks.party_count : ceil_div(problem.rows, Sums::kRows);
  const std::int64_t row_bytes = problem.depth * size_of(problem.parts[0].weights.matrix.dtype);
  for (std::span left = problem.parts; !left.empty();) {
    Tiles tiles{problem.input, problem.rows, problem.depth, {}, picks};
    if (const Norm* const norm = problem.norm) {
      tiles.norm = {static_cast<const __nv_bfloat16*>(norm->weight->data()), norm->weight_offset,
                    norm->epsilon};
    }
    std::int64_t count = 0;
    for (int i = 0; i < kMostParts && !left.empty(); ++i, left = left.subspan(1)) {
      tiles.parts[i] = left[0];
      const std::int64_t own = ceil_div(left[0].columns, columns_of_tile(left[0]));
      tiles.counts[i] = static_cast<unsigned>(own);
      count += own;
    }
    tiles.row_groups = static_cast<unsigned>(row_groups);  // The launch refuses more.
    tiles.most_rows =
        static_cast<int>(std::min<std::int64_t>(most_rows_in(problem, picks), Sums::kRows));
    tiles.prefetched_bytes =
        static_cast<unsigned>(std::min<std::int64_t>(row_bytes, kPrefetchedBytes));
    const std::int64_t blocks = count * row_groups;
    const std::size_t bytes = std::max<std::size_t>(kTileWarps * Sums::warp_bytes(tiles.most_rows),
                                                    shared_bytes_to_spread(blocks, queue.gpu()));
    queue.launch<project_tiles<Sums>>({blocks, kThreads, bytes}, tiles);
  }
}

}  // namespace

int most_tile_rows(const ProjectionProblem& problem, const Picks& picks) {
  return suits_tensor_cores(problem, picks) ? kMostTileRows : SumsByLanes::kRows;
}

void launch_projections(const ProjectionProblem& problem, const Picks& picks, Queue& queue) {
  if (!suits_tensor_cores(problem, picks)) return launch_by<SumsByLanes>(problem, picks, queue);
  const auto launch = [&]<class T, class Weight>(T, Weight) {
    // All of these fit the 99 KiB of shared memory that some GPUs have.
    constexpr int kStages = sizeof(Weight) == 1 ? 2 : 3;
    most_rows_in(problem, picks) <= kHalfTile
        ? launch_by<SumsByTensorCores<T, Weight, kHalfTile, 2, kStages>>(problem, picks, queue)
        : launch_by<SumsByTensorCores<T, Weight, kMostTileRows, 1, kStages + 1>>(problem, picks,
                                                                                 queue);
  };
  const auto launch_for = [&](auto element) {
    problem.parts[0].weights.matrix.dtype == DType::int8 ? launch(element, std::int8_t{})
                                                         : launch(element, element);
  };
  problem.input.dtype == DType::float16 ? launch_for(__half{}) : launch_for(__nv_bfloat16{});
}

bool can_fold(const Norm& norm, const ProjectionProblem& problem) {
  const View* const weight = pointer_to(norm.weight);
  return !norm.centers && !norm.bias && (norm.weight_offset == 0 || norm.weight_offset == 1) &&
         weight != nullptr && weight->dtype() == DType::bfloat16 && weight->strides()[0] == 1 &&
         bytes_past_pack(weight->data()) == 0 && problem.input.dtype == DType::bfloat16 &&
         suits_tensor_cores(problem, {});
}

void project(const ProjectionProblem& problem, const Context& context) {
  Queue queue(problem.device.index, context);
  launch_projections(problem, {}, queue);
}

}  // namespace gemcut::cuda
