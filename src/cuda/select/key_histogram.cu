// Counts keys in windows of bins. A block takes a piece of a row, and counts in shared memory if
// the bins fit there.

#include "cuda/queue.cuh"
#include "cuda/select/key_histogram.h"
#include "cuda/teams.cuh"

namespace gemcut::cuda {
namespace {

constexpr int kThreads = 512;
constexpr int kMaxSharedSlots = 8192;
/// A block's share must outweigh clearing and adding up its bins.
constexpr std::int64_t kMinPiece = 8192;

template <class Bits>
__global__ void __launch_bounds__(kThreads)
    count_pieces(const __grid_constant__ KeyHistogramProblem problem, int pieces, int piece_length,
                 int shared_slots) {
  auto* const own = reinterpret_cast<std::uint32_t*>(dynamic_shared_memory());
  for (int slot = thread_index(); slot < shared_slots; slot += kThreads) own[slot] = 0;
  await_previous_kernel();
  __syncthreads();

  const std::int64_t row = blockIdx.x / pieces;
  const std::int64_t first = std::int64_t{piece_length} * (blockIdx.x % pieces);
  const Bits* const elements = problem.keys.elements<Bits>() + problem.keys.offset(row) + first;
  const std::int64_t* const starts = problem.starts + row * problem.windows;
  auto* const counts =
      reinterpret_cast<unsigned long long*>(problem.counts) + row * problem.windows * problem.bins;
  const auto length =
      static_cast<int>(min(std::int64_t{piece_length}, problem.keys.length - first));
  for_each_loaded<kElementsInFlight>(
      thread_index(), length, kThreads, [&](int i) { return elements[i]; },
      [&](Bits element, int /*i*/) {
        const int slot = problem.slot_of(starts, problem.codec.encode(element));
        if (slot >= shared_slots) {
          atomicAdd(&counts[slot], 1ULL);
        } else if (slot >= 0) {
          atomicAdd(&own[slot], 1U);
        }
      });
  __syncthreads();
  for (int slot = thread_index(); slot < shared_slots; slot += kThreads) {
    if (own[slot] != 0) atomicAdd(&counts[slot], own[slot]);
  }
}

}  // namespace

void count_keys(const KeyHistogramProblem& problem, const Context& context) {
  Queue queue(problem.device.index, context);
  const Rows& keys = problem.keys;
  const std::int64_t wanted = ceil_div(2 * threads_to_fill(queue.gpu()) / kThreads, keys.count);
  const auto piece_length =
      static_cast<int>(std::clamp(ceil_div(keys.length, wanted), kMinPiece, kMaxPieceLength));
  const auto pieces = static_cast<int>(ceil_div(keys.length, piece_length));
  const int shared_slots = std::min(problem.windows * problem.bins, kMaxSharedSlots);
  with_width(keys.width, [&]<class Bits>(Bits) {
    if constexpr (sizeof(Bits) > 1) {
      queue.launch<count_pieces<Bits>>({.blocks = keys.count * pieces,
                                        .threads = kThreads,
                                        .shared_bytes = shared_slots * sizeof(std::uint32_t)},
                                       problem, pieces, piece_length, shared_slots);
    }
  });
}

}  // namespace gemcut::cuda
