// The products that cuBLAS serves badly, and distances.
//
// `cells` gives a thread to each result, which suits tiny matrices. `few-rows` gives a warp to a
// few columns, and reads the second matrix once for eight rows. `tiles` shares both through the
// block.

#include "cuda/pack.cuh"
#include "cuda/product/results.cuh"
#include "cuda/product/variants.h"

namespace gemcut::cuda {
namespace {

using enum ProductProblem::Operand;
using Wide = Factors<std::int64_t>;

constexpr int kThreads = 256;

template <class T, class Index>
__global__ __launch_bounds__(kThreads) void multiply_each(
    const __grid_constant__ Factors<Index> factors, Divisor<Index> rows, Divisor<Index> columns,
    Index count) {
  // Unsigned sums wrap, as stock's do.
  using Sum = std::conditional_t<std::is_integral_v<T>, std::uint32_t, float>;
  // cuBLAS splits even a short sum, so one long chain of roundings would be less accurate.
  constexpr int kStretch = 8;
  Index number = static_cast<Index>(blockIdx.x) * kThreads + thread_index();
  await_previous_kernel();
  if (number >= count) return;
  const Index column = columns.divide(number);
  const Index row = rows.divide(number);
  const auto place = factors.batch.place_of(number);
  const T* a = factors.template at<T>(factors.first, place[kFirst], row, 0);
  const T* b = factors.template at<T>(factors.second, place[kSecond], 0, column);
  std::conditional_t<std::is_integral_v<T>, Sum, double> total = 0;
#pragma unroll 1
  for (Index left = factors.depth; left > 0; left -= kStretch) {
    const auto depth = static_cast<int>(min(left, Index{kStretch}));
    Sum sum = 0;
#pragma unroll 1
    for (int done = 0; done < depth; done += 4) {
      T own[4];
      T other[4];
#pragma unroll
      for (int i = 0; i < 4; ++i, a += factors.first.column_step, b += factors.second.row_step) {
        own[i] = done + i < depth ? *a : T{};
        other[i] = done + i < depth ? *b : T{};
      }
#pragma unroll
      for (int i = 0; i < 4; ++i) sum += static_cast<Sum>(own[i]) * static_cast<Sum>(other[i]);
    }
    total += sum;
  }
  if constexpr (std::is_integral_v<T>) {
    *factors.template at<Sum>(factors.output, place[kOutput], row, column) = total;
  } else {
    factors.template write<T>(place, row, column, static_cast<float>(total));
  }
}

constexpr int kWarpColumns = 4;

template <class T, int Rows>
__global__ __launch_bounds__(kThreads / 2,
                             4) void multiply_by_warps(const __grid_constant__ Wide factors,
                                                       Divisor<std::int64_t> row_groups,
                                                       Divisor<std::int64_t> column_groups,
                                                       std::int64_t count) {
  using Unit = Elements<T, kPackSize<T>>;
  constexpr int kSums = Rows * kWarpColumns;
  // Such a turn has too many registers to be unrolled, and too little work to hide its own loads.
  constexpr bool kLoadsAhead = Rows > 2 && sizeof(T) == 4;
  std::int64_t number = std::int64_t{blockIdx.x} * (kThreads / 2 / kWarpSize) + warp_index();
  await_previous_kernel();
  if (number >= count) return;
  const std::int64_t row = row_groups.divide(number) * Rows;
  const std::int64_t column = column_groups.divide(number) * kWarpColumns;
  const auto place = factors.batch.place_of(number);
  const auto units_of = [](const T* run) { return reinterpret_cast<const Unit*>(run); };
  float sums[kSums] = {};
  const std::int64_t units = factors.depth / kPackSize<T>;
  Unit next[kWarpColumns];
  const auto load = [&](std::int64_t unit) {
#pragma unroll
    for (int j = 0; j < kWarpColumns; ++j) {
      const Unit* const at = units_of(Wide::at<T>(factors.second, place[kSecond], 0,
                                                  min(column + j, factors.columns - 1))) +
                             unit;
      next[j] =
          bit_cast<Unit>(kLoadsAhead ? load_once(at) : __ldcs(reinterpret_cast<const uint4*>(at)));
    }
  };
  if (kLoadsAhead && lane_index() < units) load(lane_index());
#pragma unroll kLoadsAhead ? 1 : 2
  for (std::int64_t unit = lane_index(); unit < units; unit += kWarpSize) {
    if (!kLoadsAhead) load(unit);
    Unit others[kWarpColumns];
#pragma unroll
    for (int j = 0; j < kWarpColumns; ++j) others[j] = next[j];
    if (kLoadsAhead && unit + kWarpSize < units) load(unit + kWarpSize);
#pragma unroll
    for (int i = 0; i < Rows; ++i) {
      const Unit own = units_of(
          Wide::at<T>(factors.first, place[kFirst], min(row + i, factors.rows - 1), 0))[unit];
#pragma unroll
      for (int j = 0; j < kWarpColumns; ++j) {
#pragma unroll
        for (int k = 0; k < kPackSize<T>; ++k)
          sums[i * kWarpColumns + j] +=
              static_cast<float>(own.of[k]) * static_cast<float>(others[j].of[k]);
      }
    }
  }
  // Each round halves the sums that a lane is left with, so it ends with one.
#pragma unroll
  for (int round = 1; round < bit_width(kSums); ++round) {
    const int half = kSums >> round;
    const bool keeps_upper = (lane_index() & half) != 0;
#pragma unroll
    for (int i = 0; i < kSums / 2; ++i) {
      if (i >= half) continue;
      const float lower = sums[i];
      const float upper = sums[i + half];
      sums[i] = (keeps_upper ? upper : lower) + shuffle_xor(keeps_upper ? lower : upper, half);
    }
  }
  for (int distance = kSums; distance < kWarpSize; distance *= 2)
    sums[0] += shuffle_xor(sums[0], distance);
  const std::int64_t own_row = row + lane_index() / kWarpColumns;
  const std::int64_t own_column = column + lane_index() % kWarpColumns;
  if (lane_index() < kSums && own_row < factors.rows && own_column < factors.columns)
    factors.write<T>(place, own_row, own_column, sums[0]);
}

constexpr int kSide = 64;

template <class T>
__global__ __launch_bounds__(kThreads) void measure(const __grid_constant__ Wide factors,
                                                    Pairing pairing,
                                                    Divisor<std::int64_t> row_tiles,
                                                    Divisor<std::int64_t> column_tiles) {
  constexpr int kDepth = 16;
  constexpr int kOwn = 4;
  constexpr int kSpan = kSide / kOwn;
  __shared__ float firsts[kDepth][kSide + 2];
  __shared__ float seconds[kDepth][kSide + 2];
  std::int64_t number = blockIdx.x;
  const std::int64_t column = column_tiles.divide(number) * kSide;
  const std::int64_t row = row_tiles.divide(number) * kSide;
  const auto place = factors.batch.place_of(number);
  const int across = thread_index() % kSpan;
  const int down = thread_index() / kSpan;
  await_previous_kernel();
  float totals[kOwn * kOwn] = {};
  for (std::int64_t done = 0; done < factors.depth; done += kDepth) {
    __syncthreads();
    const std::int64_t k = done + across;
    for (int i = down; i < kSide; i += kSpan) {
      const bool is_inside = k < factors.depth;
      firsts[across][i] =
          is_inside && row + i < factors.rows
              ? static_cast<float>(*Wide::at<T>(factors.first, place[kFirst], row + i, k))
              : 0;
      seconds[across][i] =
          is_inside && column + i < factors.columns
              ? static_cast<float>(*Wide::at<T>(factors.second, place[kSecond], k, column + i))
              : 0;
    }
    __syncthreads();
    const auto add = [&](const auto& step) {
#pragma unroll
      for (int i = 0; i < kOwn * kOwn; ++i) {
        float sum = 0;
#pragma unroll
        for (int at = 0; at < kDepth; ++at)
          sum = step(sum,
                     firsts[at][down + i / kOwn * kSpan] - seconds[at][across + i % kOwn * kSpan]);
        totals[i] = pairing == Pairing::chebyshev ? fmaxf(totals[i], sum) : totals[i] + sum;
      }
    };
    if (pairing == Pairing::manhattan) {
      add([](float sum, float gap) { return sum + fabsf(gap); });
    } else if (pairing == Pairing::euclidean) {
      add([](float sum, float gap) { return fmaf(gap, gap, sum); });
    } else {
      add([](float sum, float gap) { return fmaxf(sum, fabsf(gap)); });
    }
  }
#pragma unroll
  for (int i = 0; i < kOwn * kOwn; ++i) {
    const std::int64_t own_row = row + down + i / kOwn * kSpan;
    const std::int64_t own_column = column + across + i % kOwn * kSpan;
    if (own_row < factors.rows && own_column < factors.columns) {
      *Wide::at<T>(factors.output, place[kOutput], own_row, own_column) =
          static_cast<T>(pairing == Pairing::euclidean ? sqrtf(totals[i]) : totals[i]);
    }
  }
}

}  // namespace

void multiply_cells(const ProductProblem& problem, bool is_wide, const Context& context) {
  Queue queue(problem.device.index, context);
  const std::int64_t count = problem.batch.count * problem.rows * problem.columns;
  std::int64_t most = std::max({count, problem.depth, magnitude_of(problem.batch)});
  for (const Matrix& each : {problem.first, problem.second, problem.output, problem.addend})
    most += problem.rows * std::abs(each.row_step) + problem.columns * std::abs(each.column_step);
  const auto launch = [&]<class T, class Index>(T, Index) {
    queue.launch<multiply_each<T, Index>>(
        {ceil_div(count, kThreads), kThreads}, Factors<Index>(problem),
        Divisor<Index>(problem.rows), Divisor<Index>(problem.columns), static_cast<Index>(count));
  };
  if (problem.dtype() == DType::int8) return launch(std::int8_t{}, std::int64_t{});
  with_narrow_float(problem.dtype(), [&](auto element) {
    is_wide || most >= kNarrowLimit ? launch(element, std::int64_t{}) : launch(element, int{});
  });
}

void multiply_few_rows(const ProductProblem& problem, const Context& context) {
  Queue queue(problem.device.index, context);
  const int rows = problem.rows <= 2 ? 2 : 8;
  const std::int64_t row_groups = ceil_div(problem.rows, rows);
  const std::int64_t column_groups = ceil_div(problem.columns, kWarpColumns);
  const std::int64_t count = problem.batch.count * row_groups * column_groups;
  const Grid grid{ceil_div(count * kWarpSize, kThreads / 2), kThreads / 2};
  const Divisor<std::int64_t> down(row_groups);
  const Divisor<std::int64_t> across(column_groups);
  with_narrow_float(problem.dtype(), [&]<class T>(T) {
    rows == 2 ? queue.launch<multiply_by_warps<T, 2>>(grid, Wide(problem), down, across, count)
              : queue.launch<multiply_by_warps<T, 8>>(grid, Wide(problem), down, across, count);
  });
}

void measure_tiles(const ProductProblem& problem, const Context& context) {
  Queue queue(problem.device.index, context);
  const std::int64_t row_tiles = ceil_div(problem.rows, kSide);
  const std::int64_t column_tiles = ceil_div(problem.columns, kSide);
  with_narrow_float(problem.dtype(), [&]<class T>(T) {
    queue.launch<measure<T>>({problem.batch.count * row_tiles * column_tiles, kThreads},
                             Wide(problem), problem.pairing, Divisor<std::int64_t>(row_tiles),
                             Divisor<std::int64_t>(column_tiles));
  });
}

}  // namespace gemcut::cuda
