// Top-k for a small k of long rows, in two launches and with no subsample. The first reads the rows
// and keeps the best key of each heat, a run of neighbours. Only the k heats with the best winners
// can hold any of the best k elements, so the second, a block to a row, reads just those again.
// Ties go to the earlier heat, so the result is the stable one.

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>

#include "core/scratch.h"
#include "cuda/pack.cuh"
#include "cuda/queue.cuh"
#include "cuda/select/marks.cuh"
#include "cuda/select/variants.h"
#include "cuda/sort/row_order.cuh"
#include "cuda/spread.cuh"

namespace gemcut::cuda {
namespace {

constexpr int kHeatThreads = 256;
constexpr int kMaxFinalThreads = 512;
/// Per thread of the final: winners, places for candidates, and answers.
constexpr int kWinnerItems = 8;
constexpr int kCandidateItems = 2 * kMarkGroup;
constexpr int kAnswerItems = 4;

struct Heats {
  int lane_bits;  ///< A heat is a group for each of 2^lane_bits lanes.
  int count;      ///< Per row.
  int final_threads;
  unsigned blocks_per_row;
  void* winners;
  KeyCodec winner_codec;
};

/// Places past the row's end repeat its last element.
template <class Bits>
__device__ Group<Bits> load_group(const Bits* row, int first, int length) {
  Group<Bits> group;
#pragma unroll
  for (int i = 0; i < kMarkGroup; ++i) group.elements[i] = row[min(first + i, length - 1)];
  return group;
}

/// 16-bit floats are compared in pairs, and only the best is made a key. A NaN is the greatest.
template <class Bits>
__device__ __forceinline__ KeyOf<Bits> best_key(const Group<Bits>& group, const KeyCodec& codec,
                                                DType dtype) {
  const bool wants_greatest = codec.flip != 0;
  if constexpr (sizeof(Bits) == 2) {
    const auto best_of = [&]<class Pair>(Pair) {
      const auto pack = bit_cast<Pack<Bits>>(group);
      const auto pick = [&](const auto& better) {
        const Pair pair =
            better(better(bit_cast<Pair>(pack.words[0]), bit_cast<Pair>(pack.words[1])),
                   better(bit_cast<Pair>(pack.words[2]), bit_cast<Pair>(pack.words[3])));
        return bit_cast<Bits>(better(pair, __lowhigh2highlow(pair)).x);
      };
      return codec.encode(wants_greatest ? pick([](Pair a, Pair b) { return __hmax2_nan(a, b); })
                                         : pick([](Pair a, Pair b) { return __hmin2(a, b); }));
    };
    if (dtype == DType::float16) return best_of(__half2{});
    if (dtype == DType::bfloat16) return best_of(__nv_bfloat162{});
  }
  auto best = codec.encode(group.elements[0]);
#pragma unroll
  for (int i = 1; i < kMarkGroup; ++i) best = min(best, codec.encode(group.elements[i]));
  return best;
}

template <class Bits>
__global__ __launch_bounds__(kHeatThreads) void run_heats(
    const __grid_constant__ SelectProblem problem, const __grid_constant__ Heats heats) {
  constexpr int kGroups = kGroupsInFlight<Bits>;
  constexpr int kStride = kHeatThreads * kMarkGroup;
  await_previous_kernel();
  const unsigned index = blockIdx.x / heats.blocks_per_row;
  const Bits* const row = problem.keys.elements<Bits>() + problem.keys.offset(index);
  const auto length = static_cast<int>(problem.keys.length);
  const auto begin = static_cast<int>(blockIdx.x % heats.blocks_per_row) * kGroups * kStride;
  const int first = begin + thread_index() * kMarkGroup;

  Group<Bits> groups[kGroups];
  if (begin + kGroups * kStride <= length && is_aligned_for_groups(row)) {
#pragma unroll
    for (int i = 0; i < kGroups; ++i) {
      const AlignedGroup<Bits> group =
          *reinterpret_cast<const AlignedGroup<Bits>*>(row + first + i * kStride);
      groups[i] = group;
    }
  } else {
#pragma unroll
    for (int i = 0; i < kGroups; ++i) groups[i] = load_group(row, first + i * kStride, length);
  }
  auto* const winners =
      static_cast<KeyOf<Bits>*>(heats.winners) + std::int64_t{index} * heats.count;
  const int lanes = 1 << heats.lane_bits;
#pragma unroll
  for (int i = 0; i < kGroups; ++i) {
    auto best = best_key(groups[i], problem.codec, problem.question.dtype);
    for (int mask = lanes / 2; mask > 0; mask /= 2) best = min(best, shuffle_xor(best, mask));
    const int place = first + i * kStride;
    if ((lane_index() & (lanes - 1)) == 0 && place < length)
      winners[place / kMarkGroup >> heats.lane_bits] = best;
  }
}

template <class Bits>
class Final {
 public:
  using Key = KeyOf<Bits>;

  static std::size_t shared_bytes(int threads) {
    return Team<kCandidateItems>::slots(threads) * sizeof(Word) +
           threads * (kCandidateItems * (sizeof(int) + sizeof(Bits)) + kAnswerItems * sizeof(int));
  }

  __device__ Final(const SelectProblem& problem, const Heats& heats)
      : problem_(problem),
        heats_(heats),
        k_(static_cast<int>(problem.question.answers)),
        threads_(static_cast<int>(blockDim.x)),
        words_(reinterpret_cast<Word*>(dynamic_shared_memory())),
        positions_(words_ + Team<kCandidateItems>::slots(threads_)),
        chosen_(positions_ + threads_ * kCandidateItems),
        elements_(reinterpret_cast<Bits*>(chosen_ + threads_ * kAnswerItems)) {}

  __device__ void run() const {
    const int count = collect(choose_heats());
    if (count <= kAnswerItems * threads_) return answer<kAnswerItems>(count);
    keep_best(count);
    answer<kAnswerItems>(k_);
  }

 private:
  /// The k-th best winner, and its heat.
  struct Limit {
    Key key;
    int heat;

    __device__ bool admits(Key other, int its_heat) const {
      return other < key || (other == key && its_heat <= heat);
    }
  };

  /// Lists the k best heats in the row's order.
  __device__ Limit choose_heats() const {
    using KeyBits = std::make_unsigned_t<Key>;
    auto* const winners = reinterpret_cast<KeyBits*>(positions_);  // Not yet in use.
    const Team<kWinnerItems> team{threads_, thread_index(), words_};
    copy_items_async<kWinnerItems, kWarpSize>(winners + team.first_place(),
                                              static_cast<const KeyBits*>(heats_.winners) +
                                                  std::int64_t{blockIdx.x} * heats_.count +
                                                  team.first_place(),
                                              team.places_within(heats_.count));
    await_copies();
    const RowOrder order(team, winners, heats_.count);
    order.find(heats_.winner_codec);
    const int last = order.source_of(k_ - 1);
    const Limit limit{static_cast<Key>(winners[last]), last};

    const int first = thread_index() * kWinnerItems;
    unsigned own = 0;
#pragma unroll
    for (int i = 0; i < kWinnerItems; ++i) {
      if (first + i < heats_.count && limit.admits(static_cast<Key>(winners[first + i]), first + i))
        own |= 1U << i;
    }
    for (int* next = chosen_ + sum_over_block(__popc(own)).before; own != 0; own &= own - 1) {
      *next++ = first + __ffs(own) - 1;
    }
    __syncthreads();
    return limit;
  }

  /// Gathers what the chosen heats hold within the limit, in the row's order. Returns how many.
  __device__ int collect(Limit limit) const {
    __shared__ int added;
    const Bits* const row = problem_.keys.elements<Bits>() + problem_.keys.offset(blockIdx.x);
    const auto length = static_cast<int>(problem_.keys.length);
    const int groups = k_ << heats_.lane_bits;
    const auto first_of = [&](int group) {
      if (group >= groups) return length;
      const int lane = group & ((1 << heats_.lane_bits) - 1);
      return ((chosen_[group >> heats_.lane_bits] << heats_.lane_bits) + lane) * kMarkGroup;
    };

    int count = 0;
    Group<Bits> ahead = load_group(row, first_of(thread_index()), length);
    for (int base = 0; base < groups; base += threads_) {
      const int first = first_of(base + thread_index());
      const Group<Bits> group = ahead;
      ahead = load_group(row, first_of(base + threads_ + thread_index()), length);
      const int heat = first / kMarkGroup >> heats_.lane_bits;
      unsigned own = 0;
#pragma unroll
      for (int i = 0; i < kMarkGroup; ++i) {
        if (first + i < length && limit.admits(problem_.codec.encode(group.elements[i]), heat))
          own |= 1U << i;
      }
      const auto before = sum_over_block(__popc(own)).before;
      if (thread_index() == threads_ - 1) added = before + __popc(own);
      __syncthreads();
      if (count + added > kCandidateItems * threads_) {
        keep_best(count);
        count = k_;
        limit = {problem_.codec.encode(elements_[k_ - 1]), -1};  // Later ties lose.
      }
      int next = count + before;
#pragma unroll
      for (int i = 0; i < kMarkGroup; ++i) {
        if ((own >> i & 1) == 0) continue;
        elements_[next] = group.elements[i];
        positions_[next++] = first + i;
      }
      count += added;
    }
    __syncthreads();
    return count;
  }

  /// Leaves the best k candidates at the front. Ties stay in order, ahead of any that are added.
  __device__ void keep_best(int count) const {
    const RowOrder order(Team<kCandidateItems>{threads_, thread_index(), words_}, elements_, count);
    order.find(problem_.codec);
    Found<Bits> best[kAnswerItems];
#pragma unroll
    for (int i = 0; i < kAnswerItems; ++i) best[i] = at(order, thread_index() + i * threads_);
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kAnswerItems; ++i) {
      elements_[thread_index() + i * threads_] = best[i].element;
      positions_[thread_index() + i * threads_] = static_cast<int>(best[i].position);
    }
    __syncthreads();
  }

  /// Warps that the sort doesn't need leave.
  template <int Items>
  __device__ void answer(int count) const {
    const Team<Items> team{Team<Items>::size_for(count), thread_index(), words_};
    if (team.rank >= team.size()) return;
    const RowOrder order(team, elements_, count);
    order.find(problem_.codec);
    const Answers<Bits> answers(problem_, blockIdx.x);
    for (int rank = team.rank; rank < k_; rank += team.size()) answers.write(rank, at(order, rank));
  }

  template <class Order>
  __device__ Found<Bits> at(const Order& order, int rank) const {
    const int index = order.source_of(rank);
    return {elements_[index], positions_[index]};
  }

  const SelectProblem& problem_;
  const Heats& heats_;
  int k_;
  int threads_;
  Word* words_;
  int* positions_;
  int* chosen_;
  Bits* elements_;
};

template <class Bits>
__global__ __launch_bounds__(kMaxFinalThreads,
                             2) void run_final(const __grid_constant__ SelectProblem problem,
                                               const __grid_constant__ Heats heats) {
  await_previous_kernel();
  Final<Bits>(problem, heats).run();
}

/// A heat of about twice the root of length / k balances the winners against what is read again.
Heats plan_heats(const SelectProblem& problem) {
  const auto length = static_cast<int>(problem.keys.length);
  const auto k = static_cast<int>(problem.question.answers);
  Heats heats{.lane_bits = std::clamp(bit_width(length / k) / 2 - 2, 2, 5)};
  while (length > (kMaxFinalThreads * kWinnerItems * kMarkGroup << heats.lane_bits))
    ++heats.lane_bits;
  heats.count = ceil_div(length, kMarkGroup << heats.lane_bits);
  const int needed = std::max(ceil_div(heats.count, kWinnerItems), ceil_div(k, kAnswerItems));
  heats.final_threads = std::max(kWarpSize, 1 << bit_width(needed - 1));
  return heats;
}

}  // namespace

bool fits_tournament(const SelectProblem& problem) {
  const Rows& keys = problem.keys;
  constexpr int kMaxLength = kMaxFinalThreads * kWinnerItems * kMarkGroup * kWarpSize;
  if (problem.question.kind != Question::Kind::leading || keys.step != 1 ||
      keys.length > kMaxLength)
    return false;
  const Heats heats = plan_heats(problem);
  return heats.count >= problem.question.answers && heats.final_threads <= kMaxFinalThreads &&
         with_width(keys.width, [&]<class Bits>(Bits) {
           return Gpu::at(problem.device.index)
               .has_shared(Final<Bits>::shared_bytes(heats.final_threads));
         });
}

bool suits_tournament(const SelectProblem& problem) {
  const std::int64_t length = problem.keys.length;
  const std::int64_t elements = problem.keys.count * length;
  const std::int64_t k = problem.question.answers;
  // Up to here a bracket's one launch is quicker.
  if (length < 4096 || elements < 32'768 || length < 128 * k) return false;
  // An ordered row has its chosen heats full of candidates, and each roomful of them costs a sort.
  const Heats heats = plan_heats(problem);
  const int roomfuls = elements >= 1 << 23 ? 4 : 2;
  return (k * kMarkGroup << heats.lane_bits) <= roomfuls * kCandidateItems * heats.final_threads;
}

void select_by_tournament(const SelectProblem& problem, const Context& context) {
  Queue queue(problem.device.index, context);
  const Rows& keys = problem.keys;
  with_width(keys.width, [&]<class Bits>(Bits) {
    Heats heats = plan_heats(problem);
    heats.blocks_per_row = static_cast<unsigned>(
        ceil_div(keys.length, kHeatThreads * kMarkGroup * kGroupsInFlight<Bits>));
    heats.winner_codec = KeyCodec::of(dtype_of<KeyOf<Bits>>(), false);
    const Scratch scratch(queue.allocator(), [&](Scratch::Cutter& cutter) {
      heats.winners = cutter.take<KeyOf<Bits>>(keys.count * heats.count);
    });
    queue.launch<run_heats<Bits>>({keys.count * heats.blocks_per_row, kHeatThreads}, problem,
                                  heats);
    queue.launch<run_final<Bits>>(spread_out({keys.count, heats.final_threads,
                                              Final<Bits>::shared_bytes(heats.final_threads)},
                                             queue.gpu()),
                                  problem, heats);
  });
}

}  // namespace gemcut::cuda
