// Workers take tiles of segments. A tile's results start as the initial value, and its rows are
// then updates of them, as in a scatter.

#include "cpu/buffer.h"
#include "cpu/scatter/variants.h"
#include "cpu/scatter/vector_kernels.h"

namespace gemcut::cpu {
namespace {

constexpr std::int64_t kMaxTile = 256;

[[noreturn]] void refuse_segments() {
  throw Error(Error::Kind::out_of_range, "segment_reduce: the segments don't fit the input");
}

/// Where the segment that starts at `begin` ends. Its entry is read once.
std::int64_t end_of(const SegmentProblem& problem, std::int64_t sheet, std::int64_t segment,
                    std::int64_t begin) {
  const bool has_offsets = problem.options.has_offsets;
  const std::uint64_t entry =
      problem.entry(sheet * problem.count + segment + (has_offsets ? sheet + 1 : 0));
  const std::uint64_t length = has_offsets ? entry - begin : entry;
  if (length > static_cast<std::uint64_t>(problem.rows - begin)) refuse_segments();
  return begin + static_cast<std::int64_t>(length);
}

void average(const SegmentProblem& problem, DType dtype, std::byte* sums, std::int64_t length) {
  if (length == 0 && problem.options.initial) return;
  const auto divide = [&]<class T>(T* numbers) {
    for (T& each : std::span(numbers, problem.columns))
      each = length > 0 ? each / static_cast<T>(length) : NAN;
  };
  if (dtype == DType::float64) return divide(reinterpret_cast<double*>(sums));
  if (dtype == DType::float32) return divide(reinterpret_cast<float*>(sums));
  const float divisor = float_from(dtype, bits_from(dtype, static_cast<float>(length)));
  for (std::uint16_t& each : std::span(reinterpret_cast<std::uint16_t*>(sums), problem.columns)) {
    each = bits_from(dtype, float_from(dtype, each) / divisor);
  }
}

class Tiles {
 public:
  Tiles(const SegmentProblem& problem, const Context& context)
      : problem_(problem),
        dtype_(problem.running_dtype()),
        kernels_(ScatterKernels::of(isa_for(context))) {}

  /// `sums` has room for the tile's results in float32, if they are rounded once.
  void reduce(std::int64_t sheet, Range segments, std::int64_t row, float* sums) const {
    const SegmentOptions& options = problem_.options;
    const std::int64_t columns = problem_.columns;
    const std::int64_t row_bytes = columns * size_of(problem_.dtype);
    const std::int64_t result_bytes = columns * size_of(dtype_);
    std::byte* const output = static_cast<std::byte*>(problem_.output) +
                              (sheet * problem_.count + segments.begin) * row_bytes;
    std::byte* const results = options.rounds_once ? reinterpret_cast<std::byte*>(sums) : output;
    with_width(size_of(dtype_), [&]<class Bits>(Bits) {
      std::fill_n(reinterpret_cast<Bits*>(results), segments.size() * columns,
                  static_cast<Bits>(problem_.initial_bits()));
    });

    const Apply combine = kernels_.combining(options.combine, false, dtype_, problem_.dtype);
    const auto* const input =
        static_cast<const std::byte*>(problem_.input) + sheet * problem_.rows * row_bytes;
    Batch batch;
    const auto flush = [&] {
      if (batch.size > 0)
        combine({results, input, batch.targets.data(), batch.sources.data(), batch.size, columns});
      batch.size = 0;
    };
    std::array<std::int64_t, kMaxTile> lengths;
    for (std::int64_t i = 0; i < segments.size(); ++i) {
      const std::int64_t end = end_of(problem_, sheet, segments.begin + i, row);
      lengths[i] = end - row;
      // A batch of one segment keeps its result in a register.
      const bool is_long = lengths[i] >= 32;
      if (is_long) flush();
      while (row < end) {
        const int count =
            static_cast<int>(std::min<std::int64_t>(end - row, Batch::kSize - batch.size));
        for (int done = 0; done < count; done += 4) {
          for (int k = done; k < done + 4; ++k) {
            batch.targets[batch.size + k] = i * result_bytes;
            batch.sources[batch.size + k] = (row + k) * row_bytes;
          }
        }
        row += count;
        batch.size += count;
        if (is_long || batch.size == Batch::kSize) flush();
      }
    }
    flush();

    for (std::int64_t i = 0; i < segments.size() && options.averages; ++i) {
      average(problem_, dtype_, results + i * result_bytes, lengths[i]);
    }
    if (!options.rounds_once) return;
    const std::int64_t zero = 0;
    kernels_.combining(Combine::assign, false, problem_.dtype, DType::float32)(
        {output, results, &zero, &zero, 1, segments.size() * columns});
  }

 private:
  const SegmentProblem& problem_;
  DType dtype_;  ///< Of the results so far.
  const ScatterKernels& kernels_;
};

}  // namespace

void reduce_segments(const SegmentProblem& problem, const Context& context) {
  constexpr std::int64_t kGrain = 1 << 14;
  const Workers workers = Workers(context).at_most(problem.sheets * (problem.rows + problem.count) *
                                                   (problem.columns + 4) / (2 * kGrain));
  const std::int64_t tile = std::clamp<std::int64_t>(
      std::min(kGrain / problem.columns, problem.sheets * problem.count / (4 * workers.size())), 1,
      kMaxTile);
  const std::int64_t tiles = ceil_div(problem.count, tile);
  const Buffer<std::int64_t> starts(workers, problem.sheets * tiles);
  for (std::int64_t sheet = 0; sheet < problem.sheets; ++sheet) {
    std::int64_t row = problem.options.has_offsets ? end_of(problem, sheet, -1, 0) : 0;
    for (std::int64_t number = 0, segment = 0; number < tiles; ++number) {
      starts[sheet * tiles + number] = row;
      for (const std::int64_t end = std::min(segment + tile, problem.count); segment < end;
           ++segment) {
        row = end_of(problem, sheet, segment, row);
      }
    }
    if (problem.options.checks_total && row != problem.rows) refuse_segments();
  }

  const Tiles reducer(problem, context);
  Dealer dealer(problem.sheets * tiles, workers);
  workers.run([&](int worker) {
    const Buffer<float> sums(workers, problem.options.rounds_once ? tile * problem.columns : 0);
    dealer.drain(worker, [&](std::int64_t task) {
      const std::int64_t first = task % tiles * tile;
      reducer.reduce(task / tiles, {first, std::min(first + tile, problem.count)}, starts[task],
                     sums.data());
    });
  });
}

}  // namespace gemcut::cpu
