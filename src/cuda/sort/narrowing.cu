// 64-bit integers that lie close together, as ids do. One pass finds their range and keeps their
// low words, which three radix passes then sort. Asking the GPU whether the range is narrow would
// mean waiting for it, so a partition is queued too, and the kernels of one or the other return at
// once.

#include "cuda/sort/digits.cuh"
#include "cuda/sort/variants.h"

namespace gemcut::cuda {
namespace {

constexpr int kThreads = 512;
constexpr int kItems = 8;

/// A warp stops once its own keys are too far apart.
__global__ __launch_bounds__(kThreads) void narrow(const std::uint64_t* elements,
                                                   std::int64_t count, std::int64_t flip,
                                                   std::uint32_t* words, KeyExtremes* extremes) {
  await_previous_kernel();
  constexpr std::int64_t kTile = kThreads * kItems;
  std::int64_t least = INT64_MAX;
  std::int64_t greatest = INT64_MIN;
  for (std::int64_t first = blockIdx.x * kTile; first < count; first += gridDim.x * kTile) {
    const auto place = [&](int i) { return min(first + i * kThreads + thread_index(), count - 1); };
    std::int64_t keys[kItems];
#pragma unroll
    for (int i = 0; i < kItems; ++i) keys[i] = __ldcs(elements + place(i)) ^ flip;
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      least = min(least, keys[i]);
      greatest = max(greatest, keys[i]);
      if (first + i * kThreads + thread_index() < count) {
        words[place(i)] = static_cast<std::uint32_t>(keys[i]);
      }
    }
    const std::uint64_t span = static_cast<std::uint64_t>(greatest) - least;
    if (lanes_where(span >> Gate::kNarrowBits != 0) != 0) break;
  }
  reduce_min_max(least, greatest, kWarpSize);
  if (lane_index() == 0) extremes->include(least, greatest);
}

/// The digits of a low word's distance from the least key.
struct ByNarrowDigit : DigitClassifier<std::uint32_t, ByNarrowDigit> {
  const KeyExtremes* extremes;
  std::int64_t flip;
  int digit;
  bool widens;

  /// The passes share the bits evenly, since fewer buckets give longer runs to write. The last
  /// takes all that are left.
  __device__ auto digit_finder() const {
    const int bits = (bit_width(extremes->span()) + 1) / 3;
    return [least = static_cast<std::uint32_t>(extremes->least()), shift = digit * bits,
            mask = widens ? 0xFF : (1U << bits) - 1](std::uint32_t word) {
      return (word - least) >> shift & mask;
    };
  }

  __device__ auto widener() const {
    return [least = extremes->least(), flip = flip](std::uint32_t word) {
      return (least + (word - static_cast<std::uint32_t>(least))) ^ flip;
    };
  }
};

void sort_if_narrow(const LongRows& wide, KeyExtremes* extremes, Queue& queue) {
  constexpr int kDigits = Gate::kNarrowBits / 8;
  LongRows rows = wide;
  rows.key_width = sizeof(std::uint32_t);
  Pass pass = Pass::plan({rows.count, rows.length, rows.length}, /*are_rows=*/true, rows.elements(),
                         pass_threads<std::uint32_t, std::uint32_t>(rows, queue.gpu()));
  pass.gate = {.extremes = extremes, .opens_if_narrow = true};
  Relay relay;
  const Scratch scratch(queue.allocator(), [&](Scratch::Cutter& cutter) {
    relay = Relay(rows, kDigits, sizeof(std::uint32_t), cutter);
    pass.counts = cutter.take<std::uint32_t>(pass.tiles * kBuckets);
  });
  // Only the first pass reads the words, so they can lie where the second writes.
  auto* const words = static_cast<std::uint32_t*>(relay.target(1).keys);
  const Grid grid{std::min<std::int64_t>(ceil_div(rows.elements(), kThreads * kItems),
                                         3 * queue.gpu().multiprocessors),
                  kThreads};
  queue.launch<narrow>(grid, static_cast<const std::uint64_t*>(wide.input.keys), rows.elements(),
                       rows.codec.flip, words, extremes);
  for (int digit = 0; digit < kDigits; ++digit) {
    pass.source = relay.source(digit);
    if (digit == 0) pass.source.keys = words;
    pass.target = relay.target(digit);
    distribute<std::uint32_t, std::uint32_t>(
        pass, ByNarrowDigit{{}, extremes, rows.codec.flip, digit, digit == kDigits - 1}, queue);
  }
}

void sort_rows(const LongRows& rows, Queue& queue) {
  KeyExtremes* extremes = nullptr;
  const Scratch scratch(queue.allocator(),
                        [&](Scratch::Cutter& cutter) { extremes = cutter.take<KeyExtremes>(1); });
  check(cudaMemsetAsync(extremes, 0, sizeof(KeyExtremes), queue.stream()));
  sort_if_narrow(rows, extremes, queue);
  partition_rows(rows, {.extremes = extremes, .opens_if_narrow = false}, queue);
}

}  // namespace

bool fits_narrowing(const SortProblem& problem) {
  const Rows& keys = problem.keys;
  return fits_partition(problem) && problem.codec.bits == 64 && !problem.codec.is_float() &&
         !(problem.payload && problem.payload.width == 8) &&
         (keys.is_packed() || !keys.is_matrix());
}

void sort_by_narrowing(const SortProblem& problem, const Context& context) {
  sort_long_rows(problem, context, sort_rows);
}

}  // namespace gemcut::cuda
