// A few of a row's tokens, in no order, of which each block of the team gets its own copy.
#pragma once

#include "cuda/sample/logits.cuh"

namespace gemcut::cuda::sampling {

inline constexpr int kShortlistRoom = kThreads;

struct Hit {
  Word word;
  Mass through;  ///< The token's measure, and that of all before it.
};

/// Lives in shared memory.
class Shortlist {
 public:
  /// Call it before the block's first barrier.
  __device__ void open() { own_size_ = 0; }

  __device__ void add(Word word) {
    const unsigned slot = atomicAdd(&own_size_, 1U);
    if (slot < kShortlistRoom) own_[slot] = word;
  }

  /// Lists what all threads have added, in place of the last list. Returns false if it doesn't fit.
  __device__ bool close(const Team& team, const Measure& weight_of) {
    team.sync();
    const int lane = lane_index();
    const unsigned own = lane < team.blocks() ? *team.in_block(&own_size_, lane) : 0;
    const unsigned size = warp_sum(own);
    unsigned place = thread_index();
    int block = 0;
    for (int before = 0; before < team.blocks() - 1; ++before) {
      const unsigned count = shuffle_from(own, before);
      if (block == before && place >= count) {
        place -= count;
        ++block;
      }
    }
    if (size <= kShortlistRoom && thread_index() < size) {
      const Word word = team.in_block(own_, block)[place];
      words_[thread_index()] = word;
      weights_[thread_index()] = weight_of(logit_in(word));
    }
    if (thread_index() == 0) size_ = static_cast<int>(size);
    team.sync();
    if (thread_index() == 0) open();
    __syncthreads();
    return size <= kShortlistRoom;
  }

  /// The measure of the words below `end`. Each warp works it out for itself.
  [[nodiscard]] __device__ Mass measure_below(Word end, bool counts) const {
    Sum sum;
#pragma unroll 4
    for (int i = lane_index(); i < size_; i += kWarpSize) {
      sum.mass += words_[i] < end ? measure_at(i, counts) : 0;
    }
    return sum.over_warp().mass;
  }

  /// The token that spans `goal`, which is less than the measure of all. In each round every warp
  /// tries one of its tokens that is still in question.
  __device__ Hit search(Mass goal, bool counts) {
    const int own = lane_index() * kWarps + warp_index();
    const Word word = own < size_ ? words_[own] : kLastWord;
    bool is_in_question = own < size_;
    for (int round = 0;; round ^= 1) {
      Trial trial{.first = 0, .last = kLastWord, .through = 0};
      if (const LaneMask lanes = lanes_where(is_in_question); lanes != 0) {
        // The list is nearly in the order of the indices, so each warp picks another lane.
        const int pick = __popc(lanes) * warp_index() / kWarps;
        const int lane = __ffs(lanes_where(is_in_question && count_lanes_below(lanes) == pick)) - 1;
        const int pivot = lane * kWarps + warp_index();
        const Word tried = words_[pivot];
        trial.through = measure_below(tried + 1, counts);
        if (goal >= trial.through) {
          trial.first = tried + 1;
        } else if (goal < trial.through - measure_at(pivot, counts)) {
          trial.last = tried - 1;
        } else {
          trial.first = trial.last = tried;
        }
      }
      if (lane_index() == 0) trials_[round][warp_index()] = trial;
      __syncthreads();
      trial = trials_[round][lane_index()];
      if (const LaneMask hits = lanes_where(trial.first == trial.last); hits != 0) {
        __syncthreads();
        return shuffle_from(Hit{trial.first, trial.through}, __ffs(hits) - 1);
      }
      const WordRange bounds = WordRange{trial.last, trial.first}.over_warp();
      is_in_question &= bounds.last <= word && word <= bounds.first;
    }
  }

 private:
  /// What a token says of the range of words that holds the answer.
  struct Trial {
    Word first;
    Word last;
    Mass through;
  };

  [[nodiscard]] __device__ Weight measure_at(int place, bool counts) const {
    return counts ? Weight{1} << kWeightBits : weights_[place];
  }

  Word own_[kShortlistRoom];
  Word words_[kShortlistRoom];
  Weight weights_[kShortlistRoom];
  Trial trials_[2][kWarps];  ///< By turns, so that a round takes one barrier.
  unsigned own_size_;
  int size_;
};

}  // namespace gemcut::cuda::sampling
