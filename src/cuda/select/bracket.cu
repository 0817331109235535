// Long rows: plans the levels of narrowing.cuh. A top-k that is too large for one block is narrowed
// once, and its candidates go to the sort family.

#include <algorithm>
#include <vector>

#include "core/scratch.h"
#include "cuda/queue.cuh"
#include "cuda/select/narrowing.cuh"
#include "cuda/select/variants.h"
#include "cuda/sort/variants.h"
#include "cuda/spread.cuh"

namespace gemcut::cuda {
namespace {

/// A miss costs a task one more pass by a single block, so the margin grows with the list.
float deviations_for(std::int64_t size, bool is_tight) {
  if (is_tight) return 0.3F;
  if (size <= 1 << 15) return 2.5F;
  return size <= 1 << 20 ? 3.5F : 4.0F;
}

constexpr int kCopyThreads = 256;
constexpr int kCopyItems = 8;

/// Calls `put(i, get(i))` for this thread's share of [0, count), with all the gets first.
template <class Get, class Put>
__device__ void copy_share(std::uint32_t count, unsigned blocks_per_row, const Get& get,
                           const Put& put) {
  const std::uint32_t first = blockIdx.x % blocks_per_row * kCopyThreads * kCopyItems + threadIdx.x;
  decltype(get(0)) items[kCopyItems];
#pragma unroll
  for (int i = 0; i < kCopyItems; ++i) items[i] = get(min(first + i * kCopyThreads, count - 1));
#pragma unroll
  for (int i = 0; i < kCopyItems; ++i) {
    if (first + i * kCopyThreads < count) put(first + i * kCopyThreads, items[i]);
  }
}

/// Fills each task's room with its candidates, and what is left of it with the last of all keys.
template <class Bits>
__global__ void gather_candidates(const __grid_constant__ SelectProblem problem,
                                  const __grid_constant__ Level level, Bits padding, Bits* elements,
                                  unsigned blocks_per_row) {
  await_previous_kernel();
  const unsigned row = blockIdx.x / blocks_per_row;
  const Bits* const keys = problem.keys.elements<Bits>() + problem.keys.offset(row);
  const std::uint32_t size = level.next_progress[row].size;
  const std::int64_t start = std::int64_t{row} * level.capacity;
  std::uint32_t* const positions = level.next_positions + start;
  copy_share(
      level.capacity, blocks_per_row,
      [&](std::uint32_t i) { return keys[positions[min(i, size - 1)] * problem.keys.step]; },
      [&](std::uint32_t i, Bits element) {
        elements[start + i] = i < size ? element : padding;
        if (i >= size) positions[i] = 0;
      });
}

template <class Bits>
__global__ void copy_leading(const __grid_constant__ SelectProblem problem, const Bits* elements,
                             const std::uint32_t* positions, std::uint32_t pitch,
                             unsigned blocks_per_row) {
  await_previous_kernel();
  const unsigned row = blockIdx.x / blocks_per_row;
  const std::int64_t start = std::int64_t{row} * pitch;
  const Answers<Bits> answers(problem, row);
  copy_share(
      static_cast<std::uint32_t>(problem.question.answers), blocks_per_row,
      [&](std::uint32_t rank) {
        return Found<Bits>{elements[start + rank], positions[start + rank]};
      },
      [&](std::uint32_t rank, Found<Bits> found) { answers.write(rank, found); });
}

template <class Bits>
class Narrowing {
 public:
  Narrowing(const SelectProblem& problem, const Context& context, bool is_tight)
      : problem_(problem),
        context_(context),
        queue_(problem.device.index, context),
        is_tight_(is_tight) {
    const std::int64_t elements = problem.keys.count * problem.keys.length;
    // Answers share their launches, unless that would multiply a large scratch.
    answers_at_once_ = is_topk() || elements * problem.question.answers > 1 << 23
                           ? 1
                           : static_cast<unsigned>(problem.question.answers);
    tasks_ = problem.keys.count * answers_at_once_;
    max_threads_ = queue_.gpu().has_shared(Task<Bits>::shared_bytes(kMaxBracketThreads, true))
                       ? kMaxBracketThreads
                       : kMaxBracketThreads / 2;
    sorts_candidates_ =
        is_topk() && 3 * problem.question.answers > 2 * max_threads_ * kBracketFinishItems;
    plan();
  }

  void run() {
    Bits* elements = nullptr;
    Bits* sorted_elements = nullptr;
    std::uint32_t* sorted_positions = nullptr;
    const Scratch scratch(queue_.allocator(), [&](Scratch::Cutter& cutter) {
      cut_levels(cutter);
      const std::int64_t slots = sorts_candidates_ ? tasks_ * levels_.back().capacity : 0;
      elements = cutter.take<Bits>(slots);
      sorted_elements = cutter.take<Bits>(slots);
      sorted_positions = cutter.take<std::uint32_t>(slots);
    });
    const std::int64_t windows = is_topk() ? 1 : problem_.question.answers;
    for (std::int64_t first = 0; first < windows; first += answers_at_once_) {
      for (Level& level : levels_) {
        level.first_answer = first;
        launch(level);
      }
    }
    if (sorts_candidates_) sort_candidates(elements, sorted_elements, sorted_positions);
  }

 private:
  [[nodiscard]] bool is_topk() const { return problem_.question.kind == Question::Kind::leading; }
  static int threads_of(const Level& level) {
    return level.subsampling.subsample_size / kBracketSubsampleItems;
  }

  /// The window with the widest bracket that a list of `size` may need.
  [[nodiscard]] Target widest_window(std::int64_t size) const {
    const Question& question = problem_.question;
    const bool is_known = levels_.empty() && question.q == nullptr && !question.skips_nan;
    return is_topk() || is_known ? window_of(question, 0, size, 0) : middle_window(size);
  }

  void plan() {
    const int multiprocessors = queue_.gpu().multiprocessors;
    for (std::int64_t size = problem_.keys.length;;) {
      Level level{.answers = answers_at_once_,
                  .seed = fresh_seed(),
                  .room = static_cast<std::uint32_t>(size)};
      // The fewest threads that finish the task; but with few tasks, a short list is worth more.
      const bool has_many_tasks = tasks_ >= 2 * multiprocessors;
      const std::int64_t items = has_many_tasks ? kBracketFinishItems : kBracketFinishItems / 2;
      std::int64_t capacity = 0;
      int threads = has_many_tasks ? kWarpSize : 4 * kWarpSize;
      for (;; threads *= 2) {
        level.subsampling = {threads * kBracketSubsampleItems, deviations_for(size, false),
                             kMarkGroup};
        capacity = level.subsampling.capacity(widest_window(size), size);
        if (threads == max_threads_ || (!sorts_candidates_ && capacity <= threads * items)) break;
      }
      level.subsampling.deviations = deviations_for(size, is_tight_);
      const bool finishes = !sorts_candidates_ && capacity <= threads * kBracketFinishItems;
      level.capacity =
          static_cast<std::uint32_t>(finishes ? threads * kBracketFinishItems : capacity);

      const std::int64_t most_alone =
          has_many_tasks ? 1 << 18 : threads * (levels_.empty() ? 128 : 32);
      const bool works_alone = finishes && size <= most_alone;
      const std::int64_t wanted_tiles = ceil_div(std::int64_t{8} * multiprocessors, tasks_);
      const int pass = kMarkThreads * kMarkGroup * (levels_.empty() ? kGroupsInFlight<Bits> : 1);
      level.tile = static_cast<std::uint32_t>(
          round_up(std::min<std::int64_t>(ceil_div(size, wanted_tiles), kMaxTile), pass));
      level.tiles = works_alone ? 0 : static_cast<unsigned>(ceil_div(size, level.tile));
      level.tiles_passed_on = static_cast<unsigned>(
          std::clamp<std::int64_t>(ceil_div(tasks_ * level.tiles, 2 * multiprocessors), 1, 8));
      levels_.push_back(level);
      if (finishes || sorts_candidates_) return;
      size = capacity;
    }
  }

  void cut_levels(Scratch::Cutter& cutter) {
    const Level* previous = nullptr;
    for (Level& level : levels_) {
      if (previous != nullptr) {
        level.progress = previous->next_progress;
        level.positions = previous->next_positions;
      }
      const bool passes_on = !is_finishing(level);
      level.attempts = cutter.take<Attempt<KeyOf<Bits>>>(level.tiles != 0 ? tasks_ : 0);
      level.marks = cutter.take<std::uint8_t>(tasks_ * level.mark_bytes());
      level.tile_counts = cutter.take<std::uint32_t>(tasks_ * level.tiles);
      level.next_progress = cutter.take<Progress>(passes_on ? tasks_ : 0);
      level.next_positions = cutter.take<std::uint32_t>(passes_on ? tasks_ * level.capacity : 0);
      previous = &level;
    }
  }

  [[nodiscard]] bool is_finishing(const Level& level) const {
    return !sorts_candidates_ && &level == &levels_.back();
  }

  void launch(const Level& level) {
    const int threads = threads_of(level);
    const std::size_t subsample_bytes = Task<Bits>::shared_bytes(threads, false);
    if (level.tiles != 0) {
      queue_.launch<choose_bracket<Bits>>({tasks_, threads, subsample_bytes}, problem_, level);
      queue_.launch<mark_list<Bits>>({tasks_ * level.tiles, kMarkThreads}, problem_, level);
    }
    if (is_finishing(level)) {
      queue_.launch<finish<Bits>>(
          spread_out({tasks_, threads, Task<Bits>::shared_bytes(threads, true)}, queue_.gpu()),
          problem_, level);
    } else {
      queue_.launch<pass_on<Bits>>({tasks_ * level.passing_blocks(), threads, subsample_bytes},
                                   problem_, level);
    }
  }

  void sort_candidates(Bits* elements, Bits* sorted_elements, std::uint32_t* sorted_positions) {
    constexpr int kPerBlock = kCopyThreads * kCopyItems;
    const Level& level = levels_.back();
    const auto rows = [&]<class T>(T* data) {
      return Rows::packed(data, sizeof(T), tasks_, level.capacity);
    };
    unsigned blocks = ceil_div(level.capacity, kPerBlock);
    queue_.launch<gather_candidates<Bits>>({tasks_ * blocks, kCopyThreads}, problem_, level,
                                           problem_.codec.last_element<Bits>(), elements, blocks);
    run_best_variant(
        SortProblem{problem_.device, problem_.codec, rows(elements), rows(level.next_positions),
                    rows(sorted_elements), rows(sorted_positions)},
        context_);
    blocks = static_cast<unsigned>(ceil_div(problem_.question.answers, kPerBlock));
    queue_.launch<copy_leading<Bits>>({tasks_ * blocks, kCopyThreads}, problem_, sorted_elements,
                                      sorted_positions, level.capacity, blocks);
  }

  /// Small enough for the last wave of blocks to be short.
  static constexpr std::int64_t kMaxTile = 1 << 16;

  const SelectProblem& problem_;
  const Context& context_;
  Queue queue_;
  bool is_tight_;
  unsigned answers_at_once_;
  std::int64_t tasks_;
  int max_threads_;
  bool sorts_candidates_;
  std::vector<Level> levels_;
};

void select(const SelectProblem& problem, const Context& context, bool is_tight) {
  with_width(problem.keys.width,
             [&]<class Bits>(Bits) { Narrowing<Bits>(problem, context, is_tight).run(); });
}

}  // namespace

bool fits_bracket(const SelectProblem& problem) {
  return problem.keys.length > 1 && problem.keys.length < Subsampling::kMaxLength;
}

void select_by_bracket(const SelectProblem& problem, const Context& context) {
  select(problem, context, false);
}

void select_by_tight_bracket(const SelectProblem& problem, const Context& context) {
  select(problem, context, true);
}

}  // namespace gemcut::cuda
