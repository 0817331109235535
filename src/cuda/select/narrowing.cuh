// The kernels of selection by brackets (problems/bracket.h). A task is one window of one row, and
// each level narrows its list of candidates:
//
//   choose_bracket   a block per task sorts a subsample
//   mark_list        the whole GPU reads the lists, and marks what is inside
//   pass_on          the marks become the next level's list, or
//   finish           a block per task sorts the marked elements and writes the answers.
//
// The last two first check the tally. After a miss, which is rare, one block draws a subsample and
// marks again until it hits. With tasks enough to fill the GPU, `finish` does all of the work that
// way.
#pragma once

#include "cuda/select/marks.cuh"
#include "cuda/sort/row_order.cuh"

namespace gemcut::cuda {

inline constexpr int kBracketSubsampleItems = 8;
inline constexpr int kBracketFinishItems = 16;
inline constexpr int kMaxBracketThreads = 512;
inline constexpr int kMarkThreads = 256;

/// What a task knows as it enters a level.
struct Progress {
  Target window;       ///< Ranks within the list; at the first level, unknown until the tally.
  std::uint32_t size;  ///< Of the list; zero once the task is answered.
};

template <class Key>
struct Attempt {
  Bracket<Key> bracket;
  SharedTally tally;
};

struct Level {
  std::int64_t first_answer;
  unsigned answers;  ///< Tasks per row.
  Subsampling subsampling;
  std::uint32_t seed;
  std::uint32_t room;        ///< Each task's, in `positions`.
  std::uint32_t capacity;    ///< The most that may be inside.
  std::uint32_t tile;        ///< Elements that one block of `mark_list` takes.
  unsigned tiles_passed_on;  ///< By one block of `pass_on`.
  unsigned tiles;            ///< Per task; zero if `finish` works alone.

  const Progress* progress;  ///< These two are null at the first level.
  const std::uint32_t* positions;
  void* attempts;
  std::uint8_t* marks;
  std::uint32_t* tile_counts;
  Progress* next_progress;
  std::uint32_t* next_positions;

  [[nodiscard]] GEMCUT_PORTABLE unsigned passing_blocks() const {
    return ceil_div(tiles, tiles_passed_on);
  }
  [[nodiscard]] GEMCUT_PORTABLE std::int64_t mark_bytes() const {
    return round_up(std::int64_t{room}, kMarkBatch) / kMarkGroup;
  }
};

template <class Bits>
class Task {
 public:
  using Key = KeyOf<Bits>;

  static std::size_t shared_bytes(int threads, bool finishes) {
    return finishes ? Team<kBracketFinishItems>::slots(threads) * sizeof(Word) +
                          threads * kBracketFinishItems * (sizeof(Bits) + sizeof(std::uint32_t))
                    : Team<kBracketSubsampleItems>::slots(threads) * sizeof(Word) +
                          threads * kBracketSubsampleItems * sizeof(Bits);
  }

  __device__ Task(const SelectProblem& problem, const Level& level, unsigned index)
      : problem_(problem),
        level_(level),
        index_(index),
        list_{problem.keys.elements<Bits>() + problem.keys.offset(index / level.answers),
              problem.keys.step,
              is_first() ? nullptr : level.positions + std::int64_t{index} * level.room,
              is_first() ? level.room : level.progress[index].size} {}

  __device__ const List<Bits>& list() const { return list_; }
  __device__ Attempt<Key>& attempt() const {
    return static_cast<Attempt<Key>*>(level_.attempts)[index_];
  }
  __device__ std::uint8_t* marks() const { return level_.marks + index_ * level_.mark_bytes(); }

  /// By a whole block, which must have a thread for every `kBracketSubsampleItems` of the
  /// subsample.
  __device__ Bracket<Key> choose(unsigned retry) const {
    if (list_.size <= level_.capacity) return {};
    const Team<kBracketSubsampleItems> team{static_cast<int>(blockDim.x), thread_index(), words()};
    Bits* const subsample = reinterpret_cast<Bits*>(team.words_of(team.size()));
    const int subsample_size = level_.subsampling.subsample_size;
    const Strata strata(list_.size, subsample_size,
                        level_.seed + (index_ + retry * 0x10001) * subsample_size);
    Bits own[kBracketSubsampleItems];
#pragma unroll
    for (int i = 0; i < kBracketSubsampleItems; ++i) {
      own[i] = *list_.address(list_.position(strata.position(team.first_place() + i * kWarpSize)));
    }
#pragma unroll
    for (int i = 0; i < kBracketSubsampleItems; ++i)
      subsample[team.first_place() + i * kWarpSize] = own[i];
    const RowOrder order(team, subsample, subsample_size);
    order.find(problem_.codec);

    const auto key_at = [&](int rank) {
      return problem_.codec.encode(subsample[order.source_of(rank)]);
    };
    const Target window = is_first() ? likely_window(problem_, answer(), subsample_size, key_at)
                                     : level_.progress[index_].window;
    return level_.subsampling.template bracket<Key>(window, list_.size, key_at, [&](int rank) {
      return strata.position(order.source_of(rank));
    });
  }

  __device__ void mark(const Bracket<Key>& bracket, std::uint32_t begin, std::uint32_t end,
                       SharedTally& total) const {
    if (problem_.question.kind == Question::Kind::leading) {
      Marker<Bits, true>(list_, bracket, problem_.codec, marks()).run(begin, end, total);
    } else {
      Marker<Bits, false>(list_, bracket, problem_.codec, marks()).run(begin, end, total);
    }
  }

  __device__ bool is_nan(const SharedTally& tally) const {
    return is_first() && problem_.question.is_nan(list_.size, nans(tally));
  }

  __device__ bool is_hit(const SharedTally& tally) const {
    return is_nan(tally) ||
           (tally.inside <= level_.capacity && tally.counts().holds(window(tally)));
  }

  /// The block draws a subsample and marks the whole list until it hits.
  __device__ SharedTally try_alone() const {
    __shared__ SharedTally shared;
    for (unsigned retry = 1;; ++retry) {
      if (thread_index() == 0) shared = SharedTally::empty();
      const Bracket<Key> bracket = choose(retry);
      __syncthreads();
      mark(bracket, 0, list_.size, shared);
      __syncthreads();
      const SharedTally tally = shared;
      __syncthreads();
      if (is_hit(tally)) return tally;
    }
  }

  /// What the next level starts from, after a hit. Answers a NaN at once.
  __device__ Progress conclude(const SharedTally& tally) const {
    if (is_nan(tally)) {
      const std::uint32_t position =
          problem_.question.takes_last_nan() ? tally.last_nan : tally.first_nan;
      const Found<Bits> nan{*list_.address(position), position};
      if (thread_index() == 0) write(nan, nan, 0);
      return {};
    }
    const Target ranks = window(tally);
    return {{ranks.lower - tally.below, ranks.upper - tally.below, ranks.weight}, tally.inside};
  }

  __device__ void write(Found<Bits> lower, Found<Bits> upper, double weight) const {
    answers().write(answer(), lower, upper, weight);
  }

  /// Sorts the marked elements and writes the answers.
  __device__ void finish(const Progress& progress) const {
    const auto threads = static_cast<int>(blockDim.x);
    Bits* const elements =
        reinterpret_cast<Bits*>(words() + Team<kBracketFinishItems>::slots(threads));
    auto* const positions =
        reinterpret_cast<std::uint32_t*>(elements + threads * kBracketFinishItems);
    list_marks(marks(), 0, list_.size, progress.size, positions);
    __syncthreads();
    gather(static_cast<int>(progress.size), positions, elements);
    __syncthreads();
    // Fewer items to a thread put more warps to work, and pad less.
    if (progress.size <= 4 * blockDim.x) return answer_from<4>(progress, elements, positions);
    answer_from<kBracketFinishItems>(progress, elements, positions);
  }

 private:
  __device__ static Word* words() { return reinterpret_cast<Word*>(dynamic_shared_memory()); }

  /// Turns indices in the list into positions, and fetches their elements, several at a time.
  __device__ void gather(int size, std::uint32_t* positions, Bits* elements) const {
    constexpr int kInFlight = 4;
    const auto threads = static_cast<int>(blockDim.x);
    for (int first = thread_index(); first < size; first += kInFlight * threads) {
      Found<Bits> found[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        const std::uint32_t position =
            list_.position(positions[first + i * threads < size ? first + i * threads : first]);
        found[i] = {*list_.address(position), position};
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        elements[first + i * threads] = found[i].element;
        positions[first + i * threads] = static_cast<std::uint32_t>(found[i].position);
      }
    }
  }

  /// Warps that the sort doesn't need leave.
  template <int Items>
  __device__ void answer_from(const Progress& progress, const Bits* elements,
                              const std::uint32_t* positions) const {
    const auto size = static_cast<int>(progress.size);
    const Team<Items> team{Team<Items>::size_for(size), thread_index(), words()};
    if (team.rank >= team.size()) return;
    const RowOrder order(team, elements, size);
    order.find(problem_.codec);
    const auto at = [&](std::int64_t rank) {
      const int index = order.source_of(static_cast<int>(rank));
      return Found<Bits>{elements[index], positions[index]};
    };
    const Target& ranks = progress.window;
    const Answers<Bits> row = answers();
    if (problem_.question.kind == Question::Kind::leading) {
      for (int rank = team.rank; rank <= ranks.upper; rank += team.size())
        row.write(rank, at(rank));
    } else if (team.rank == 0) {
      write(at(ranks.lower), at(ranks.upper), ranks.weight);
    }
  }

  __device__ bool is_first() const { return level_.progress == nullptr; }
  __device__ std::int64_t answer() const { return level_.first_answer + index_ % level_.answers; }
  __device__ Answers<Bits> answers() const { return {problem_, index_ / level_.answers}; }
  __device__ std::uint32_t nans(const SharedTally& tally) const {
    return problem_.question.heeds_nan() ? tally.nans : 0;
  }
  __device__ Target window(const SharedTally& tally) const {
    return is_first() ? window_of(problem_.question, answer(), list_.size, nans(tally))
                      : level_.progress[index_].window;
  }

  const SelectProblem& problem_;
  const Level& level_;
  unsigned index_;
  List<Bits> list_;
};

template <class Bits>
__global__ __launch_bounds__(kMaxBracketThreads) void choose_bracket(
    const __grid_constant__ SelectProblem problem, const __grid_constant__ Level level) {
  await_previous_kernel();
  const Task<Bits> task(problem, level, blockIdx.x);
  const auto bracket = task.choose(0);
  if (thread_index() == 0) task.attempt() = {bracket, SharedTally::empty()};
}

template <class Bits>
__global__ __launch_bounds__(kMarkThreads,
                             4) void mark_list(const __grid_constant__ SelectProblem problem,
                                               const __grid_constant__ Level level) {
  __shared__ SharedTally of_tile;
  if (thread_index() == 0) of_tile = SharedTally::empty();
  await_previous_kernel();
  const Task<Bits> task(problem, level, blockIdx.x / level.tiles);
  const std::uint32_t begin = blockIdx.x % level.tiles * level.tile;
  if (begin >= task.list().size) return;
  __syncthreads();
  task.mark(task.attempt().bracket, begin, min(begin + level.tile, task.list().size), of_tile);
  __syncthreads();
  if (thread_index() != 0) return;
  task.attempt().tally.add(of_tile);
  level.tile_counts[blockIdx.x] = of_tile.inside;
}

template <class Bits>
__global__ __launch_bounds__(kMaxBracketThreads,
                             2) void pass_on(const __grid_constant__ SelectProblem problem,
                                             const __grid_constant__ Level level) {
  await_previous_kernel();
  const unsigned index = blockIdx.x / level.passing_blocks();
  const unsigned tile = blockIdx.x % level.passing_blocks() * level.tiles_passed_on;
  const Task<Bits> task(problem, level, index);
  const List<Bits>& list = task.list();
  std::uint32_t begin = tile * level.tile;
  std::uint32_t end = min(begin + level.tile * level.tiles_passed_on, list.size);
  if (begin >= end) {
    if (tile == 0 && thread_index() == 0) level.next_progress[index] = {};
    return;
  }

  SharedTally tally = task.attempt().tally;
  const std::uint32_t* const counts = level.tile_counts + std::int64_t{index} * level.tiles;
  std::uint32_t count = 0;
  for (unsigned i = tile; i < ceil_div(end, level.tile); ++i) count += counts[i];
  if (!task.is_hit(tally)) {
    if (tile != 0) return;
    tally = task.try_alone();
    end = list.size;
    count = tally.inside;
  }
  if (tile == 0) {
    const Progress next = task.conclude(tally);
    if (thread_index() == 0) level.next_progress[index] = next;
  }
  if (task.is_nan(tally) || count == 0) return;

  std::uint32_t own = 0;
  for (unsigned i = threadIdx.x; i < tile; i += blockDim.x) own += counts[i];
  const std::uint32_t before = sum_over_block(own).total;
  std::uint32_t* const next = level.next_positions + std::int64_t{index} * level.capacity + before;
  list_marks(task.marks(), begin, end, count, next);
  if (list.positions == nullptr) return;
  __syncthreads();
#pragma unroll 4
  for (std::uint32_t i = threadIdx.x; i < count; i += blockDim.x)
    next[i] = __ldg(list.positions + next[i]);
}

template <class Bits>
__global__ __launch_bounds__(kMaxBracketThreads,
                             2) void finish(const __grid_constant__ SelectProblem problem,
                                            const __grid_constant__ Level level) {
  await_previous_kernel();
  const Task<Bits> task(problem, level, blockIdx.x);
  if (task.list().size == 0) return;
  SharedTally tally = level.tiles != 0 ? task.attempt().tally : SharedTally::empty();
  if (level.tiles == 0 || !task.is_hit(tally)) tally = task.try_alone();
  const Progress progress = task.conclude(tally);
  if (progress.size != 0) task.finish(progress);
}

}  // namespace gemcut::cuda
