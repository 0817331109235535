// Draws with replacement: each uniform number is looked up among its row's running sums.

#include <algorithm>

#include "core/scratch.h"
#include "cpu/copy_rows.h"
#include "cpu/random/variants.h"
#include "cpu/random/weights.h"
#include "cpu/random/word_stream.h"
#include "cpu/sets/variants.h"

namespace gemcut::cpu {
namespace {

constexpr std::int64_t kGrain = 1 << 15;
constexpr std::int64_t kCachedSums = 1 << 16;

/// Adds from left to right, as PyTorch does, since any other order would round differently. It is
/// not inlined, so that the total stays in a register.
template <class Real, class Sum>
[[gnu::noinline]] Sum continue_sums(Sum total, const Real* weights, int count, Sum* sums) {
  for (int i = 0; i < count; ++i) sums[i] = total += weights[i];
  return total;
}

template <class Real, class Sum>
void add_up(WeightReader<Real>& reader, std::int64_t first, std::span<Sum> sums) {
  Sum total = 0;
  for (std::int64_t done = 0; done < std::ssize(sums); done += kDrawBlock) {
    const auto count =
        static_cast<int>(std::min<std::int64_t>(kDrawBlock, std::ssize(sums) - done));
    total = continue_sums(total, reader.read(first + done, count), count, &sums[done]);
  }
}

template <class Sum>
void search_each(std::span<const Sum> sums, const Sum* uniforms, const Rows& indices,
                 std::int64_t row) {
  for (std::int64_t draw = 0; draw < indices.length; ++draw) {
    const Sum uniform = uniforms[row * indices.length + draw];
    const auto is_below = [&](Sum sum) { return sum / sums.back() < uniform; };
    indices.elements<std::int64_t>()[indices.offset(row) + draw * indices.step] =
        std::partition_point(sums.begin(), sums.end() - 1, is_below) - sums.begin();
  }
}

/// A sum is at least the uniform number exactly when it is at least this.
template <class Sum>
Sum rounded_up(double uniform) {
  const auto nearest = static_cast<Sum>(uniform);
  if constexpr (sizeof(Sum) == 8) {
    return nearest;
  } else {
    return same_bits<float>(same_bits<std::uint32_t>(nearest) + (nearest < uniform ? 1 : 0));
  }
}

template <class Real, class Sum>
void invert(const MultinomialProblem& problem, const Context& context) {
  const RandomKernels& kernels = RandomKernels::of(isa_for(context));
  const Workers workers(context);
  const std::int64_t rows = problem.weights.count;
  const std::int64_t length = problem.weights.length;
  const std::int64_t draws = rows * problem.draws();
  const bool is_packed = problem.indices.is_packed();
  // For so few draws it pays to divide only the sums that their searches meet.
  const bool has_few_draws = problem.draws() <= 4 + length / 256;
  const Workers adders = workers.at_most(std::min(rows, rows * length / kGrain));
  // Sums are made for a batch of rows at a time, and searched while they are in the cache.
  const std::int64_t batch =
      std::min(rows, adders.size() * (has_few_draws ? 1 : ceil_div(kCachedSums, length)));
  Sum* sums = nullptr;
  Sum* uniforms = nullptr;
  void* positions = nullptr;
  const Scratch scratch(workers.allocator(), [&](Scratch::Cutter& cutter) {
    sums = cutter.take<Sum>(batch * length);
    uniforms = cutter.take<Sum>(draws);
    positions = is_packed ? problem.indices.data : cutter.take<std::int64_t>(draws);
  });

  draw_pairs(problem.state, kernels, draws, workers.at_most(draws / kGrain),
             [&](std::int64_t first, int count, const std::uint32_t* pairs) {
               for (int i = 0; i < count; ++i) {
                 uniforms[first + i] = rounded_up<Sum>(uniform_from(pairs + 2 * i));
               }
             });

  if (has_few_draws) {
    return adders.run([&](int worker) {
      WeightReader<Real> reader(problem, kernels);
      const std::span own(sums + worker * length, length);
      const Range share = adders.share(worker, rows);
      for (std::int64_t row = share.begin; row < share.end; ++row) {
        add_up(reader, row * length, own);
        search_each<Sum>(own, uniforms, problem.indices, row);
      }
    });
  }
  for (std::int64_t first = 0; first < rows; first += batch) {
    const std::int64_t count = std::min(batch, rows - first);
    adders.run([&](int worker) {
      WeightReader<Real> reader(problem, kernels);
      const Range share = adders.share(worker, count);
      for (std::int64_t row = share.begin; row < share.end; ++row) {
        const std::span own(sums + row * length, length);
        add_up(reader, (first + row) * length, own);
        for (const Sum total = own.back(); Sum& sum : own) sum /= total;
      }
    });
    run_best_variant(
        SearchProblem{.codec = KeyCodec::of(dtype_of<Sum>(), false),
                      .width = sizeof(Sum),
                      .rows = count,
                      .length = length,
                      .queries = problem.draws(),
                      .boundaries = sums,
                      .values = uniforms + first * problem.draws(),
                      .positions = static_cast<std::int64_t*>(positions) + first * problem.draws()},
        context);
  }
  if (is_packed) return;
  copy_rows(Rows::packed(positions, 8, rows, problem.draws()), problem.indices, workers);
}

}  // namespace

void draw_by_inversion(const MultinomialProblem& problem, const Context& context) {
  if (!problem.sums_in_float64) return invert<float, float>(problem, context);
  with_real(problem.dtype, [&]<class Real>(Real) { invert<Real, double>(problem, context); });
}

}  // namespace gemcut::cpu
