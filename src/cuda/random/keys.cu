// Keyed draws, with noise made where it is used. A bad weight gets the key NaN, which wins, so a
// row's first winner also says whether the row is valid.

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "core/scratch.h"
#include "cuda/extrema/variants.h"
#include "cuda/intrinsics.cuh"
#include "cuda/queue.cuh"
#include "cuda/random/bad_weights.cuh"
#include "cuda/random/variants.h"
#include "cuda/select/variants.h"

namespace gemcut::cuda {
namespace {

constexpr int kThreads = 256;
/// Lanes of a fill that a thread takes.
constexpr int kItems = 4;
constexpr int kWarpLanes = kWarpSize * kItems;
static_assert(Fill::kLaneGroup % kWarpLanes == 0);
/// PyTorch's top-k keeps equal keys in order only when it sorts more than this many.
constexpr int kMaxUnstableDraws = 32;

template <class Weight, class Key>
struct Runners {
  using Real = std::conditional_t<sizeof(Weight) == 8, double, float>;
  static constexpr int kParts = sizeof(Weight) == 8 ? 2 : 4;

  /// Calls `use(first element of the warp's, keys)` for each part of the warp's Philox blocks. Key
  /// i is that of element `i * kWarpSize + lane_index()` from there, if the fill has it.
  template <class Use>
  __device__ static void for_each_part(const MultinomialProblem& problem, const Fill& fill,
                                       const Use& use) {
    const std::uint32_t warp = blockIdx.x * (kThreads / kWarpSize) + warp_index();
    const std::uint32_t block = warp / (fill.lanes / kWarpLanes);
    const std::uint32_t first_lane = warp % (fill.lanes / kWarpLanes) * kWarpLanes;
    const Weight* const source = problem.weights.elements<Weight>() + fill.first;
    await_previous_kernel();
    if (fill.element(block, first_lane, 0) >= fill.count) return;
    Weight weights[kParts][kItems];
    PhiloxBlock words[kItems];
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
#pragma unroll
      for (int part = 0; part < kParts; ++part) {
        const std::uint32_t element = fill.element(block, first_lane + own(i), part);
        weights[part][i] = element < fill.count ? source[element] : Weight{};
      }
    }
#pragma unroll
    for (int i = 0; i < kItems; ++i) words[i] = fill.draw(block, first_lane + own(i));
#pragma unroll
    for (int part = 0; part < kParts; ++part) {
      const std::uint32_t first = fill.element(block, first_lane, part);
      if (first >= fill.count) return;
      Key keys[kItems];
#pragma unroll
      for (int i = 0; i < kItems; ++i) {
        const Real weight = weights[part][i];
        const Real noise = static_cast<Key>(exponential(words[i], part));
        // The division has a slow path, which a weight of zero would take.
        const Real key = (weight == 0 ? 1 : weight) / noise;
        keys[i] = static_cast<Key>(weight == 0 ? problem.zero_key : is_weight(weight) ? key : NAN);
      }
      use(first, keys);
    }
  }

  __device__ static std::uint32_t own(int item) { return item * kWarpSize + lane_index(); }

  /// From cuRAND's uniform number in (0, 1], with PyTorch's logarithm and its guard against zero.
  __device__ static Real exponential(const PhiloxBlock& block, int part) {
    if constexpr (sizeof(Real) == 8) {
      const std::uint64_t bits = block.words[2 * part] ^ std::uint64_t{block.words[2 * part + 1]}
                                                             << 21;
      const double uniform = static_cast<double>(bits) * 0x1p-53 + 0x1p-54;
      return uniform >= 1 - 0x1p-53 ? 0x1p-53 : -log(uniform);
    } else {
      const float uniform = static_cast<float>(block.words[part]) * 0x1p-32F + 0x1p-33F;
      return uniform >= 1 - 0x1p-24F ? 0x1p-24F : -__logf(uniform);
    }
  }
};

Grid grid_for(const Fill& fill) {
  return {ceil_div(std::int64_t{fill.blocks_per_lane()} * fill.lanes, kThreads * kItems), kThreads};
}

template <class Use>
void with_types(const MultinomialProblem& problem, const Use& use) {
  const auto with_half = [&]<class Half>(Half) {
    if (problem.key_dtype == problem.dtype) return use(Half{}, Half{});
    use(Half{}, float{});
  };
  if (problem.dtype == DType::float16) return with_half(__half{});
  if (problem.dtype == DType::bfloat16) return with_half(__nv_bfloat16{});
  if (problem.dtype == DType::float32) return use(float{}, float{});
  use(double{}, double{});
}

__device__ bool is_valid_row(const MultinomialProblem& problem, std::int64_t row,
                             std::int64_t winner) {
  const Rows& weights = problem.weights;
  const std::int64_t start = weights.offset(row);
  const auto weight_at = [&](std::int64_t column) {
    return double_at(weights.data, problem.dtype, start + column * weights.step);
  };
  double best = weight_at(winner);
  // A zero can win against keys that underflowed.
  for (std::int64_t i = 0; best == 0 && i < weights.length; ++i) best = weight_at(i);
  return accepts_row(problem, best);
}

/// A key above the complement of its column, so that the greatest is the winner. Zero is below all.
using Bid = unsigned long long;

/// Bids for one word wait for each other, so a long row has several, each in a sector of its own.
struct Auction {
  static constexpr int kSpacing = 4;

  Bid* bids;
  int per_row;  ///< One, or a multiple of `kSpacing` that is a power of two.

  __device__ void offer(std::uint32_t row, std::uint32_t rank, std::uint32_t column) const {
    const std::uint32_t own =
        (blockIdx.x * (kThreads / kWarpSize) + warp_index()) * kSpacing & (per_row - 1);
    atomicMax(bids + std::int64_t{row} * per_row + own, Bid{rank} << 32 | ~column);
  }
};

__device__ __forceinline__ std::uint32_t in_order(float key) {
  const std::uint32_t bits = __float_as_uint(key + 0.0F);  // The sum has one zero, and one NaN.
  return bits ^ (static_cast<std::int32_t>(bits) >> 31 | 0x80000000);
}

/// The fill starts at column `first_column` of the row that the auction starts with.
template <class Weight, class Key>
__global__ __launch_bounds__(kThreads) void bid(const __grid_constant__ MultinomialProblem problem,
                                                const __grid_constant__ Fill fill,
                                                std::uint32_t first_column, Auction auction) {
  using Own = Runners<Weight, Key>;
  const auto length = static_cast<std::uint32_t>(problem.weights.length);
  Own::for_each_part(problem, fill, [&](std::uint32_t first, const Key(&keys)[kItems]) {
    const std::uint32_t count = min(fill.count - first, kWarpLanes);
    const std::uint32_t row = (first_column + first) / length;
    const std::uint32_t column = first_column + first - row * length;
    std::uint32_t ranks[kItems];
#pragma unroll
    for (int i = 0; i < kItems; ++i) ranks[i] = Own::own(i) < count ? in_order(keys[i]) : 0;
    if (column + count > length) {
#pragma unroll
      for (int i = 0; i < kItems; ++i) {
        const std::uint32_t place = column + Own::own(i);
        if (ranks[i] != 0) auction.offer(row + place / length, ranks[i], place % length);
      }
      return;
    }
    std::uint32_t top = 0;
#pragma unroll
    for (const std::uint32_t rank : ranks) top = max(top, rank);
    std::uint32_t least = top;
    reduce_min_max(least, top, kWarpSize);
    int first_top = kWarpLanes;
#pragma unroll
    for (int i = kItems - 1; i >= 0; --i)
      first_top = ranks[i] == top ? static_cast<int>(Own::own(i)) : first_top;
    first_top = warp_min(first_top);
    if (lane_index() == 0) auction.offer(row, top, column + first_top);
  });
}

__global__ void read_bids(const __grid_constant__ MultinomialProblem problem, Auction auction) {
  await_previous_kernel();
  const std::int64_t row = thread_in_grid();
  if (row >= problem.indices.count) return;
  Bid best = 0;
#pragma unroll 8
  for (int i = 0; i < auction.per_row; i += Auction::kSpacing)
    best = max(best, auction.bids[row * auction.per_row + i]);
  const std::uint32_t column = ~static_cast<std::uint32_t>(best);
  problem.indices.elements<std::int64_t>()[problem.indices.offset(row)] =
      is_valid_row(problem, row, column) ? std::int64_t{column} : -1;
}

template <class Weight, class Key>
__global__ __launch_bounds__(kThreads) void write_keys(
    const __grid_constant__ MultinomialProblem problem, const __grid_constant__ Fill fill,
    Key* out) {
  using Own = Runners<Weight, Key>;
  Own::for_each_part(problem, fill, [&](std::uint32_t first, const Key(&keys)[kItems]) {
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      if (first + Own::own(i) < fill.count) out[fill.first + first + Own::own(i)] = keys[i];
    }
  });
}

__global__ void check_winners(const __grid_constant__ MultinomialProblem problem) {
  await_previous_kernel();
  const Rows& indices = problem.indices;
  const std::int64_t row = thread_in_grid();
  if (row >= indices.count) return;
  std::int64_t* const own = indices.elements<std::int64_t>() + indices.offset(row);
  if (is_valid_row(problem, row, own[0])) return;
  for (std::int64_t i = 0; i < indices.length; ++i) own[i * indices.step] = -1;
}

/// Each row's winners by rising index, which is how PyTorch's top-k would gather them.
struct Lineup {
  void* keys;
  std::int64_t* indices;
  std::int64_t* order;  ///< As PyTorch then sorts them.
};

template <class Bits>
__global__ void line_up(const __grid_constant__ Rows keys, const __grid_constant__ Rows winners,
                        Lineup lineup) {
  await_previous_kernel();
  const std::int64_t thread = thread_in_grid();
  const std::int64_t row = thread / winners.length;
  if (row >= winners.count) return;
  const std::int64_t* const own = winners.elements<std::int64_t>() + winners.offset(row);
  const std::int64_t index = own[(thread - row * winners.length) * winners.step];
  std::int64_t slot = row * winners.length;
  for (int i = 0; i < winners.length; ++i) slot += own[i * winners.step] < index;
  lineup.indices[slot] = index;
  static_cast<Bits*>(lineup.keys)[slot] =
      keys.elements<Bits>()[keys.offset(row) + index * keys.step];
}

__global__ void reorder(const __grid_constant__ Rows winners, Lineup lineup) {
  await_previous_kernel();
  const std::int64_t thread = thread_in_grid();
  const std::int64_t row = thread / winners.length;
  if (row >= winners.count) return;
  const std::int64_t first = row * winners.length;
  winners.elements<std::int64_t>()[winners.offset(row) + (thread - first) * winners.step] =
      lineup.indices[first + lineup.order[thread]];
}

void order_like_torch(const MultinomialProblem& problem, const Rows& keys, Queue& queue) {
  const Rows& winners = problem.indices;
  const std::int64_t size = winners.count * winners.length;
  Lineup lineup{};
  const Scratch scratch(queue.allocator(), [&](Scratch::Cutter& cutter) {
    lineup = {.keys = cutter.take<std::byte>(size * keys.width),
              .indices = cutter.take<std::int64_t>(size),
              .order = cutter.take<std::int64_t>(size)};
  });
  const Grid grid{ceil_div(size, kThreads), kThreads};
  with_width(keys.width,
             [&]<class Bits>(Bits) { queue.launch<line_up<Bits>>(grid, keys, winners, lineup); });
  const auto matrix = [&](void* data, DType dtype) {
    return matrix_of(Rows::packed(data, size_of(dtype), winners.count, winners.length), dtype,
                     problem.device);
  };
  (*problem.topk)(matrix(lineup.keys, problem.key_dtype), matrix(lineup.order, DType::int64));
  queue.launch<reorder>(grid, winners, lineup);
}

void find_winners(const MultinomialProblem& problem, const Rows& keys, const Context& context) {
  if (problem.draws() == 1) {
    const Rows one_segment = Rows::packed(nullptr, 0, 1, keys.length);
    return run_best_variant(
        ExtremaProblem{.device = problem.device,
                       .extreme = {.dtype = problem.key_dtype, .is_least = false},
                       .input = {keys, one_segment, one_segment},
                       .indices = problem.indices},
        context);
  }
  run_best_variant(
      SelectProblem{.device = problem.device,
                    .codec = KeyCodec::of(problem.key_dtype, true),
                    .question = {.dtype = problem.key_dtype, .answers = problem.draws()},
                    .keys = keys,
                    .indices = problem.indices},
      context);
}

}  // namespace

void draw_in_one_pass(const MultinomialProblem& problem, const Context& context) {
  Queue queue(problem.device.index, context);
  const std::int64_t rows = problem.weights.count;
  const std::int64_t length = problem.weights.length;
  const int per_row = length < 8192 ? 1 : 16 * Auction::kSpacing;
  Bid* bids = nullptr;
  const Scratch scratch(queue.allocator(),
                        [&](Scratch::Cutter& cutter) { bids = cutter.take<Bid>(rows * per_row); });
  check(cudaMemsetAsync(bids, 0, rows * per_row * sizeof(Bid), queue.stream()));
  with_types(problem, [&]<class Weight, class Key>(Weight, Key) {
    if constexpr (sizeof(Key) <= 4) {
      for (const Fill& fill : problem.fills) {
        queue.launch<bid<Weight, Key>>(grid_for(fill), problem, fill,
                                       static_cast<std::uint32_t>(fill.first % length),
                                       Auction{bids + fill.first / length * per_row, per_row});
      }
    }
  });
  queue.launch<read_bids>({ceil_div(rows, kThreads), kThreads}, problem, Auction{bids, per_row});
}

void draw_by_keys(const MultinomialProblem& problem, const Context& context) {
  Queue queue(problem.device.index, context);
  Rows keys = problem.weights;
  keys.width = size_of(problem.key_dtype);
  const Scratch scratch(queue.allocator(), [&](Scratch::Cutter& cutter) {
    keys.data = cutter.take<std::byte>(keys.count * keys.length * keys.width);
  });
  with_types(problem, [&]<class Weight, class Key>(Weight, Key) {
    for (const Fill& fill : problem.fills) {
      queue.launch<write_keys<Weight, Key>>(grid_for(fill), problem, fill, keys.elements<Key>());
    }
  });
  find_winners(problem, keys, context);
  if (problem.topk != nullptr && problem.draws() <= kMaxUnstableDraws) {
    order_like_torch(problem, keys, queue);
  }
  queue.launch<check_winners>({ceil_div(keys.count, kThreads), kThreads}, problem);
}

}  // namespace gemcut::cuda
