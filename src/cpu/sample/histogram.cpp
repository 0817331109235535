// A row to a thread. A histogram over the logits' range says in which bin a search ends, and only
// that bin's tokens are put in order. Bins follow the logits' order, so this finds what a sort
// would.

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "core/scratch.h"
#include "cpu/sample/variants.h"
#include "cpu/sample/vector_kernels.h"
#include "cpu/workers.h"

namespace gemcut::cpu {
namespace {

/// Half of the L1 cache.
constexpr int kMaxBins = 2048;
constexpr int kTokensPerBin = 8;
/// Tokens that make a thread worth waking.
constexpr std::int64_t kSampleGrain = 16384;

struct Hit {
  Token token;
  Mass through;  ///< The token's measure, and that of all before it.
};

/// The token whose measure spans `goal`, which is less than that of all.
template <class Measure>
Hit search(std::span<Token> tokens, Mass before, Mass goal, const Measure& measure) {
  while (tokens.size() > 1) {
    const std::size_t half = tokens.size() / 2;
    std::ranges::nth_element(tokens, tokens.begin() + static_cast<std::ptrdiff_t>(half),
                             [](const Token& a, const Token& b) {
                               return a.logit != b.logit ? a.logit > b.logit : a.index < b.index;
                             });
    Mass middle = before;
    for (const Token& token : tokens.first(half)) middle += measure(token);
    if (goal < middle) {
      tokens = tokens.first(half);
    } else {
      tokens = tokens.subspan(half);
      before = middle;
    }
  }
  return {.token = tokens[0], .through = before + measure(tokens[0])};
}

class RowSampler {
 public:
  RowSampler(const SampleProblem& problem, Isa isa, Allocator& allocator)
      : problem_(problem),
        kernels_(SampleKernels::of(isa)),
        runs_(ceil_div<std::int64_t>(problem.length, kTokenRun)),
        bin_count_(std::clamp(problem.length / kTokensPerBin, 2, kMaxBins)),
        scratch_(allocator, [this](Scratch::Cutter& cutter) {
          logits_ = cutter.take<float>(runs_ * kTokenRun);
          peaks_ = cutter.take<float>(runs_);
          ordered_peaks_ = cutter.take<float>(runs_);
          bins_ = cutter.take<Mass>(bin_count_);
          tokens_ = cutter.take<Token>(problem_.length);
        }) {}

  std::int64_t sample(std::int64_t row) {
    if (kernels_.read(contiguous(row), problem_.dtype, problem_.length, logits_, peaks_)) {
      const float* const nan = std::find_if(logits_, logits_ + problem_.length,
                                            [](float logit) { return std::isnan(logit); });
      return nan - logits_;
    }
    const Draw draw = problem_.draw(row);
    const float* const top = std::max_element(peaks_, peaks_ + runs_);
    if (draw.takes_best(*top)) {
      return std::find(logits_ + (top - peaks_) * kTokenRun, logits_ + problem_.length, *top) -
             logits_;
    }
    row_ = {.logits = logits_,
            .peaks = {peaks_, static_cast<std::size_t>(runs_)},
            .best = *top,
            .octaves_per_logit = draw.octaves_per_logit};
    const float lowest = lowest_within(*top, draw.reach);
    return draw_from(draw.top_k > 0 ? kth_logit(draw.top_k, lowest) : lowest, draw);
  }

 private:
  /// A strided row is copied to the list of tokens, which is not yet in use.
  [[nodiscard]] const void* contiguous(std::int64_t row) const {
    return with_width(size_of(problem_.dtype), [&]<class Bits>(Bits) -> const void* {
      const Bits* const from =
          static_cast<const Bits*>(problem_.logits) + row * problem_.row_stride;
      if (problem_.step == 1) return from;
      auto* const copy = reinterpret_cast<std::byte*>(tokens_);
      for (std::int64_t i = 0; i < problem_.length; ++i) {
        std::memcpy(copy + i * sizeof(Bits), from + i * problem_.step, sizeof(Bits));
      }
      return copy;
    });
  }

  /// The k-th highest logit, or `lowest` if that is higher.
  float kth_logit(std::int32_t k, float lowest) {
    if (k <= runs_) {  // At least k tokens reach the k-th peak.
      std::copy_n(peaks_, runs_, ordered_peaks_);
      std::nth_element(ordered_peaks_, ordered_peaks_ + k - 1, ordered_peaks_ + runs_,
                       std::greater());
      lowest = std::max(lowest, ordered_peaks_[k - 1]);
    }
    clear_bins(lowest);
    kernels_.count_bins(row_, binning_, bins_);
    if (std::reduce(bins_, bins_ + bin_count_) < static_cast<Mass>(k)) return lowest;
    return find(k - 1, [](const Token&) { return 1; }).token.logit;
  }

  std::int32_t draw_from(float lowest, const Draw& draw) {
    const float least_kept = std::max(lowest, lowest_within(row_.best, draw.min_p_reach));
    const bool has_top_p = draw.top_p < 1;
    if (!has_top_p) lowest = least_kept;
    clear_bins(std::max(lowest, lowest_to_bin(has_top_p ? draw.top_p : draw.uniform)));
    Mass kept = kernels_.weigh_bins(row_, lowest, binning_, bins_);
    const auto weight = [](const Token& token) { return token.weight; };
    if (has_top_p) {
      const Hit last = find(draw.top_p_goal(kept), weight);
      kept = last.token.logit < least_kept ? kernels_.weigh(row_, least_kept) : last.through;
    }
    return find(draw.drawn_goal(kept), weight).token.index;
  }

  /// The tokens below this logit together weigh less than what remains after the first `share` of
  /// the weight. So a search for that share never ends among them. In a model's rows, nearly all
  /// tokens are below it.
  [[nodiscard]] float lowest_to_bin(double share) const {
    // A quarter of the bound leaves room for the rounding of weights.
    const auto octaves = static_cast<float>(2 - std::log2((1 - share) / problem_.length));
    return lowest_within(row_.best, std::min(octaves / row_.octaves_per_logit, FLT_MAX));
  }

  void clear_bins(float lowest) {
    binning_ = Binning::of(row_.best, lowest, bin_count_);
    std::fill_n(bins_, bin_count_, 0);
  }

  template <class Measure>
  [[nodiscard]] Hit find(Mass goal, const Measure& measure) const {
    int bin = 0;
    Mass before = 0;
    for (; before + bins_[bin] <= goal; ++bin) before += bins_[bin];
    const auto count = static_cast<std::size_t>(kernels_.collect(row_, binning_, bin, tokens_));
    return search({tokens_, count}, before, goal, measure);
  }

  const SampleProblem& problem_;
  const SampleKernels& kernels_;
  std::int64_t runs_;
  int bin_count_;
  LogitRow row_{};
  Binning binning_{};
  float* logits_ = nullptr;
  float* peaks_ = nullptr;
  float* ordered_peaks_ = nullptr;
  Mass* bins_ = nullptr;
  Token* tokens_ = nullptr;
  Scratch scratch_;
};

}  // namespace

void sample_by_histogram(const SampleProblem& problem, const Context& context) {
  const Workers workers = Workers(context).at_most(
      std::min(problem.rows, problem.rows * (problem.length + kTokenRun) / kSampleGrain));
  Dealer rows(problem.rows, workers);
  workers.run([&](int worker) {
    RowSampler sampler(problem, isa_for(context), workers.allocator());
    rows.drain(worker, [&](std::int64_t row) {
      problem.tokens[row * problem.token_step] = sampler.sample(row);
    });
  });
}

}  // namespace gemcut::cpu
