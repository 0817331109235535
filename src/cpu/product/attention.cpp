// A task is a few queries of the heads that share their keys, so those are read once for all. It
// makes one strip of scores, which stays in the cache, and multiplies that by the values.
//
// The strip gives each query its true greatest score. An invariant problem then takes the keys
// strictly in turn, and a hidden key adds an exact zero wherever it stands.

#include <algorithm>
#include <numeric>

#include "cpu/product/variants.h"
#include "cpu/workers.h"

namespace gemcut::cpu {
namespace {

/// Stock scores a few queries by dot products, which round less than its tiles do.
float least_large_score(const AttentionProblem& problem) {
  return problem.query_count <= 4 || problem.is_invariant ? 5 : 16;
}

struct Strip {
  std::int64_t batch;
  std::int64_t group;
  Range heads;
  Range queries;

  [[nodiscard]] std::int64_t rows() const { return heads.size() * queries.size(); }
};

class Attender {
 public:
  Attender(const AttentionProblem& problem, Method method, std::int64_t rows, Isa isa,
           Allocator& allocator)
      : problem_(problem),
        dtype_(problem.queries.dtype),
        kernels_(ProductKernels::of(isa)),
        scorer_(method, Pairing::product, dtype_, {rows, problem.key_count, problem.key_size}, isa),
        mixer_(problem.is_invariant ? Method::unbroken : Method::outer, Pairing::product, dtype_,
               {rows, problem.value_size, problem.key_count}, isa),
        mover_(dtype_, dtype_, isa),
        stager_(dtype_, DType::float32, isa),
        mask_stager_(problem.mask.dtype, DType::float32, isa),
        scores_{nullptr, pitch_for(problem.key_count)},
        sums_{nullptr, pitch_for(problem.value_size)},
        scratch_(allocator, [&](Scratch::Cutter& cutter) {
          scorer_.take_buffers(cutter);
          mixer_.take_buffers(cutter);
          queries_ = cutter.take<std::byte>(rows * problem.key_size * size_of(dtype_));
          scores_.data = cutter.take<float>(rows * scores_.pitch);
          sums_.data = cutter.take<float>(rows * sums_.pitch);
          mask_ = cutter.take<float>(problem.mask.data != nullptr ? scores_.pitch : 0);
          scales_ = cutter.take<float>(rows);
          wide_sums_ = cutter.take<double>(problem.value_size);
        }) {}

  void attend(const Strip& strip) {
    const std::int64_t count = strip.queries.size();
    const std::int64_t keys = keys_seen_by(strip.queries.end - 1);
    const Matrix queries{queries_, dtype_, problem_.key_size, 1};
    for_each_head(strip, problem_.queries, [&](std::int64_t row, const Matrix& own) {
      mover_.read(own.data, patch_of(own, count, problem_.key_size), queries.from(row, 0).data,
                  problem_.key_size);
    });
    const auto of_group = [&](const Heads& heads) {
      return heads.moved(heads.offset(strip.batch, strip.group));
    };
    scorer_.multiply(queries, of_group(problem_.keys).transposed(),
                     {strip.rows(), keys, problem_.key_size}, scores_);
    for (std::int64_t query = 0; query < count; ++query) {
      for (std::int64_t head = 0; head < strip.heads.size(); ++head) {
        weigh(strip.batch, strip.heads.begin + head, strip.queries.begin + query,
              head * count + query, keys);
      }
    }
    // One chain of float32 sums would be less accurate than stock's float32 result.
    if (problem_.is_invariant && dtype_ == DType::float32) {
      for (std::int64_t row = 0; row < strip.rows(); ++row)
        mix_widely(row, of_group(problem_.values), keys);
    } else {
      mixer_.multiply(scores_.matrix(), of_group(problem_.values),
                      {strip.rows(), problem_.value_size, keys}, sums_);
    }
    for (std::int64_t row = 0; row < strip.rows(); ++row)
      kernels_.blend(sums_.row(row), scales_[row], nullptr, 0, problem_.value_size);
    for_each_head(strip, problem_.output, [&](std::int64_t row, const Matrix& own) {
      stager_.write(own.data, patch_of(own, count, problem_.value_size), sums_.row(row),
                    sums_.pitch);
    });
  }

 private:
  [[nodiscard]] std::int64_t keys_seen_by(std::int64_t query) const {
    return problem_.is_causal ? std::min(problem_.earlier_keys + query + 1, problem_.key_count)
                              : problem_.key_count;
  }

  /// Calls `visit(the head's first row in the strip, its matrix from the first query on)`.
  template <class Visit>
  static void for_each_head(const Strip& strip, const Heads& heads, const Visit& visit) {
    for (std::int64_t head = strip.heads.begin; head < strip.heads.end; ++head) {
      visit((head - strip.heads.begin) * strip.queries.size(),
            heads.moved(heads.offset(strip.batch, head, strip.queries.begin)));
    }
  }

  void weigh(std::int64_t batch, std::int64_t head, std::int64_t query, std::int64_t row,
             std::int64_t keys) {
    const std::int64_t seen = keys_seen_by(query);
    const Heads& mask = problem_.mask;
    const Matrix own = mask.moved(mask.offset(batch, head, query));
    if (mask_ != nullptr &&
        std::exchange(held_mask_, {own.data, seen}) != std::pair(own.data, seen))
      mask_stager_.read(own.data, patch_of(own, 1, seen), mask_, seen);
    float* const weights = scores_.row(row);
    float scale = problem_.scale;
    if (problem_.cap != 0)
      kernels_.squash(weights, std::exchange(scale, problem_.cap) / problem_.cap, seen);
    // Among a few keys the greatest score may be small by chance, though its terms are large.
    const bool may_rescore = dtype_ == DType::float32 && problem_.cap == 0;
    const bool looks_at_each = may_rescore && seen <= 16 && !problem_.is_invariant;
    float size = 0;
    for (std::int64_t key = 0; looks_at_each && key < seen; ++key)
      size = std::max(size, std::abs(weights[key] * scale));
    auto [center, sum] =
        kernels_.exponentiate({weights, seen, scale, mask_, mask.dtype == DType::boolean});
    std::fill(weights + seen, weights + keys, 0);
    if (problem_.is_invariant)
      sum = static_cast<float>(std::accumulate(weights, weights + seen, 0.0));
    size = std::max(size, std::abs(center));
    if (may_rescore && size >= least_large_score(problem_) && size < AttentionProblem::kVastScore &&
        !std::isnan(sum))
      sum = rescore_leaders(batch, head, row, seen, {center, sum});
    if (sum == 0) sum = 1;
    scales_[row] = 1 / sum;
    const Heads& log_sums = problem_.log_sums;
    if (log_sums.data != nullptr)
      log_sums.elements<float>()[log_sums.offset(batch, head, query)] = center + std::log(sum);
  }

  /// The roundings of a large score are many units of a float32 result. Only a few keys then have
  /// much weight, so those are scored again in float64. Returns the new sum of the weights.
  [[nodiscard]] float rescore_leaders(std::int64_t batch, std::int64_t head, std::int64_t row,
                                      std::int64_t seen, Denominator old) const {
    const Heads& keys = problem_.keys;
    const std::int64_t size = problem_.key_size;
    const float* const query = reinterpret_cast<const float*>(queries_) + row * size;
    const bool adds_mask = mask_ != nullptr && problem_.mask.dtype != DType::boolean;
    float* const weights = scores_.row(row);
    // The greatest weight is one, and at most 32 others pass this.
    const float least = std::max(old.sum - 1, 0x1p-20F) / 32;
    double sum = old.sum;
    for (std::int64_t key = 0; key < seen; ++key) {
      if (weights[key] <= least) continue;
      const float* const own =
          keys.elements<float>() + keys.offset(batch, head / problem_.group_size, key);
      const double product =
          std::transform_reduce(query, query + size, 0.0, std::plus(), [&](const float& each) {
            return double{each} * own[(&each - query) * keys.column_step];
          });
      const double score = product * problem_.scale + (adds_mask ? mask_[key] : 0);
      sum -= std::exchange(weights[key], static_cast<float>(std::exp(score - old.center)));
      sum += weights[key];
    }
    return static_cast<float>(sum);
  }

  void mix_widely(std::int64_t row, const Matrix& values, std::int64_t keys) const {
    const std::int64_t size = problem_.value_size;
    double* __restrict const sums = wide_sums_;
    std::fill_n(sums, size, 0);
    for (std::int64_t key = 0; key < keys; ++key) {
      const double weight = scores_.row(row)[key];
      const float* const own = values.elements<float>() + key * values.row_step;
      for (std::int64_t i = 0; i < size; ++i) sums[i] += weight * own[i * values.column_step];
    }
    std::transform(sums, sums + size, sums_.row(row),
                   [](double sum) { return static_cast<float>(sum); });
  }

  const AttentionProblem& problem_;
  DType dtype_;
  const ProductKernels& kernels_;
  Multiplier scorer_;
  Multiplier mixer_;
  Stager mover_;
  Stager stager_;
  Stager mask_stager_;
  std::byte* queries_ = nullptr;
  Sums scores_;
  Sums sums_;
  float* mask_ = nullptr;
  std::pair<std::byte*, std::int64_t> held_mask_;
  float* scales_ = nullptr;
  double* wide_sums_ = nullptr;
  Scratch scratch_;
};

}  // namespace

void attend_in_strips(const AttentionProblem& problem, Method method, const Context& context) {
  constexpr std::int64_t kStripScores = 192 << 10;
  const std::int64_t groups = problem.batches * problem.groups;
  const double cost = static_cast<double>(groups * (problem.group_size * problem.query_count + 4)) *
                      static_cast<double>(problem.key_count + 16) *
                      static_cast<double>(problem.key_size + problem.value_size);
  const Workers workers =
      Workers(context).at_most(static_cast<std::int64_t>(std::min(cost / kProductGrain, 1e6)));
  const auto most_rows = std::clamp<std::int64_t>(kStripScores / problem.key_count, 6, 96);
  // A causal strip also scores some keys that its first queries don't see.
  // Other strips are cut further if the heads are too few for the workers.
  const std::int64_t even_queries = std::max<std::int64_t>(
      ceil_div(problem.query_count,
               ceil_div<std::int64_t>(workers.size(), groups * problem.group_size)),
      6);
  const std::int64_t most_queries = std::clamp<std::int64_t>(most_rows / problem.group_size, 1,
                                                             problem.is_causal ? 48 : even_queries);
  const std::int64_t query_parts = ceil_div(problem.query_count, most_queries);
  const std::int64_t queries = std::min(most_queries, problem.query_count);
  const std::int64_t heads = std::min(
      most_rows / queries,
      ceil_div(problem.group_size, ceil_div<std::int64_t>(workers.size(), groups * query_parts)));
  const std::int64_t head_parts = ceil_div(problem.group_size, heads);

  const std::int64_t tasks = groups * query_parts * head_parts;
  const Workers busy = workers.at_most(tasks);
  Dealer dealer(tasks, busy);
  busy.run([&](int worker) {
    Attender attender(problem, method, heads * queries, isa_for(context), workers.allocator());
    dealer.drain(worker, [&](std::int64_t task) {
      const std::int64_t group = task / head_parts / query_parts;
      const std::int64_t first_head = group % problem.groups * problem.group_size;
      const std::int64_t head = task % head_parts * heads;
      // The longest causal strips come first, so that workers end together.
      const std::int64_t query = (query_parts - 1 - task / head_parts % query_parts) * queries;
      attender.attend({group / problem.groups,
                       group % problem.groups,
                       {first_head + head, first_head + std::min(head + heads, problem.group_size)},
                       {query, std::min(query + queries, problem.query_count)}});
    });
  });
}

}  // namespace gemcut::cpu
