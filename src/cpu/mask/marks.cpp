// Marks a mask's trues, and writes their coordinates. Both go a chunk at a time.

#include <numeric>

#include "cpu/columns.h"
#include "cpu/mask/variants.h"
#include "cpu/mask/vector_kernels.h"

namespace gemcut::cpu {
namespace {

template <class Bits>
const Bits* chunk_of(const MarkProblem& problem, std::int64_t first, int count, Bits* buffer) {
  const auto* const input = static_cast<const Bits*>(problem.input);
  const std::int64_t step = problem.loop.axes[0].step[0];
  if (problem.loop.rank == 1 && step == 1) return input + first;
  problem.loop.for_each_line(first, count, [&](std::int64_t done, Offsets<1> start, auto length) {
    if (step == 0) return static_cast<void>(std::fill_n(buffer + done, length, input[start[0]]));
    copy_strided(input + start[0], step, length, buffer + done);
  });
  return buffer;
}

}  // namespace

void mark_trues(const MarkProblem& problem, const Context& context) {
  constexpr std::int64_t kGrainBytes = 128 << 10;
  const Marks& marks = problem.marks;
  const int width = size_of(problem.dtype);
  const MaskKernels& kernels = MaskKernels::of(width, isa_for(context));
  const bool is_dense = problem.loop.rank == 1 && problem.loop.axes[0].step[0] == 1;
  const Workers workers =
      Workers(context).at_most(marks.size * (is_dense ? width : 8) / kGrainBytes);
  workers.run([&](int worker) {
    const Range tiles = workers.share(worker, marks.tiles());
    for (std::int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
      const std::int64_t end = std::min((tile + 1) * Marks::kTileChunks, marks.chunks());
      int trues = 0;
      for (std::int64_t chunk = tile * Marks::kTileChunks; chunk < end; ++chunk) {
        const std::int64_t first = chunk * Marks::kChunk;
        const auto count =
            static_cast<int>(std::min<std::int64_t>(marks.size - first, Marks::kChunk));
        marks.chunk_starts[chunk] = trues;
        trues += with_width(width, [&]<class Bits>(Bits) {
          std::array<Bits, Marks::kChunk> buffer;
          return kernels.mark(chunk_of(problem, first, count, buffer.data()), count,
                              significant_bits(problem.dtype),
                              marks.words + chunk * Marks::kChunkWords);
        });
      }
      marks.tile_starts[tile + 1] = trues;
    }
  });
  marks.tile_starts[0] = 0;
  std::partial_sum(marks.tile_starts, marks.tile_starts + marks.tiles() + 1, marks.tile_starts);
  *problem.total = marks.tile_starts[marks.tiles()];
}

void write_coordinates(const CoordinatesProblem& problem, const Context& context) {
  constexpr std::int64_t kGrain = 8192;
  const Marks& marks = problem.marks;
  const MaskKernels& kernels = MaskKernels::of(1, isa_for(context));
  const Workers workers =
      Workers(context).at_most((problem.total * problem.rank + marks.size / 32) / kGrain);
  Dealer dealer(marks.chunks(), workers);
  workers.run([&](int worker) {
    MarkList places;
    std::array<std::int64_t, Marks::kChunk> buffer;
    dealer.drain(worker, [&](std::int64_t chunk) {
      const int count = kernels.list(marks.words + chunk * Marks::kChunkWords, places);
      std::int64_t outer = chunk * Marks::kChunk;
      for (int dim = problem.rank - 1; dim >= 0 && count > 0; --dim) {
        const std::int64_t size = dim > 0 ? problem.sizes[dim] : 0;
        const std::int64_t first = dim > 0 ? outer % size : outer;
        if (dim > 0) outer /= size;
        std::int64_t* const column = problem.output + marks.trues_before(chunk) * problem.row_step +
                                     dim * problem.column_step;
        kernels.split(places.data(), count, first, size,
                      problem.row_step == 1 ? column : buffer.data());
        for (int i = 0; i < count && problem.row_step != 1; ++i) {
          column[i * problem.row_step] = buffer[i];
        }
      }
    });
  });
}

}  // namespace gemcut::cpu
