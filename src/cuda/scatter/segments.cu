// Each segment is a run for chains.cuh. Lengths are first summed up into starts. A bad segment is
// skipped, and reported afterwards.

#include <cub/device/device_scan.cuh>

#include "cuda/assertion.cuh"
#include "cuda/call_cub.cuh"
#include "cuda/scatter/chains.cuh"
#include "cuda/scatter/variants.h"

namespace gemcut::cuda {
namespace {

constexpr int kThreads = 256;

struct Tally {
  unsigned long_count;
  unsigned has_bad_segment;
};

struct Sum {
  __device__ std::uint64_t operator()(std::uint64_t a, std::uint64_t b) const { return a + b; }
};

struct Segments {
  SegmentProblem problem;
  const std::uint64_t* starts;  ///< Of all sheets' segments together, if lengths are given.
  Divisor<std::int64_t> units;
  Divisor<std::int64_t> count;
  Tally* tally;
};

/// A plain loop needs few registers, so more threads wait for their loads at once.
template <class T>
__device__ __forceinline__ void do_tiny_run(const Chains& chains, const Run& run,
                                            std::int64_t column) {
  T* const target = static_cast<T*>(chains.output) + run.target + column;
  const T* next = static_cast<const T*>(chains.source) + run.begin * chains.row_pitch + column;
  const auto length = static_cast<int>(run.end - run.begin);
  SumOf<T> total = chains.start(target);
#pragma unroll 2
  for (int row = 0; row < length; ++row, next += chains.row_pitch)
    total = chains.step<T>(total, static_cast<SumOf<T>>(*next));
  *target = chains.finish(total, target, length);
}

template <class T, int Size, bool AreTiny = false>
__global__ __launch_bounds__(kThreads, AreTiny ? 6 : 2) void reduce_short_segments(
    const __grid_constant__ Segments segments, const __grid_constant__ Chains chains) {
  const SegmentProblem& problem = segments.problem;
  await_previous_kernel();
  std::int64_t number = thread_in_grid();
  const std::int64_t unit = segments.units.divide(number);
  std::int64_t sheet = number;
  const std::int64_t segment = segments.count.divide(sheet);
  if (sheet >= problem.sheets) return;
  const bool has_offsets = problem.options.has_offsets;
  const std::uint64_t begin = has_offsets
                                  ? problem.entry(number + sheet)
                                  : segments.starts[number] - segments.starts[number - segment];
  const std::uint64_t end =
      has_offsets ? problem.entry(number + sheet + 1) : begin + problem.entry(number);
  const auto rows = static_cast<std::uint64_t>(problem.rows);
  const bool checks = problem.options.checks_total;
  if (begin > end || end > rows || (checks && segment + 1 == problem.count && end != rows)) {
    if (!checks) fail_assertion("segment_reduce", "the segments don't fit the input");
    segments.tally->has_bad_segment = 1;
    return;
  }
  const Run run{static_cast<std::int64_t>(sheet * rows + begin),
                static_cast<std::int64_t>(sheet * rows + end), number * problem.columns};
  if (!chains.is_long(run)) {
    AreTiny ? do_tiny_run<T>(chains, run, unit) : do_short_run<T, Size>(chains, run, unit * Size);
  } else if (unit == 0) {
    chains.list(run);
  }
}

}  // namespace

void reduce_segments(const SegmentProblem& problem, const Context& context) {
  Queue queue(problem.device.index, context);
  const SegmentOptions& options = problem.options;
  const std::int64_t count = problem.sheets * problem.count;
  const std::int64_t most_long =
      std::min(count, problem.sheets * (problem.rows / (Chains::kLongestShort + 1)));
  std::uint64_t* starts = nullptr;
  Run* long_runs = nullptr;
  Tally* tally = nullptr;
  const Scratch scratch(queue.allocator(), [&](Scratch::Cutter& cutter) {
    starts = cutter.take<std::uint64_t>(options.has_offsets ? 0 : count);
    long_runs = cutter.take<Run>(most_long);
    tally = cutter.take<Tally>(1);
  });
  check(cudaMemsetAsync(tally, 0, sizeof(Tally), queue.stream()));
  const auto sum_up = [&](const auto* lengths) {
    call_cub(queue, [&](void* block, std::size_t& bytes) {
      return cub::DeviceScan::ExclusiveScan(block, bytes, lengths, starts, Sum(), std::uint64_t{0},
                                            count, queue.stream());
    });
  };
  if (!options.has_offsets) {
    problem.is_narrow ? sum_up(static_cast<const std::int32_t*>(problem.segments))
                      : sum_up(static_cast<const std::int64_t*>(problem.segments));
  }

  Loop<1> rows;
  rows.add(problem.sheets * problem.rows + 2, {problem.columns});
  Loop<2> columns;
  columns.add(problem.columns, {1, 1});
  const std::uint64_t initial = problem.initial_bits();
  Chains chains{.source = problem.input,
                .output = problem.output,
                .row_offsets = Locator<1, std::int64_t>(rows),
                .row_pitch = problem.columns,
                .columns = Locator<2, std::int64_t>(columns),
                .column_count = problem.columns,
                .order = SumOrder::each,
                .combine = options.combine,
                .has_initial = true,
                .initial = double_at(&initial, problem.running_dtype(), 0),
                .rounds = !options.rounds_once,
                .averages = options.averages,
                .is_empty_nan = !options.initial,
                .long_runs = long_runs,
                .long_count = &tally->long_count,
                .most_long = most_long};
  const int width = size_of(problem.dtype);
  const bool takes_packs = has_packs(columns, 0, chains, width);
  const std::int64_t units = takes_packs ? problem.columns * width / kPackBytes : problem.columns;
  const Segments segments{problem, starts, Divisor<std::int64_t>(units),
                          Divisor<std::int64_t>(problem.count), tally};
  const bool are_tiny = !takes_packs && problem.rows <= 4 * problem.count;
  // A thread needs as long for a row as the GPU does for this much. In a large input it can
  // therefore finish a longer segment while the others are read.
  constexpr std::int64_t kBytesPerStep = 192 << 10;
  if (!are_tiny) {
    chains.longest_short = static_cast<int>(std::max<std::int64_t>(
        problem.sheets * problem.rows * problem.columns * width / kBytesPerStep,
        Chains::kLongestShort));
  }
  const Grid grid{ceil_div(count * units, kThreads), kThreads};
  with_float(problem.dtype, [&]<class T>(T) {
    if (are_tiny) return queue.launch<reduce_short_segments<T, 1, true>>(grid, segments, chains);
    takes_packs ? queue.launch<reduce_short_segments<T, kPackSize<T>>>(grid, segments, chains)
                : queue.launch<reduce_short_segments<T, 1>>(grid, segments, chains);
  });
  do_long_runs(chains, problem.dtype, queue);
  if (!options.checks_total) return;
  Tally seen{};
  check(cudaMemcpyAsync(&seen, tally, sizeof(Tally), cudaMemcpyDeviceToHost, queue.stream()));
  check(cudaStreamSynchronize(queue.stream()));
  if (seen.has_bad_segment != 0) {
    throw Error(Error::Kind::out_of_range, "segment_reduce: the segments don't fit the input");
  }
}

}  // namespace gemcut::cuda
