// Routing has a few hundred scores for a token, beside the millions of weights of its experts, so
// it is plain code in float64.

#include <numeric>
#include <span>
#include <vector>

#include "cpu/fused/kernels.h"
#include "cpu/product/multiplier.h"
#include "cpu/workers.h"

namespace gemcut::cpu {
namespace {

/// Puts the best `count` of the places first, in order.
void rank_by(const std::vector<double>& merits, std::span<std::int64_t> places,
             std::int64_t count) {
  std::partial_sort(places.begin(), places.begin() + count, places.end(),
                    [&](std::int64_t a, std::int64_t b) {
                      if (merits[a] > merits[b]) return true;
                      if (merits[a] < merits[b]) return false;
                      const bool is_nan = std::isnan(merits[a]);
                      return is_nan == std::isnan(merits[b]) ? a < b : is_nan;
                    });
}

class Chooser {
 public:
  Chooser(std::int64_t experts, const RouteOptions& options, const std::vector<float>& bias)
      : options_(options),
        bias_(bias),
        scores_(experts),
        merits_(experts),
        group_merits_(options.groups),
        groups_(options.groups) {}

  /// The best `count` experts come first.
  const std::vector<std::int64_t>& choose(const std::vector<float>& logits, std::int64_t count) {
    score(logits);
    std::ranges::transform(scores_, bias_, merits_.begin(), std::plus());
    places_.resize(scores_.size());
    std::iota(places_.begin(), places_.end(), 0);
    if (options_.kept_groups < options_.groups) keep_best_groups();
    rank_by(merits_, places_, count);
    return places_;
  }

  [[nodiscard]] double score_of(std::int64_t expert) const { return scores_[expert]; }

 private:
  void score(const std::vector<float>& logits) {
    if (options_.scoring == Scoring::sigmoid) {
      std::ranges::transform(logits, scores_.begin(),
                             [](double logit) { return 1 / (1 + std::exp(-logit)); });
      return;
    }
    const double center = std::ranges::max(logits);
    std::ranges::transform(logits, scores_.begin(),
                           [=](double logit) { return std::exp(logit - center); });
    const double total = std::accumulate(scores_.begin(), scores_.end(), 0.0);
    for (double& each : scores_) each /= total;
  }

  void keep_best_groups() {
    const std::int64_t size = std::ssize(places_) / options_.groups;
    for (std::int64_t group = 0; group < options_.groups; ++group) {
      const std::span own = std::span(places_).subspan(group * size, size);
      rank_by(merits_, own, options_.group_leaders);
      group_merits_[group] = 0;
      for (const std::int64_t leader : own.first(options_.group_leaders))
        group_merits_[group] += merits_[leader];
    }
    std::iota(groups_.begin(), groups_.end(), 0);
    rank_by(group_merits_, groups_, options_.kept_groups);
    places_.resize(options_.kept_groups * size);
    for (std::int64_t i = 0; i < std::ssize(places_); ++i)
      places_[i] = groups_[i / size] * size + i % size;
  }

  const RouteOptions& options_;
  const std::vector<float>& bias_;
  std::vector<double> scores_;
  std::vector<double> merits_;
  std::vector<double> group_merits_;
  std::vector<std::int64_t> groups_;
  std::vector<std::int64_t> places_;
};

}  // namespace

void route(const View& logits, const View& choices, const View& shares, const RouteOptions& options,
           const Context& context) {
  constexpr std::int64_t kGrain = 1024;
  const std::int64_t tokens = logits.sizes()[0];
  const std::int64_t experts = logits.sizes()[1];
  const std::int64_t count = choices.sizes()[1];
  const Isa isa = isa_for(context);
  std::vector<float> bias(experts);
  if (options.bias) {
    Stager(options.bias->dtype(), DType::float32, isa)
        .read(options.bias->data(), {experts, options.bias->strides()[0], 1, 0}, bias.data(),
              experts);
  }
  const Workers workers = Workers(context).at_most(std::min(tokens, tokens * experts / kGrain));
  workers.run([&](int worker) {
    const Stager stager(logits.dtype(), DType::float32, isa);
    Chooser chooser(experts, options, bias);
    std::vector<float> line(experts);
    const Range own = workers.share(worker, tokens);
    for (std::int64_t token = own.begin; token < own.end; ++token) {
      const Matrix row = Matrix::of(logits).from(token, 0);
      stager.read(row.data, patch_of(row, 1, experts), line.data(), experts);
      const std::span best = std::span(chooser.choose(line, count)).first(count);
      double total = 0;
      for (const std::int64_t expert : best) total += chooser.score_of(expert);
      // Sigmoids may all be zero.
      const double scale = options.normalizes ? options.scale / (total + 1e-20) : options.scale;
      for (std::int64_t i = 0; i < count; ++i) {
        *Matrix::of(choices).from(token, i).elements<std::int64_t>() = best[i];
        store_number(Matrix::of(shares).from(token, i).data, shares.dtype(), 0,
                     chooser.score_of(best[i]) * scale);
      }
    }
  });
}

}  // namespace gemcut::cpu
