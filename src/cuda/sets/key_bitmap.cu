#include "cuda/sets/key_bitmap.cuh"

#include "cuda/block_sums.cuh"

namespace gemcut::cuda {
namespace {

using Cell = RankedBits::Cell;

constexpr int kThreads = kMaxBlockThreads;
/// Up to this many, a tile is quicker to count the bits of the earlier ones than a launch is.
constexpr int kMaxRecountedTiles = 16;

enum class Marks : std::uint8_t { none, shared, global };

__device__ __forceinline__ std::uint32_t* half_cell(const RankedBits& bits, std::uint32_t half) {
  return reinterpret_cast<std::uint32_t*>(&bits.cells[half / 2].bits) + half % 2;
}

template <class Bits>
__global__ __launch_bounds__(kThreads) void mark(const Bits* elements, std::int64_t count,
                                                 KeyCodec codec, RankedBits bits, Marks marks,
                                                 KeySummary* summary) {
  using Key = KeyOf<Bits>;
  auto* const shared = reinterpret_cast<std::uint32_t*>(dynamic_shared_memory());
  const int shared_words = marks == Marks::shared ? static_cast<int>(bits.size / 32) : 0;
  for (int i = thread_index(); i < shared_words; i += kThreads) shared[i] = 0;
  __shared__ KeyExtremes extremes;
  if (threadIdx.x == 0) extremes = {};
  __syncthreads();
  await_previous_kernel();

  const auto mask = static_cast<std::uint32_t>(bits.size - 1);
  Key least = codec.encode(elements[0]);
  Key greatest = least;
  for_each_element(
      elements, count, [&](Bits element) { return codec.encode(element); },
      [&](std::int64_t /*index*/, Key key) {
        least = min(least, key);
        greatest = max(greatest, key);
        const std::uint32_t word = (static_cast<std::uint32_t>(key) & mask) / 32;
        const std::uint32_t bit = 1U << (key & 31);
        // Looking first keeps equal keys from queueing for one word.
        if (marks == Marks::shared && (shared[word] & bit) == 0) atomicOr(shared + word, bit);
        if (marks == Marks::global && (*half_cell(bits, word) & bit) == 0) {
          atomicOr(half_cell(bits, word), bit);
        }
      });
  reduce_min_max(least, greatest, kWarpSize);
  if (lane_index() == 0) extremes.include(least, greatest);
  __syncthreads();
  if (threadIdx.x == 0) summary->extremes.include(extremes.least(), extremes.greatest());
  if (extremes.span() > mask) return;
  for (int cell = thread_index(); cell < shared_words / 2; cell += kThreads) {
    const auto own = reinterpret_cast<const unsigned long long*>(shared)[cell];
    if (own != 0) atomicOr(reinterpret_cast<unsigned long long*>(&bits.cells[cell].bits), own);
  }
}

__device__ __forceinline__ BlockSums<int> sum_tile(const RankedBits& bits) {
  return sum_over_block(
      thread_in_grid() < bits.cell_count() ? count_bits(bits.cells[thread_in_grid()].bits) : 0);
}

__global__ __launch_bounds__(kThreads) void count_tiles(RankedBits bits, std::int64_t* totals) {
  await_previous_kernel();
  const int total = sum_tile(bits).total;
  if (threadIdx.x == 0) totals[blockIdx.x] = total;
}

__global__ __launch_bounds__(kThreads) void rank_cells(RankedBits bits, const std::int64_t* totals,
                                                       KeySummary* summary) {
  await_previous_kernel();
  std::int64_t earlier = 0;
  if (totals != nullptr) {
    for (unsigned i = threadIdx.x; i < blockIdx.x; i += kThreads) earlier += totals[i];
  } else {
    for (unsigned i = threadIdx.x; i < blockIdx.x * kThreads; i += kThreads) {
      earlier += count_bits(bits.cells[i].bits);
    }
  }
  const BlockSums<int> own = sum_tile(bits);
  earlier = sum_over_block(earlier).total;
  if (thread_in_grid() < bits.cell_count())
    bits.cells[thread_in_grid()].before = earlier + own.before;
  if (thread_in_grid() + 1 == bits.cell_count()) summary->total = earlier + own.total;
}

}  // namespace

std::int64_t max_shared_bits(const Gpu& gpu) { return 8 * std::bit_floor(gpu.shared_bytes); }

KeyBitmap::KeyBitmap(std::int64_t size, Queue& queue)
    : queue_(queue), bits_{.size = size}, scratch_(queue.allocator(), [&](Scratch::Cutter& cutter) {
        const std::int64_t tiles = ceil_div(bits_.cell_count(), kThreads);
        summary_ = cutter.take<KeySummary>(1);
        bits_.cells = cutter.take<Cell>(bits_.cell_count());
        tile_totals_ = cutter.take<std::int64_t>(tiles > kMaxRecountedTiles ? tiles : 0);
      }) {}

void KeyBitmap::mark_keys(const UniqueProblem& problem) {
  // The cells follow the summary.
  check(cudaMemsetAsync(summary_, 0, Scratch::kAlignment + bits_.cell_count() * sizeof(Cell),
                        queue_.stream()));
  const Marks marks = bits_.size == 0                               ? Marks::none
                      : bits_.size <= max_shared_bits(queue_.gpu()) ? Marks::shared
                                                                    : Marks::global;
  const std::int64_t count = problem.count * problem.length;
  const Grid grid = lasting_grid(count, marks == Marks::shared ? bits_.size / 8 : 0, queue_.gpu());
  with_width(problem.width, [&]<class Bits>(Bits) {
    queue_.launch<mark<Bits>>(grid, static_cast<const Bits*>(problem.elements), count,
                              problem.codec, bits_, marks, summary_);
  });
}

KeySummary KeyBitmap::finish() {
  const Grid grid{ceil_div(bits_.cell_count(), kThreads), kThreads};
  if (tile_totals_ != nullptr) queue_.launch<count_tiles>(grid, bits_, tile_totals_);
  if (grid.blocks > 0) queue_.launch<rank_cells>(grid, bits_, tile_totals_, summary_);
  KeySummary summary{};
  check(cudaMemcpyAsync(&summary, summary_, sizeof(summary), cudaMemcpyDeviceToHost,
                        queue_.stream()));
  check(cudaStreamSynchronize(queue_.stream()));
  bits_.total = summary.total;
  return summary;
}

KeyRange range_of_keys(const UniqueProblem& problem, Queue& queue) {
  KeyBitmap summary(0, queue);
  summary.mark_keys(problem);
  return summary.finish().range();
}

}  // namespace gemcut::cuda
