// A thread's share of a row. It is read from global memory once, as far as shared memory holds it.
#pragma once

#include "cuda/sample/formats.cuh"
#include "cuda/sample/team.cuh"
#include "cuda/teams.cuh"

namespace gemcut::cuda::sampling {

/// A float's bits, ordered as unsigned numbers from the highest down, and back.
__device__ __forceinline__ std::uint32_t folded(std::uint32_t bits) {
  return (bits >> 31) != 0 ? bits : bits ^ 0x7FFFFFFF;
}

__device__ __forceinline__ Word word_of(float logit, int index) {
  // The sum makes -0 into +0, and any NaN into one with no sign, which comes first.
  return Word{folded(bit_cast<std::uint32_t>(logit + 0.0F))} << 32 | static_cast<unsigned>(index);
}

__device__ __forceinline__ float logit_in(Word word) {
  return bit_cast<float>(folded(static_cast<std::uint32_t>(word >> 32)));
}

__device__ __forceinline__ int index_in(Word word) { return static_cast<int>(word); }

/// What a search adds up: each token's weight or, at a rate of zero, the same for all.
struct Measure {
  float best;
  float octaves_per_logit;

  __device__ Weight operator()(float logit) const {
    constexpr auto kBest = static_cast<float>(Weight{1} << kWeightBits);
    return __float2uint_rn(fast_exp2((best - logit) * -octaves_per_logit) * kBest);
  }
};

template <class Format>
class Logits {
  using Bits = typename Format::Bits;
  using Lanes = typename Format::Lanes;

 public:
  static constexpr int kPerPack = kPackSize<Bits>;

  /// Starts to load the share.
  __device__ Logits(const SampleProblem& problem, std::int64_t row, const Team& team, void* cache,
                    int cached_packs)
      : cache_(static_cast<Pack<Bits>*>(cache)) {
    const Bits* const start = static_cast<const Bits*>(problem.logits) + row * problem.row_stride;
    const int head = elements_before_pack(start, problem.length);
    const int all_packs = (problem.length - head) / kPerPack;
    const int share = (all_packs + team.blocks() - 1) >> (__ffs(team.blocks()) - 1);
    const int first_pack = min(team.block() * share, all_packs);
    packs_ = min(share, all_packs - first_pack);
    cached_ = min(packs_, cached_packs);
    first_index_ = head + first_pack * kPerPack;
    global_ = reinterpret_cast<const Pack<Bits>*>(start + first_index_);
    for (int pack = thread_index(); pack < cached_; pack += kThreads) {
      copy_async(cache_ + pack, global_ + pack);
    }

    // The few tokens before and after the packs go to one thread each.
    if (team.block() == 0 && thread_index() < problem.length - all_packs * kPerPack) {
      loose_index_ = thread_index() + (thread_index() < head ? 0 : all_packs * kPerPack);
      loose_logit_ = Format::as_float(start[loose_index_]);
    }
  }

  /// Must come first. Returns words with the highest and the lowest of this thread's logits.
  __device__ WordRange measure_range() {
    Lanes highest = Format::rounded_up(loose_index_ >= 0 ? loose_logit_ : -INFINITY);
    Lanes lowest = Format::rounded_up(loose_index_ >= 0 ? loose_logit_ : INFINITY);
    const auto include = [&](const Pack<Bits>& pack, int /*number*/) {
#pragma unroll
      for (const std::uint32_t word : pack.words) {
        highest = Format::greater(highest, bit_cast<Lanes>(word));
        lowest = Format::lesser(lowest, bit_cast<Lanes>(word));
      }
    };
    // The cache holds a whole number of rounds of all threads, or everything.
    for_each_loaded<kPacksInFlight>(
        cached_ + thread_index(), packs_, kThreads,
        [this](int pack) { return load(global_ + pack); }, include);
    await_copies();
#pragma unroll 2
    for (int pack = thread_index(); pack < cached_; pack += kThreads)
      include(load(cache_ + pack), pack);
    peak_ = Format::greatest(highest);
    return {word_of(peak_, 0), word_of(Format::least(lowest), 0)};
  }

  [[nodiscard]] __device__ float peak() const { return peak_; }

  /// Calls `visit(an array of logits)` for all, unless none reaches `lowest`.
  template <class Visit>
  __device__ void for_each_group(float lowest, const Visit& visit) const {
    if (peak_ < lowest) return;
    if (loose_index_ >= 0) {
      const float loose[1]{loose_logit_};
      visit(loose);
    }
    if (thread_index() >= packs_) return;
    Pack<Bits> next = load(address_of(thread_index()));
#pragma unroll 1
    for (int pack = thread_index() + kThreads; pack < packs_ + kThreads; pack += kThreads) {
      float logits[kPerPack];
#pragma unroll
      for (int i = 0; i < kPerPack; ++i) logits[i] = Format::as_float(next[i]);
      if (pack < packs_) next = load(address_of(pack));
      visit(logits);
    }
  }

  /// Calls `visit(word)` for the tokens in a range of logits. They should be few:
  /// a first loop, with no branch, only marks the packs that hold one.
  template <class Visit>
  __device__ void for_each_between(float low, float high, const Visit& visit) const {
    if (peak_ < low) return;
    const Lanes lows = Format::rounded_up(low);
    const Lanes highs = Format::rounded_down(high);
    const auto marks_in = [&](const Pack<Bits>& pack) {
      std::uint32_t marks = 0;  // Bit i for the first logit of word i, and 16 + i for a second.
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        marks |= Format::inside(bit_cast<Lanes>(pack.words[i]), lows, highs) & kFirstMarks << i;
      }
      return marks;
    };
    if (low <= loose_logit_ && loose_logit_ <= high && loose_index_ >= 0) {
      visit(word_of(loose_logit_, loose_index_));
    }
    for (int first = thread_index(); first < packs_; first += 32 * kThreads) {
      const int count = min(32, (packs_ - first + kThreads - 1) / kThreads);
      std::uint32_t marked = 0;
#pragma unroll 4
      for (int i = 0; i < count; ++i) {
        marked |= (marks_in(load(address_of(first + i * kThreads))) != 0 ? 1U : 0U) << i;
      }
      for (; marked != 0; marked &= marked - 1) {
        const int pack = first + (__ffs(marked) - 1) * kThreads;
        const Pack<Bits>* const address = address_of(pack);
        for (std::uint32_t marks = marks_in(load(address)); marks != 0; marks &= marks - 1) {
          const int mark = __ffs(marks) - 1;
          const int i = mark % 16 * (kPerPack / 4) + mark / 16;
          visit(word_of(Format::as_float(reinterpret_cast<const Bits*>(address)[i]),
                        first_index_ + pack * kPerPack + i));
        }
      }
    }
  }

  /// The index of this thread's first NaN, or -1 if it has none.
  [[nodiscard]] __device__ int first_nan() const {
    int index = isnan(loose_logit_) ? loose_index_ : -1;
#pragma unroll 1
    for (int pack = thread_index(); isnan(peak_) && pack < packs_; pack += kThreads) {
#pragma unroll 1
      for (int i = 0; i < kPerPack; ++i) {
        if (isnan(Format::as_float(reinterpret_cast<const Bits*>(address_of(pack))[i]))) {
          return static_cast<int>(min(static_cast<unsigned>(index),
                                      static_cast<unsigned>(first_index_ + pack * kPerPack + i)));
        }
      }
    }
    return index;
  }

 private:
  static constexpr std::uint32_t kFirstMarks = sizeof(Bits) == 2 ? 0x10001 : 1;

  /// Through a reference, the compiler would read it byte by byte.
  __device__ static Pack<Bits> load(const Pack<Bits>* address) {
    const uint4 words = *reinterpret_cast<const uint4*>(address);
    return {{words.x, words.y, words.z, words.w}};
  }

  [[nodiscard]] __device__ const Pack<Bits>* address_of(int pack) const {
    return (pack < cached_ ? cache_ : global_) + pack;
  }

  const Pack<Bits>* global_;
  Pack<Bits>* cache_;  ///< A thread reads only what it wrote.
  int packs_;
  int cached_;
  int first_index_;
  int loose_index_ = -1;
  float loose_logit_ = 0;
  float peak_ = 0;
};

}  // namespace gemcut::cuda::sampling
