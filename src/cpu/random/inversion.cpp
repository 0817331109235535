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
[[gnu::noinline]] void continue_sums(Sum total, const Real* weights, int count, Sum* sums) {
  for (int i = 0; i < count; ++i) sums[i] = total += weights[i];
}

/// Calls `use(row, its sums)` for each row. Those go to `room(row)`. Short rows are read together.
template <class Real, class Room, class Use>
void add_up(WeightReader<Real>& reader, Range rows, std::int64_t length, const Room& room,
            const Use& use) {
  const Real* weights = nullptr;
  std::int64_t held = 0;
  for (std::int64_t row = rows.begin; row < rows.end; ++row) {
    const std::span sums(room(row), length);
    for (std::int64_t done = 0, count = 0; done < length; done += count) {
      if (held == 0) {
        held = std::min<std::int64_t>(kDrawBlock, (rows.end - row) * length - done);
        weights = reader.read(row * length + done, static_cast<int>(held));
      }
      count = std::min(held, length - done);
      continue_sums(done > 0 ? sums[done - 1] : 0, weights, static_cast<int>(count), &sums[done]);
      weights += count;
      held -= count;
    }
    use(row, sums);
  }
}

template <class Sum>
void search_each(std::span<const Sum> sums, const Sum* uniforms, const Rows& indices,
                 std::int64_t row) {
  for (std::int64_t draw = 0; draw < indices.length; ++draw) {
    const Sum uniform = uniforms[row * indices.length + draw];
    const auto is_below = [&](Sum sum) { return sum / sums.back() < uniform; };
    // Counting has no branches to mispredict.
    indices.elements<std::int64_t>()[indices.offset(row) + draw * indices.step] =
        sums.size() <= 8
            ? std::count_if(sums.begin(), sums.end() - 1, is_below)
            : std::partition_point(sums.begin(), sums.end() - 1, is_below) - sums.begin();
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
  // Workers that reuse their sums must not share a cache line.
  const std::int64_t pitch = has_few_draws ? length + 32 : length;
  Sum* sums = nullptr;
  Sum* uniforms = nullptr;
  void* positions = nullptr;
  const Scratch scratch(workers.allocator(), [&](Scratch::Cutter& cutter) {
    sums = cutter.take<Sum>(batch * pitch);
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
      add_up(
          reader, adders.share(worker, rows), length, [&](auto) { return sums + worker * pitch; },
          [&](auto row, auto own) { search_each<Sum>(own, uniforms, problem.indices, row); });
    });
  }
  for (std::int64_t first = 0; first < rows; first += batch) {
    const std::int64_t count = std::min(batch, rows - first);
    adders.run([&](int worker) {
      WeightReader<Real> reader(problem, kernels);
      const Range share = adders.share(worker, count);
      add_up(
          reader, {first + share.begin, first + share.end}, length,
          [&](auto row) { return sums + (row - first) * length; },
          [](auto /*row*/, auto own) {
            for (const Sum total = own.back(); Sum& sum : own) sum /= total;
          });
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
