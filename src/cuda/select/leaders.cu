// Top-k for a small k of short rows, as in routing tokens to experts. Each of a few lanes sorts its
// words `Best` at a time and keeps the best so many, and the lanes then merge theirs the same way.
//
// A word is a key above its position, which takes the low bits of a 32-bit key. Where those bits
// might have mattered, the row's leaders are taken out again one by one, by their whole keys.

#include "cuda/pack.cuh"
#include "cuda/queue.cuh"
#include "cuda/select/extraction.cuh"
#include "cuda/select/variants.h"
#include "cuda/sort/bitonic.cuh"
#include "cuda/teams.cuh"

namespace gemcut::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kItems = 32;
constexpr int kMaxLanes = 16;
constexpr int kMaxBest = 16;

/// The least words so far, in order, and the least of the others.
template <int Best>
struct Leaders {
  Word words[Best];
  Word runner_up = INT32_MAX;

  __device__ void merge(const Word (&sorted)[Best]) {
#pragma unroll
    for (int i = 0; i < Best; ++i) {
      runner_up = min(runner_up, max(words[i], sorted[Best - 1 - i]));
      words[i] = min(words[i], sorted[Best - 1 - i]);
    }
    bitonic::merge_in_thread(words);
  }

  __device__ void merge_lanes(int lanes) {
#pragma unroll 1
    for (int mask = 1; mask < lanes; mask *= 2) {
      Word theirs[Best];
#pragma unroll
      for (int i = 0; i < Best; ++i) theirs[i] = shuffle_xor(words[i], mask);
      runner_up = min(runner_up, shuffle_xor(runner_up, mask));
      merge(theirs);
    }
  }

  /// Whether one of the first `count` shares its prefix with the next.
  __device__ bool has_close_call(int count, int index_bits) const {
    bool is_close = false;
#pragma unroll
    for (int i = 0; i < Best; ++i) {
      is_close |=
          i < count && (words[i] ^ (i + 1 < Best ? words[i + 1] : runner_up)) >> index_bits == 0;
    }
    return is_close;
  }
};

template <class Bits>
__device__ __noinline__ void extract_exactly(const SelectProblem& problem, std::int64_t row) {
  constexpr int kMost = kItems * kMaxLanes / kWarpSize;
  if (problem.keys.length <= kMost / 2 * kWarpSize)
    return extract_from_row<Bits, kMost / 2>(problem, row);
  extract_from_row<Bits, kMost>(problem, row);
}

template <class Bits, int Best>
__global__ __launch_bounds__(kThreads) void keep_leaders(
    const __grid_constant__ SelectProblem problem, int lane_bits) {
  constexpr int kPack = kPackSize<Bits>;
  const Rows& input = problem.keys;
  const int lanes = 1 << lane_bits;
  const int lane = thread_index() & (lanes - 1);
  const std::int64_t own_row = thread_in_grid() >> lane_bits;
  const std::int64_t row = min(own_row, input.count - 1);
  const Bits* const elements = input.elements<Bits>() + input.offset(row);
  const auto length = static_cast<int>(input.length);
  const int index_bits = lane_bits + bit_width(kItems - 1);
  const auto start_of = [&](int pack) { return ((pack << lane_bits) + lane) * kPack; };
  await_previous_kernel();
  Pack<Bits> packs[kItems / kPack];
#pragma unroll
  for (int i = 0; i < kItems / kPack; ++i)
    packs[i] = Pack<Bits>::load(elements + min(start_of(i), length - kPack));

  const Word index_mask = (1 << index_bits) - 1;
  Leaders<Best> leaders;
  Word lost_bits = 0;
#pragma unroll
  for (int first = 0; first < kItems; first += Best) {
    Word words[Best];
#pragma unroll
    for (int i = 0; i < Best; ++i) {
      const int start = start_of((first + i) / kPack);
      const Word key = problem.codec.encode(packs[(first + i) / kPack][(first + i) % kPack]);
      const Word prefix = sizeof(Bits) == 4 ? key & ~index_mask : key << index_bits;
      words[i] = start < length ? prefix | start | (first + i) % kPack : INT32_MAX;
      lost_bits |= key ^ static_cast<Word>(problem.codec.flip);
    }
    sort_words(words, Team<Best, 1>{});
    if (first == 0) {
      memcpy(leaders.words, words, sizeof(words));
    } else {
      leaders.merge(words);
    }
  }
  leaders.merge_lanes(lanes);

  const auto k = static_cast<int>(problem.question.answers);
  bool is_in_doubt = false;
  if constexpr (sizeof(Bits) == 4) {
    // Floats that were once 16 bits wide lose nothing, and often tie.
    const LaneMask lossy = lanes_where((lost_bits & index_mask) != 0) >> (lane_index() - lane);
    is_in_doubt = own_row == row && (lossy & ((1U << lanes) - 1)) != 0 &&
                  leaders.has_close_call(k, index_bits);
    for (LaneMask left = lanes_where(is_in_doubt && lane == 0); left != 0; left &= left - 1) {
      extract_exactly<Bits>(problem, shuffle_from(row, __ffs(left) - 1));
    }
  }
  if (own_row != row || is_in_doubt) return;
  const Answers<Bits> answers(problem, row);
  for (int rank = lane; rank < k; rank += lanes) {
    Word word = leaders.words[0];
#pragma unroll
    for (int i = 1; i < Best; ++i) word = i == rank ? leaders.words[i] : word;
    answers.write(rank, {elements[word & index_mask], word & index_mask});
  }
}

template <class Bits, int Best = 2>
void launch_smallest(const SelectProblem& problem, Queue& queue) {
  if constexpr (Best < kMaxBest) {
    if (problem.question.answers > Best) return launch_smallest<Bits, 2 * Best>(problem, queue);
  }
  const int lanes = power_of_two_for(ceil_div(problem.keys.length, kItems), kMaxLanes);
  queue.launch<keep_leaders<Bits, Best>>({ceil_div(problem.keys.count * lanes, kThreads), kThreads},
                                         problem, log2_of(lanes));
}

}  // namespace

bool fits_leaders(const SelectProblem& problem) {
  const Rows& keys = problem.keys;
  return problem.question.kind == Question::Kind::leading && problem.question.answers <= kMaxBest &&
         keys.length <= kItems * kMaxLanes && (keys.width == 2 || keys.width == 4) &&
         keys.step == 1 && bytes_past_pack(keys.data) == 0 &&
         keys.length * keys.width % kPackBytes == 0 &&
         keys.starts_at_multiples_of(kPackBytes / keys.width);
}

void select_leaders(const SelectProblem& problem, const Context& context) {
  Queue queue(problem.device.index, context);
  if (problem.keys.width == 2) return launch_smallest<std::uint16_t>(problem, queue);
  launch_smallest<std::uint32_t>(problem, queue);
}

}  // namespace gemcut::cuda
