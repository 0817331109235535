#include "cuda/scatter/chains.cuh"

namespace gemcut::cuda {
namespace {

constexpr int kThreads = 512;
constexpr int kBlocksPerMultiprocessor = 8;
/// A block takes at least this many columns. Fewer would waste what is loaded, and more would leave
/// a long run to few multiprocessors. In the order `tens` the chain is so short that loading is all
/// the cost.
constexpr int kColumns = 8;
constexpr int kColumnsForTens = 4;
constexpr int kRows = Chains::kRowsAtOnce;

/// With runs and columns enough for every multiprocessor, more of a block's threads can add.
__device__ __forceinline__ int widened(int width, std::int64_t runs, std::int64_t columns) {
  while (width < kThreads / 2 &&
         runs * (columns / (2 * width)) >= gridDim.x / kBlocksPerMultiprocessor * 2)
    width *= 2;
  return width;
}

/// In the order `lanes`, a block takes one column, and sees each 32 of its places as a row.
template <class T>
__global__ __launch_bounds__(kThreads,
                             1) void add_long_runs(const __grid_constant__ Chains chains) {
  using Sum = SumOf<T>;
  Sum* const terms = reinterpret_cast<Sum*>(dynamic_shared_memory());
  await_previous_kernel();
  const bool has_lanes = chains.order == SumOrder::lanes;
  const bool has_tens = chains.order == SumOrder::tens;
  const std::int64_t runs = min(std::int64_t{*chains.long_count}, chains.most_long);
  const int width = has_lanes
                        ? kWarpSize
                        : widened(has_tens ? kColumnsForTens : kColumns, runs, chains.column_count);
  const int lane = thread_index() % width;
  const int slot = thread_index() / width;
  const int batch = kThreads / width * kRows;
  const std::int64_t slices =
      has_lanes ? chains.column_count : ceil_div(chains.column_count, width);

  const std::int64_t tasks = runs * slices;
  for (std::int64_t task = blockIdx.x; task < tasks; task += gridDim.x) {
    const Run run = chains.long_runs[task / slices];
    const std::int64_t column = has_lanes ? task % slices : task % slices * width + lane;
    const Offsets<2> at = chains.columns.place_of(min(column, chains.column_count - 1));
    T* const target = static_cast<T*>(chains.output) + run.target + at[0];
    const T* const source = static_cast<const T*>(chains.source) + at[1];
    const std::int64_t length = run.end - run.begin;
    const std::int64_t count = has_lanes ? length / kWarpSize : length;
    const Sum scale = chains.scale_for<Sum>(run);

    // Rows are found two batches ahead, and loaded one ahead.
    std::int64_t rows[kRows];
    T loaded[kRows];
    const auto find = [&](std::int64_t first) {
      chains.find_rows(rows, [&](int k) {
        const std::int64_t own = min(first + slot * kRows + k, count - 1);
        return run.begin + (has_lanes ? own * kWarpSize + lane : own);
      });
    };
    const auto load = [&] { chains.load_rows(loaded, source, rows); };
    find(0);
    load();
    if (batch < count) find(batch);
    Sum total = slot == 0 ? chains.start(target) : 0;
    for (std::int64_t first = 0; first < count; first += batch) {
      const auto size = static_cast<int>(min(count - first, std::int64_t{batch}));
      __syncthreads();
      Sum part = 0;
#pragma unroll
      for (int k = 0; k < kRows; ++k) {
        const auto term = static_cast<Sum>(loaded[k]);
        if (!has_tens) terms[(slot * kRows + k) * width + lane] = term;
        if (slot * kRows + k < size) part = fma(term, scale, part);
      }
      if (has_tens) terms[thread_index()] = part;
      __syncthreads();
      if (first + batch < count) load();
      if (first + 2 * batch < count) find(first + 2 * batch);
      if (slot != 0) continue;
      const int due = has_tens ? ceil_div(size, kRows) : size;
      if (chains.is_plain_sum<T>()) {
#pragma unroll 32
        for (int i = 0; i < due; ++i) total += terms[i * width + lane];
      } else {
#pragma unroll 4
        for (int i = 0; i < due; ++i) total = chains.step<T>(total, terms[i * width + lane]);
      }
    }
    if (slot != 0 || column >= chains.column_count) continue;
    if (has_lanes) {
      for (int distance = kWarpSize / 2; distance > 0; distance /= 2)
        total += shuffle_xor(total, distance);
      std::int64_t row[1];
      T term[1];
      chains.find_rows(row,
                       [&](int) { return min(run.begin + count * kWarpSize + lane, run.end - 1); });
      chains.load_rows(term, source, row);
      const auto last = static_cast<Sum>(term[0]);
      for (int i = 0; i < length % kWarpSize; ++i) total += shuffle_from(last, i);
      if (lane != 0) continue;
    }
    *target = chains.finish(total, target, length);
  }
}

}  // namespace

void do_long_runs(const Chains& chains, DType dtype, Queue& queue) {
  if (chains.most_long == 0) return;
  // `widened` counts the multiprocessors by the blocks, and must find at least one.
  const std::int64_t blocks =
      std::clamp<std::int64_t>(chains.most_long * chains.column_count, kBlocksPerMultiprocessor,
                               kBlocksPerMultiprocessor * queue.gpu().multiprocessors);
  with_float(dtype, [&]<class T>(T) {
    queue.launch<add_long_runs<T>>({blocks, kThreads, kThreads * kRows * sizeof(SumOf<T>)}, chains);
  });
}

}  // namespace gemcut::cuda
