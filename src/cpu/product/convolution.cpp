// A task widens a stretch of a few channels into a buffer with zeros round it, so that the vector
// loop has no edges. With a stride it still computes every place, and then keeps some.

#include <algorithm>

#include "cpu/product/variants.h"
#include "cpu/workers.h"

namespace gemcut::cpu {

void convolve_lines(const ConvolutionProblem& problem, const Context& context) {
  constexpr std::int64_t kTileSize = 4096;
  const std::int64_t stride = problem.stride;
  const std::int64_t reach = (problem.taps - 1) * problem.dilation;
  // Channels that share their cache lines are read together.
  const std::int64_t least_channels = problem.input.column_step != 1 && reach < 1024 ? 16 : 1;
  const std::int64_t length = std::clamp<std::int64_t>(
      std::max(kTileSize / least_channels, reach) / stride, 1, problem.length);
  const std::int64_t span = (length - 1) * stride + 1;
  const std::int64_t pitch = pitch_for(round_up(span, kWidestLanes) + reach);
  const std::int64_t channels =
      std::min(std::max(kTileSize / pitch, least_channels), problem.channels);
  const std::int64_t stretches = ceil_div(problem.length, length);
  const std::int64_t tiles = ceil_div(problem.channels, channels);
  const std::int64_t tasks = problem.batches * tiles * stretches;
  const Workers workers =
      Workers(context).at_most(std::min(tasks, tasks * channels * pitch * 8 / kProductGrain));
  const ProductKernels& kernels = ProductKernels::of(isa_for(context));
  const Stager stager(problem.input.dtype, DType::float32, isa_for(context));
  Dealer dealer(tasks, workers);
  workers.run([&](int worker) {
    Sums lines{nullptr, pitch};
    Sums sums{nullptr, pitch_for(span)};
    Sums filters{nullptr, problem.taps};
    float* biases = nullptr;
    const Scratch scratch(workers.allocator(), [&](Scratch::Cutter& cutter) {
      for (Sums* const each : {&lines, &sums, &filters})
        each->data = cutter.take<float>(channels * each->pitch);
      biases = cutter.take<float>(channels);
    });
    std::fill_n(biases, channels, 0);
    std::pair<std::int64_t, std::int64_t> filled{-1, -1};
    dealer.drain(worker, [&](std::int64_t task) {
      const std::int64_t batch = task / stretches / tiles;
      const std::int64_t channel = task / stretches % tiles * channels;
      const std::int64_t first = task % stretches * length;
      const std::int64_t rows = std::min(channels, problem.channels - channel);
      const std::int64_t count = std::min(length, problem.length - first);
      const std::int64_t start = first * stride - problem.padding;
      const std::int64_t skipped = std::max<std::int64_t>(-start, 0);
      const std::int64_t taken = std::min(span + reach, problem.input_length - start) - skipped;
      if (std::exchange(filled, {skipped, taken}) != std::pair(skipped, taken))
        std::fill_n(lines.data, channels * pitch, 0);
      if (taken > 0) {
        const Matrix input =
            problem.input.moved(batch * problem.input_batch_step).from(channel, start + skipped);
        stager.read(input.data, patch_of(input, rows, taken), lines.data + skipped, pitch);
      }
      stager.read(problem.filters.from(channel, 0).data,
                  patch_of(problem.filters, rows, problem.taps), filters.data, filters.pitch);
      if (problem.bias.data != nullptr)
        stager.read(problem.bias.from(channel, 0).data, patch_of(problem.bias, rows, 1), biases, 1);
      for (std::int64_t row = 0; row < rows; ++row) {
        float* const own = sums.row(row);
        kernels.convolve(lines.row(row),
                         {filters.row(row), problem.taps, problem.dilation, biases[row]},
                         (count - 1) * stride + 1, own);
        for (std::int64_t i = 1; stride > 1 && i < count; ++i) own[i] = own[i * stride];
      }
      const Matrix output =
          problem.output.moved(batch * problem.output_batch_step).from(channel, first);
      stager.write(output.data, patch_of(output, rows, count), sums.data, sums.pitch);
    });
  });
}

}  // namespace gemcut::cpu
