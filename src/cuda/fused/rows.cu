// The operators that work row by row. A thread reads and writes only chunks of its own, so an
// output may be an input.

#include "cuda/fused/kernels.h"
#include "cuda/fused/norms.cuh"

namespace gemcut::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kMostTeamThreads = 512;

template <int N>
struct Rows {
  Locator<N, std::int64_t> places;
  std::int64_t count;
  Line first[N];

  explicit Rows(const std::array<const View*, N>& views) : Rows(loop_over_rows(views)) {
    std::ranges::transform(views, first, [](const View* view) { return Line::of(view); });
  }

  struct Lines {
    Line of[N];
  };

  __device__ __forceinline__ Lines operator[](std::int64_t row) const {
    const Offsets<N> place = places.place_of(row);
    Lines lines;
#pragma unroll
    for (int i = 0; i < N; ++i) lines.of[i] = first[i].moved(place[i]);
    return lines;
  }

 private:
  explicit Rows(const Loop<N>& loop) : places(loop), count(loop.count) {}
};

/// A team of threads takes a row.
__global__ __launch_bounds__(kMostTeamThreads,
                             2) void standardize(const __grid_constant__ Rows<4> rows,
                                                 const __grid_constant__ NormLines norm,
                                                 int team_bits) {
  admit_next_kernel();
  const std::int64_t row = thread_in_grid() >> team_bits;
  const auto lines = rows[min(row, rows.count - 1)];  // Spare teams must reach the barriers.
  const Line& input = lines.of[0];
  const Line& residual = lines.of[1];
  const auto sum_at = [&](std::int64_t first) {
    const Fetched fetched = input.fetch(first);
    const Chunk added = residual.fetch(first).numbers();
    Chunk sum = fetched.numbers();
#pragma unroll
    for (int i = 0; i < kChunk; ++i) sum.of[i] += residual.length > 0 ? added.of[i] : -0.0F;
    return sum;
  };
  await_previous_kernel();
  standardize_row(norm, input, 1 << team_bits, row < rows.count, sum_at,
                  [&](std::int64_t first, const Chunk& sum, const Chunk& normed) {
                    lines.of[3].store(first, sum);
                    lines.of[2].store(first, normed);
                  });
}

/// A thread takes one of three things: a chunk of the rotated part's first half with its partner
/// chunk, a chunk of interleaved pairs, or a chunk of the part that isn't rotated.
__global__ __launch_bounds__(kThreads) void turn_pairs(const __grid_constant__ Rows<4> rows,
                                                       Divisor<std::int64_t> row_threads,
                                                       std::int64_t leading, RotaryPairs pairs) {
  std::int64_t row = thread_in_grid();
  const std::int64_t first = row_threads.divide(row) * kChunk;
  await_previous_kernel();
  if (row >= rows.count) return;
  const auto lines = rows[row];
  const Line& input = lines.of[0];
  const Line& output = lines.of[3];
  const std::int64_t turned = lines.of[1].length;
  if (const std::int64_t beyond = first - round_up(leading, kChunk); beyond >= 0)
    return output.store(turned + beyond, input.fetch(turned + beyond).numbers());

  const bool has_halves = pairs == RotaryPairs::halves;
  const Fetched fetched[2]{input.until(leading).fetch(first),
                           input.until(turned).fetch(leading + first)};
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    if (half == 1 && !has_halves) return;
    const std::int64_t at = half * leading + first;
    const Fetched cosine_bits = lines.of[1].fetch(at);
    const Chunk sines = lines.of[2].fetch(at).numbers();
    const Chunk cosines = cosine_bits.numbers();
    const Chunk own = fetched[half].numbers();
    const Chunk other = fetched[1 - half].numbers();
    Chunk result;
#pragma unroll
    for (int i = 0; i < kChunk; ++i) {
      const float partner = has_halves ? other.of[i] : own.of[i ^ 1];
      const bool leads = (has_halves ? half : i % 2) == 0;
      result.of[i] = fmaf(own.of[i], cosines.of[i], (leads ? -partner : partner) * sines.of[i]);
    }
    output.until((half + 1) * leading).store(at, result);
  }
}

__global__ __launch_bounds__(kThreads) void gate(const __grid_constant__ Rows<3> rows,
                                                 Divisor<std::int64_t> row_threads,
                                                 Activation activation) {
  std::int64_t row = thread_in_grid();
  const std::int64_t first = row_threads.divide(row) * kChunk;
  await_previous_kernel();
  if (row >= rows.count) return;
  const auto lines = rows[row];
  const Fetched fetched = lines.of[0].fetch(first);
  Chunk values = lines.of[1].fetch(first).numbers();
  const Chunk gates = fetched.numbers();
#pragma unroll
  for (int i = 0; i < kChunk; ++i) values.of[i] *= activated(activation, gates.of[i]);
  lines.of[2].store(first, values);
}

}  // namespace

void add_and_norm(const View& input, const Norm& norm, const View& output,
                  const ResidualOptions& options, const Context& context) {
  const Rows<4> rows({&input, pointer_to(options.residual), &output, pointer_to(options.sum)});
  const int team = power_of_two_for(ceil_div(rows.first[0].length, kChunk), kMostTeamThreads);
  const int threads = std::max(team, kThreads);
  Queue(input.device().index, context)
      .launch<standardize>({ceil_div(rows.count * team, threads), threads}, rows,
                           NormLines::of(norm), log2_of(team));
}

void rotate(const View& input, const View& cosines, const View& sines, RotaryPairs pairs,
            const View& output, const Context& context) {
  const Rows<4> rows({&input, &cosines, &sines, &output});
  const std::int64_t turned = rows.first[1].length;
  const std::int64_t leading = pairs == RotaryPairs::halves ? turned / 2 : turned;
  const std::int64_t each =
      ceil_div(leading, kChunk) + ceil_div(rows.first[0].length - turned, kChunk);
  Queue(input.device().index, context)
      .launch<turn_pairs>({ceil_div(rows.count * each, kThreads), kThreads}, rows,
                          Divisor<std::int64_t>(each), leading, pairs);
}

void activate_and_multiply(const View& gates, const View& values, Activation activation,
                           const View& output, const Context& context) {
  const Rows<3> rows({&gates, &values, &output});
  const std::int64_t each = ceil_div(rows.first[0].length, kChunk);
  Queue(gates.device().index, context)
      .launch<gate>({ceil_div(rows.count * each, kThreads), kThreads}, rows,
                    Divisor<std::int64_t>(each), activation);
}

}  // namespace gemcut::cuda
