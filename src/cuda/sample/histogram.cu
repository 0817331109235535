// One launch, with a block or a cluster of blocks to a row, which stays in their shared memory.
//
// A histogram over the logits' range says in which bin a search ends, and that bin's tokens are
// listed and searched. Bins follow the logits' order, so this finds what a sort would. A small
// top-k needs no histogram of the row: at least k tokens reach the k-th of the threads' peaks.

#include <algorithm>

#include "core/scratch.h"
#include "cuda/copy_rows.cuh"
#include "cuda/queue.cuh"
#include "cuda/sample/bins.cuh"
#include "cuda/sample/shortlist.cuh"
#include "cuda/sample/variants.h"

namespace gemcut::cuda {
namespace sampling {
namespace {

struct Shared {
  Bins bins;
  Shortlist shortlist;
  Draw draw;
};

template <class Format>
class RowSampler {
 public:
  __device__ RowSampler(Logits<Format>& logits, const Team& team, Shared& shared)
      : logits_(logits),
        team_(team),
        bins_(shared.bins),
        shortlist_(shared.shortlist),
        draw_(shared.draw) {}

  __device__ int sample(int length) {
    const WordRange range = team_.merge(logits_.measure_range());
    best_ = logit_in(range.first);
    if (draw_.takes_best(best_)) return first_best();
    lowest_ = fmaxf(logit_in(range.last), lowest_within(best_, draw_.reach));
    is_listed_ = list_contenders(length);

    // One loop, so that the code of a search stands in the kernel once.
    enum Step { kTopK, kTopP, kDraw };
    Mass kept = 0;
#pragma unroll 1
    for (int step = draw_.top_k > 0 ? kTopK : kTopP;; ++step) {
      counts_ = step == kTopK;
      if (step != kDraw || is_spoilt_) {
        const Mass total = measure_all();
        if (step != kDraw) kept = total;
      }
      if (step == kTopP && draw_.top_p >= 1) continue;
      const Mass goal = step == kTopK   ? Mass(draw_.top_k - 1) << kWeightBits
                        : step == kTopP ? draw_.top_p_goal(kept)
                                        : draw_.drawn_goal(min(kept, kept_by_min_p()));
      if (goal >= kept) {  // Fewer than k tokens have a weight.
        team_.sync();
        continue;
      }
      const Mass before = is_listed_ ? 0 : list_around(goal);
      const Hit hit = shortlist_.search(goal - before, counts_);
      if (step == kDraw) return index_in(hit.word);
      if (step == kTopK) lowest_ = logit_in(hit.word);
      kept = before + hit.through;
    }
  }

 private:
  [[nodiscard]] __device__ Measure weight() const { return {best_, draw_.octaves_per_logit}; }
  [[nodiscard]] __device__ Measure measure() const {
    return counts_ ? Measure{best_, 0} : weight();
  }

  __device__ int first_best() {
    WordRange found{.first = static_cast<Word>(logits_.first_nan())};
    logits_.for_each_between(best_, best_,
                             [&](Word word) { found.first = min(found.first, word); });
    team_.sync();
    const int index = index_in(team_.merge(found).first);
    team_.sync();  // Others may still be reading this block's memory.
    return index;
  }

  /// Lists all tokens that can be drawn, if they are known to be few.
  __device__ bool list_contenders(int length) {
    if (length > kShortlistRoom) {
      const int k = draw_.top_k;
      if (k == 0 || k > kShortlistRoom / 2) return false;
      const Binning binning = Binning::of(best_, lowest_, kBins);
      bins_.clear();
      if (logits_.peak() >= lowest_) bins_.add(bin_of(binning, logits_.peak()), 1);
      if (bins_.close(team_) >= static_cast<Mass>(k)) {
        const int last_bin = bins_.locate(team_, k - 1).bin;
        lowest_ = fmaxf(lowest_, best_ - static_cast<float>(last_bin + 1) / binning.bins_per_logit);
      }
    }
    logits_.for_each_between(lowest_, best_, [&](Word word) { shortlist_.add(word); });
    return shortlist_.close(team_, weight());
  }

  /// Prepares for a search, and returns the measure of the tokens from `lowest_` up.
  __device__ Mass measure_all() {
    if (is_listed_) return shortlist_.measure_below(word_of(lowest_, -1), counts_);
    const Binning binning = Binning::of(best_, lowest_, kBins);
    const Measure measure_of = measure();
    is_spoilt_ = false;
    bins_.clear();
    logits_.for_each_group(lowest_, [&]<int Count>(const float (&logits)[Count]) {
      int bins[Count];
      Weight weights[Count];
#pragma unroll
      for (int i = 0; i < Count; ++i) {
        const Weight weight = measure_of(logits[i]);
        // A zero goes to a bin of its own, so that it waits for no other.
        bins[i] = logits[i] >= lowest_ ? bin_of(binning, logits[i]) : lane_index();
        weights[i] = logits[i] >= lowest_ ? weight : 0;
      }
      bins_.add(bins, weights);
    });
    return bins_.close(team_);
  }

  __device__ Mass kept_by_min_p() {
    if (!draw_.has_min_p()) return ~Mass{0};
    const float least = fmaxf(lowest_, lowest_within(best_, draw_.min_p_reach));
    if (is_listed_) return shortlist_.measure_below(word_of(least, -1), false);
    const Measure weight_of = weight();
    Sum sum;
    logits_.for_each_group(least, [&](const auto& logits) {
#pragma unroll
      for (const float logit : logits) sum.mass += logit >= least ? weight_of(logit) : 0;
    });
    return team_.merge(sum).mass;
  }

  /// Lists a run of the order that spans `goal`, and returns the measure before it. A bin with too
  /// many tokens, as ties make it, is divided by their words until they fit.
  __device__ Mass list_around(Mass goal) {
    const Bins::Place place = bins_.locate(team_, goal);
    const Binning binning = Binning::of(best_, lowest_, kBins);
    const float middle = best_ - static_cast<float>(place.bin) / binning.bins_per_logit;
    const float radius = 0.51F / binning.bins_per_logit + fabsf(middle) * 0x1p-22F;
    WordRange wanted{.first = 0, .last = kLastWord};
    Mass before = place.before;

    enum Pass { kList, kMeasureRange, kDivide };
#pragma unroll 1
    for (int pass = kList;; pass = (pass + 1) % 3) {
      const int shift = max(0, bit_width(wanted.last - wanted.first) - kBinBits);
      WordRange found;
      if (pass == kDivide) bins_.clear();
      logits_.for_each_between(fmaxf(middle - radius, lowest_), middle + radius, [&](Word word) {
        if (bin_of(binning, logit_in(word)) != place.bin || word < wanted.first ||
            word > wanted.last) {
          return;
        }
        if (pass == kList) {
          shortlist_.add(word);
        } else if (pass == kMeasureRange) {
          found = {min(found.first, word), max(found.last, word)};
        } else {
          bins_.add(static_cast<int>((word - wanted.first) >> shift), measure()(logit_in(word)));
        }
      });
      if (pass == kList) {
        if (shortlist_.close(team_, weight())) return before;
      } else if (pass == kMeasureRange) {
        wanted = team_.merge(found);
      } else {
        is_spoilt_ = true;
        bins_.close(team_);
        const Bins::Place part = bins_.locate(team_, goal - before);
        before += part.before;
        wanted.first += static_cast<Word>(part.bin) << shift;
        wanted.last = wanted.first + min(wanted.last - wanted.first, (Word{1} << shift) - 1);
      }
    }
  }

  Logits<Format>& logits_;
  const Team& team_;
  Bins& bins_;
  Shortlist& shortlist_;
  const Draw& draw_;
  float best_ = 0;
  float lowest_ = 0;        ///< No lower logit can be drawn.
  bool counts_ = false;     ///< The search is by count, not by weight.
  bool is_listed_ = false;  ///< The shortlist holds all tokens from `lowest_` up.
  bool is_spoilt_ = false;  ///< The bins no longer hold the whole row.
};

template <class Format>
__global__ void __launch_bounds__(kThreads)
    sample_rows(const __grid_constant__ SampleProblem problem, int team_blocks, int cached_packs) {
  auto& shared = *reinterpret_cast<Shared*>(dynamic_shared_memory());
  const std::int64_t row = blockIdx.x >> (__ffs(team_blocks) - 1);
  const Team team(team_blocks);
  await_previous_kernel();
  Logits<Format> logits(problem, row, team, &shared + 1, cached_packs);
  if (thread_index() == kThreads - 1) {
    shared.draw = problem.draw(row);
    shared.shortlist.open();
  }
  const int token = RowSampler<Format>(logits, team, shared).sample(problem.length);
  if (thread_index() == 0 && team.block() == 0) problem.tokens[row * problem.token_step] = token;
}

std::int64_t packs_in_row(const SampleProblem& problem) {
  return std::int64_t{problem.length} * size_of(problem.dtype) / kPackBytes;
}

std::int64_t packs_in_cache(const Gpu& gpu) {
  return static_cast<std::int64_t>((gpu.shared_bytes - sizeof(Shared)) / kPackBytes / kThreads *
                                   kThreads);
}

/// Enough to hold half of the row, so that the rest stays in the L2 cache, and more while
/// multiprocessors would stand idle. Large clusters can't use quite all of those.
int blocks_for_row(const SampleProblem& problem) {
  const Gpu& gpu = Gpu::at(problem.device.index);
  const std::int64_t packs = packs_in_row(problem);
  int blocks = power_of_two_for(ceil_div(packs, 2 * packs_in_cache(gpu)), kMaxClusterBlocks);
  while (blocks < kMaxClusterBlocks && packs >= 4 * kThreads * blocks &&
         2 * blocks * problem.rows <= gpu.multiprocessors * (blocks == 1 ? 8 : 7) / 8) {
    blocks *= 2;
  }
  return blocks;
}

void launch(SampleProblem problem, const Context& context, int team_blocks) {
  Queue queue(problem.device.index, context);
  const int width = size_of(problem.dtype);
  std::byte* copy = nullptr;
  const Scratch scratch(queue.allocator(), [&](Scratch::Cutter& cutter) {
    copy = cutter.take<std::byte>(problem.step == 1 ? 0 : problem.rows * problem.length * width);
  });
  if (copy != nullptr) {
    Rows strided =
        Rows::packed(const_cast<void*>(problem.logits), width, problem.rows, problem.length);
    strided.step = problem.step;
    strided.set_pitch(problem.row_stride);
    copy_rows(strided, Rows::packed(copy, width, problem.rows, problem.length), queue);
    problem.logits = copy;
    problem.row_stride = problem.length;
  }

  const auto cached_packs = static_cast<int>(
      std::min(ceil_div(packs_in_row(problem), team_blocks), packs_in_cache(queue.gpu())));
  const Grid grid{.blocks = problem.rows * team_blocks,
                  .threads = kThreads,
                  .shared_bytes = sizeof(Shared) + std::size_t{kPackBytes} * cached_packs,
                  .cluster_blocks = team_blocks};
  if (problem.dtype == DType::float32) {
    queue.launch<sample_rows<Singles>>(grid, problem, team_blocks, cached_packs);
  } else if (problem.dtype == DType::bfloat16) {
    queue.launch<sample_rows<BrainHalves>>(grid, problem, team_blocks, cached_packs);
  } else {
    queue.launch<sample_rows<Halves>>(grid, problem, team_blocks, cached_packs);
  }
}

}  // namespace
}  // namespace sampling

bool fits_sample_cluster(const SampleProblem& problem) {
  return Gpu::at(problem.device.index).has_clusters;
}

bool suits_sample_cluster(const SampleProblem& problem) {
  return sampling::blocks_for_row(problem) > 1;
}

void sample_by_cluster(const SampleProblem& problem, const Context& context) {
  sampling::launch(problem, context, std::max(2, sampling::blocks_for_row(problem)));
}

void sample_by_block(const SampleProblem& problem, const Context& context) {
  sampling::launch(problem, context, 1);
}

}  // namespace gemcut::cuda
