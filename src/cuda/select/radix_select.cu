// Ranks in a few long rows of 32-bit elements. A subsample brackets the rank, as in narrowing.cuh,
// and one pass copies out what is inside as words of key and position. Words are unique and need no
// order, so histograms do the rest: one by the whole GPU if they are many, and then some by one
// block. After a miss, which is rare, that block starts from the whole row instead.

#include "core/scratch.h"
#include "cuda/block_sums.cuh"
#include "cuda/pack.cuh"
#include "cuda/queue.cuh"
#include "cuda/select/narrowing.cuh"
#include "cuda/select/variants.h"

namespace gemcut::cuda {
namespace {

using Bits = std::uint32_t;
using Key = KeyOf<Bits>;
using Wide = unsigned long long;

constexpr int kCollectThreads = 256;
constexpr int kCollectItems = 32;
/// A quarter of a tile; only ordered data has more candidates in one.
constexpr std::uint32_t kMaxStaged = kCollectThreads * kCollectItems / 4;
constexpr float kDeviations = 4;
constexpr int kThreads = kMaxBlockThreads;
constexpr int kBinBits = 11;
constexpr int kBins = 1 << kBinBits;
/// One block goes through this many words as quickly as two more kernels start.
constexpr std::uint32_t kMaxShortList = 1 << 14;
/// Up to this many are ranked by comparing each with all the others.
constexpr std::uint32_t kMaxFinalists = 128;

struct Lists {
  int position_bits;
  Wide* candidates;
  /// These are null if a task's candidates are few.
  std::uint32_t* histograms;  ///< Each is followed by the length of its short list.
  Wide* short_lists;

  __device__ Wide word_of(Key key, std::uint32_t position) const {
    return Wide{static_cast<std::uint32_t>(key) ^ 0x80000000} << position_bits | position;
  }
  __device__ std::uint32_t last_position() const { return ~0U >> (32 - position_bits); }
  __device__ std::uint32_t* histogram(unsigned task) const {
    return histograms + task * (kBins + 1);
  }
};

/// An interval of words, cut into bins.
struct Span {
  Wide low;
  Wide high;

  __device__ static Span of(const Bracket<Key>& bracket, const Lists& lists) {
    return {lists.word_of(bracket.low_key, bracket.low_position),
            lists.word_of(bracket.high_key, min(bracket.high_position - 1, lists.last_position()))};
  }
  __device__ bool holds(Wide word) const { return word - low <= high - low; }
  __device__ int shift() const { return max(bit_width(high - low) - kBinBits, 0); }
  __device__ Span part(std::uint32_t first_bin, std::uint32_t last_bin) const {
    const Wide last = Wide{last_bin} << shift() | ((Wide{1} << shift()) - 1);
    return {low + (Wide{first_bin} << shift()), low + min(last, high - low)};
  }
};

struct Bin {
  std::uint32_t index;
  std::uint32_t before;
  std::uint32_t count;
};

/// The bins of two ranks, for all threads of a block. A rank that no bin holds, as happens if the
/// row changes between passes, gets an empty one.
__device__ void find_bins(const std::uint32_t* counts, const Target& ranks, Bin (&found)[2]) {
  constexpr int kEach = kBins / kThreads;
  __shared__ Bin shared[2];
  std::uint32_t own[kEach];
  std::uint32_t sum = 0;
#pragma unroll
  for (int i = 0; i < kEach; ++i) sum += own[i] = counts[threadIdx.x * kEach + i];
  const auto sums = sum_over_block(sum);
  std::uint32_t before = sums.before;
#pragma unroll
  for (int i = 0; i < kEach; before += own[i++]) {
    const Bin bin{threadIdx.x * kEach + i, before, own[i]};
    if (static_cast<std::uint32_t>(ranks.lower) - before < own[i]) shared[0] = bin;
    if (static_cast<std::uint32_t>(ranks.upper) - before < own[i]) shared[1] = bin;
  }
  __syncthreads();
  found[0] = static_cast<std::uint32_t>(ranks.lower) < sums.total ? shared[0] : Bin{};
  found[1] = static_cast<std::uint32_t>(ranks.upper) < sums.total ? shared[1] : Bin{};
}

/// Calls `use(word)` for this thread's share of a list, where `blocks` blocks take turns.
template <class WordAt, class Use>
__device__ __forceinline__ void for_each_word(std::uint32_t size, unsigned blocks,
                                              const WordAt& word_at, const Use& use) {
  constexpr int kInFlight = 4;
  for (std::uint32_t first = blockIdx.x % blocks * kThreads * kInFlight + threadIdx.x; first < size;
       first += blocks * kThreads * kInFlight) {
    Wide words[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) words[i] = word_at(min(first + i * kThreads, size - 1));
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (first + i * kThreads < size) use(words[i]);
    }
  }
}

/// Leaves this block's counts in `counts`.
template <class WordAt>
__device__ __forceinline__ void count_words(std::uint32_t size, unsigned blocks,
                                            const WordAt& word_at, Span span,
                                            std::uint32_t* counts) {
  __syncthreads();
  for (int i = thread_index(); i < kBins; i += kThreads) counts[i] = 0;
  __syncthreads();
  const int shift = span.shift();
  for_each_word(size, blocks, word_at, [&](Wide word) {
    if (span.holds(word)) atomicAdd(&counts[(word - span.low) >> shift], 1);
  });
  __syncthreads();
}

/// A block takes a tile, and a thread the packs of it that are `kCollectThreads` apart.
__global__ __launch_bounds__(kCollectThreads,
                             4) void collect(const __grid_constant__ SelectProblem problem,
                                             const __grid_constant__ Level level, Lists lists) {
  constexpr int kPack = kPackSize<Bits>;
  const unsigned index = blockIdx.x / level.tiles;
  const Task<Bits> task(problem, level, index);
  const List<Bits>& row = task.list();
  const std::uint32_t tile = blockIdx.x % level.tiles * level.tile;
  const auto position_of = [&](int item) {
    return tile + (item / kPack * kCollectThreads + threadIdx.x) * kPack + item % kPack;
  };
  // The bracketing kernel ahead waited for the input, so loads can be under way while it runs.
  Bits elements[kCollectItems];
  std::uint32_t present = ~0U;
  if (row.step == 1 && bytes_past_pack(row.row) == 0 && row.size - tile >= level.tile) {
#pragma unroll
    for (int i = 0; i < kCollectItems; i += kPack) {
      const auto pack = Pack<Bits>::load(row.row + position_of(i));
#pragma unroll
      for (int k = 0; k < kPack; ++k) elements[i + k] = pack[k];
    }
  } else {
#pragma unroll
    for (int i = 0; i < kCollectItems; ++i) {
      elements[i] = *row.address(min(position_of(i), row.size - 1));
      if (position_of(i) >= row.size) present &= ~(1U << i);
    }
  }
  await_previous_kernel();
  if (tile == 0 && lists.histograms != nullptr) {
    for (int i = thread_index(); i <= kBins; i += kCollectThreads) lists.histogram(index)[i] = 0;
  }
  const Bracket<Key> bracket = task.attempt().bracket;
  SharedTally& tally = task.attempt().tally;
  Key keys[kCollectItems];
  Key greatest = Bracket<Key>::kMin;
  std::uint32_t below = 0;
  std::uint32_t inside = 0;
#pragma unroll
  for (int first = 0; first < kCollectItems; first += kPack) {
    const KeyLimits<Key> limits = bracket.at(position_of(first));
    std::uint32_t own_below = 0;
    std::uint32_t not_above = 0;
#pragma unroll
    for (int i = first; i < first + kPack; ++i) {
      keys[i] = problem.codec.encode(elements[i]);
      if (keys[i] < limits.low) own_below |= 1U << i;
      if (keys[i] <= limits.high) not_above |= 1U << i;
      greatest = max(greatest, keys[i]);
    }
    below |= limits.all_are_below ? ((1U << kPack) - 1) << first : own_below;
    inside |= limits.none_is_inside ? 0 : not_above & ~own_below;
  }
  inside &= present;
  SharedTally own = SharedTally::empty();
  if (problem.codec.is_float() && greatest == static_cast<Key>(problem.codec.nan_key)) {
#pragma unroll
    for (int i = 0; i < kCollectItems; ++i) {
      if (keys[i] != greatest || (present >> i & 1) == 0) continue;
      ++own.nans;
      own.first_nan = min(own.first_nan, position_of(i));
      own.last_nan = position_of(i);
    }
  }
  __shared__ SharedTally nans;
  __shared__ std::uint32_t start;
  if (threadIdx.x == 0) nans = SharedTally::empty();
  // Both counts of a tile fit in one word.
  const auto sums = sum_over_block<std::uint32_t>(__popc(below & present) << 16 | __popc(inside));
  nans.add(own);
  if (threadIdx.x == 0) {
    start = atomicAdd(&tally.inside, sums.total & 0xFFFF);
    atomicAdd(&tally.below, sums.total >> 16);
  }
  // They go through shared memory, to be written in whole sectors.
  auto* const staged = reinterpret_cast<Wide*>(dynamic_shared_memory());
  const std::uint32_t total = sums.total & 0xFFFF;
  const bool is_staged = total <= kMaxStaged;
  Wide* const list = lists.candidates + std::int64_t{index} * level.capacity;
  Wide* next = staged;
  bool has_room = true;
  if (!is_staged) {
    __syncthreads();
    next = list + start;
    has_room = start + total <= level.capacity;
  }
  next += sums.before & 0xFFFF;
#pragma unroll
  for (int i = 0; i < kCollectItems; ++i) {
    if (has_room && (inside >> i & 1) != 0) *next++ = lists.word_of(keys[i], position_of(i));
  }
  __syncthreads();
  if (threadIdx.x == 0) tally.add(nans);
  if (!is_staged || start + total > level.capacity) return;
  for (std::uint32_t i = threadIdx.x; i < total; i += kCollectThreads) list[start + i] = staged[i];
}

/// What the kernels after `collect` know of a task.
struct Candidates {
  Task<Bits> task;
  SharedTally tally;
  Span span;
  const Wide* words;

  __device__ Candidates(const SelectProblem& problem, const Level& level, const Lists& lists,
                        unsigned index)
      : task(problem, level, index),
        tally(task.attempt().tally),
        span(Span::of(task.attempt().bracket, lists)),
        words(lists.candidates + std::int64_t{index} * level.capacity) {}

  __device__ bool hold_answer() const { return !task.is_nan(tally) && task.is_hit(tally); }
};

__global__ __launch_bounds__(kThreads) void count_candidates(
    const __grid_constant__ SelectProblem problem, const __grid_constant__ Level level, Lists lists,
    unsigned blocks) {
  auto* const counts = reinterpret_cast<std::uint32_t*>(dynamic_shared_memory());
  await_previous_kernel();
  const Candidates all(problem, level, lists, blockIdx.x / blocks);
  if (!all.hold_answer()) return;
  count_words(
      all.tally.inside, blocks, [&](std::uint32_t i) { return all.words[i]; }, all.span, counts);
  for (int i = thread_index(); i < kBins; i += kThreads) {
    if (counts[i] != 0) atomicAdd(&lists.histogram(blockIdx.x / blocks)[i], counts[i]);
  }
}

/// The words in the bins of a task's ranks.
struct Shortlist {
  Span span;
  std::uint32_t before;
  std::uint32_t size;

  __device__ Shortlist(const Candidates& all, const std::uint32_t* histogram) {
    Bin bins[2];
    find_bins(histogram, all.task.conclude(all.tally).window, bins);
    span = all.span.part(bins[0].index, bins[1].index);
    before = bins[0].before;
    size = bins[1].before + bins[1].count - before;
  }
};

__global__ __launch_bounds__(kThreads) void shorten_list(
    const __grid_constant__ SelectProblem problem, const __grid_constant__ Level level, Lists lists,
    unsigned blocks) {
  await_previous_kernel();
  const unsigned index = blockIdx.x / blocks;
  const Candidates all(problem, level, lists, index);
  if (!all.hold_answer()) return;
  const Shortlist few(all, lists.histogram(index));
  if (few.size > kMaxShortList) return;
  for_each_word(
      all.tally.inside, blocks, [&](std::uint32_t i) { return all.words[i]; },
      [&](Wide word) {
        if (few.span.holds(word))
          lists.short_lists[index * kMaxShortList + atomicAdd(&lists.histogram(index)[kBins], 1)] =
              word;
      });
}

struct FinishMemory {
  std::uint32_t counts[kBins];
  Wide finalists[kMaxFinalists];
  std::uint32_t finalist_count;
  Wide lower;
  Wide upper;
};

__global__ __launch_bounds__(kThreads) void finish_selection(
    const __grid_constant__ SelectProblem problem, const __grid_constant__ Level level,
    Lists lists) {
  FinishMemory& memory = *reinterpret_cast<FinishMemory*>(dynamic_shared_memory());
  if (threadIdx.x == 0) {
    memory.finalist_count = 0;
    memory.lower = memory.upper = ~Wide{0};
  }
  await_previous_kernel();
  const Candidates all(problem, level, lists, blockIdx.x);
  const List<Bits>& row = all.task.list();
  const Target ranks = all.task.conclude(all.tally).window;
  if (all.task.is_nan(all.tally)) return;

  const Wide* words = all.words;
  std::uint32_t size = all.tally.inside;
  std::uint32_t in_span = size;
  Span span = all.span;
  std::int64_t rank = ranks.lower;
  if (!all.hold_answer()) {
    words = nullptr;
    in_span = size = row.size;
    span = Span::of({}, lists);
    rank += all.tally.below;
  } else if (lists.histograms != nullptr) {
    const Shortlist few(all, lists.histogram(blockIdx.x));
    span = few.span;
    rank -= few.before;
    in_span = few.size;
    if (few.size <= kMaxShortList) {
      words = lists.short_lists + blockIdx.x * kMaxShortList;
      size = few.size;
    }
  }
  const auto word_at = [&](std::uint32_t i) {
    return words != nullptr ? words[i] : lists.word_of(problem.codec.encode(*row.address(i)), i);
  };
  while (in_span > kMaxFinalists) {
    count_words(size, 1, word_at, span, memory.counts);
    Bin bins[2];
    find_bins(memory.counts, {rank, rank}, bins);
    span = span.part(bins[0].index, bins[0].index);
    rank -= bins[0].before;
    in_span = bins[0].count;
  }

  // The next rank is a finalist too, or else the least word above them.
  __syncthreads();
  Wide next = ~Wide{0};
  for_each_word(size, 1, word_at, [&](Wide word) {
    // There are too many only if the row has changed since it was counted.
    if (span.holds(word))
      memory.finalists[atomicAdd(&memory.finalist_count, 1) % kMaxFinalists] = word;
    if (word > span.high) next = min(next, word);
  });
  if (ranks.upper != ranks.lower && rank + 1 == in_span) {
    Wide unused = 0;
    reduce_min_max(next, unused, kWarpSize);
    if (lane_index() == 0) atomicMin(&memory.upper, next);
  }
  __syncthreads();
  if (threadIdx.x < in_span) {
    const Wide own = memory.finalists[threadIdx.x];
    int own_rank = 0;
    for (std::uint32_t i = 0; i < in_span; ++i) own_rank += memory.finalists[i] < own;
    if (own_rank == rank) memory.lower = own;
    if (own_rank == rank + ranks.upper - ranks.lower) memory.upper = own;
  }
  __syncthreads();
  if (threadIdx.x != 0) return;
  const auto found = [&](Wide word) {
    const auto position =
        min(static_cast<std::uint32_t>(word) & lists.last_position(), row.size - 1);
    return Found<Bits>{*row.address(position), position};
  };
  all.task.write(found(memory.lower), found(memory.upper), ranks.weight);
}

void select(const SelectProblem& problem, const Context& context, float deviations) {
  Queue queue(problem.device.index, context);
  const Rows& keys = problem.keys;
  const Question& question = problem.question;
  // A large row's scratch stays under a quarter of it, with a larger subsample and one answer at a
  // time.
  const bool is_large = keys.length >= 1 << 21;
  const int threads = is_large ? kMaxBracketThreads : kMaxBracketThreads / 2;
  Level level{.subsampling = {threads * kBracketSubsampleItems, kDeviations, kMarkGroup},
              .seed = fresh_seed(),
              .room = static_cast<std::uint32_t>(keys.length),
              .tile = kCollectThreads * kCollectItems};
  const bool is_known = question.q == nullptr && !question.skips_nan;
  level.capacity = static_cast<std::uint32_t>(level.subsampling.capacity(
      is_known ? window_of(question, 0, keys.length, 0) : middle_window(keys.length), keys.length));
  level.subsampling.deviations = deviations;
  level.tiles = ceil_div(level.room, level.tile);

  const std::int64_t at_once =
      is_large
          ? 1
          : std::clamp<std::int64_t>((1 << 24) / (keys.count * keys.length), 1, question.answers);
  const std::int64_t long_tasks = level.capacity > kMaxShortList ? keys.count * at_once : 0;
  Lists lists{.position_bits = bit_width(keys.length - 1)};
  const Scratch scratch(queue.allocator(), [&](Scratch::Cutter& cutter) {
    level.attempts = cutter.take<Attempt<Key>>(keys.count * at_once);
    lists.candidates = cutter.take<Wide>(keys.count * at_once * level.capacity);
    lists.histograms = cutter.take<std::uint32_t>(long_tasks * (kBins + 1));
    lists.short_lists = cutter.take<Wide>(long_tasks * kMaxShortList);
  });
  for (; level.first_answer < question.answers; level.first_answer += at_once) {
    level.answers = static_cast<unsigned>(std::min(at_once, question.answers - level.first_answer));
    const std::int64_t tasks = keys.count * level.answers;
    queue.launch<choose_bracket<Bits>>({tasks, threads, Task<Bits>::shared_bytes(threads, false)},
                                       problem, level);
    queue.launch<collect>({tasks * level.tiles, kCollectThreads, kMaxStaged * sizeof(Wide)},
                          problem, level, lists);
    if (long_tasks > 0) {
      const auto blocks = static_cast<unsigned>(std::clamp<std::int64_t>(
          queue.gpu().multiprocessors / tasks, 1, ceil_div(level.capacity, 4 * kThreads)));
      queue.launch<count_candidates>({tasks * blocks, kThreads, kBins * sizeof(std::uint32_t)},
                                     problem, level, lists, blocks);
      queue.launch<shorten_list>({tasks * blocks, kThreads}, problem, level, lists, blocks);
    }
    queue.launch<finish_selection>({tasks, kThreads, sizeof(FinishMemory)}, problem, level, lists);
  }
}

}  // namespace

bool fits_radix_select(const SelectProblem& problem) {
  return problem.question.kind != Question::Kind::leading && problem.keys.width == 4 &&
         problem.keys.length > 1 && problem.keys.length <= INT32_MAX &&
         problem.keys.count <= 1 << 14;
}

void select_by_radix(const SelectProblem& problem, const Context& context) {
  select(problem, context, kDeviations);
}

void select_by_tight_radix(const SelectProblem& problem, const Context& context) {
  select(problem, context, 0.3F);
}

}  // namespace gemcut::cuda
