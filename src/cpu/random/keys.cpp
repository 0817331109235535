// Keyed draws in which every key is worked out, and the select family finds the winners.

#include <vector>

#include "core/scratch.h"
#include "cpu/copy_rows.h"
#include "cpu/random/variants.h"
#include "cpu/random/weights.h"
#include "cpu/random/word_stream.h"
#include "cpu/select/variants.h"

namespace gemcut::cpu {
namespace {

constexpr std::int64_t kKeyGrain = 8192;
/// A call of PyTorch's top-k costs as much as this many keys in it.
constexpr std::int64_t kCallCost = 512;

template <class Real>
void make_keys(const MultinomialProblem& problem, const Context& context, Real* keys) {
  const RandomKernels& kernels = RandomKernels::of(isa_for(context));
  const std::int64_t size = problem.weights.count * problem.weights.length;
  draw_pairs(problem.state, kernels, size, Workers(context).at_most(size / kKeyGrain),
             [&](std::int64_t first, int count, const std::uint32_t* pairs) {
               Real* const own = keys + first;
               if constexpr (sizeof(Real) == 4) {
                 kernels.make_exponentials(pairs, count, 1, own);
               } else {
                 for (int i = 0; i < count; ++i) own[i] = exponential_from(pairs + 2 * i);
               }
               WeightReader<Real> reader(problem, kernels);
               const Real* const weights = reader.read(first, count);
               const Real zero_key = problem.zero_key;
               const auto finish = [&](auto dtype) {
                 for (int i = 0; i < count; ++i)
                   own[i] = exponential_key(weights[i], own[i], dtype);
                 for (int i = 0; i < count; ++i) own[i] = weights[i] == 0 ? zero_key : own[i];
               };
               if (size_of(problem.key_dtype) == 2) return finish(problem.key_dtype);
               finish(std::integral_constant<DType, DType::float32>());
             });
}

template <class Real>
void hand_over(const MultinomialProblem& problem, const Rows& keys, const Rows& indices) {
  (*problem.topk)(matrix_of(keys, dtype_of<Real>(), {}), matrix_of(indices, DType::int64, {}));
}

/// Has PyTorch's top-k redo the rows whose `best` keys hold a tie.
template <class Real>
void hand_over_ties(const MultinomialProblem& problem, const Rows& keys, const Rows& best) {
  std::vector<std::int64_t> tied;
  for (std::int64_t row = 0; row < keys.count; ++row) {
    const std::span own(best.elements<Real>() + row * best.length, best.length);
    if (std::ranges::adjacent_find(own) == own.end()) continue;
    tied.push_back(row);
    // PyTorch's order of ties depends on the losing keys too, so those must be exactly the ones
    // that it would have made.
    if (problem.zero_key == 0 || own[problem.draws() - 1] <= 0) continue;
    Real* const start = keys.elements<Real>() + keys.offset(row);
    for (std::int64_t i = 0; i < keys.length; ++i) {
      start[i * keys.step] = std::max(start[i * keys.step], Real{0});
    }
  }
  if (std::ssize(tied) * (keys.length + kCallCost) > keys.count * keys.length) {
    return hand_over<Real>(problem, keys, problem.indices);
  }
  for (const std::int64_t row : tied)
    hand_over<Real>(problem, keys.only(row), problem.indices.only(row));
}

template <class Real>
void draw_rows(const MultinomialProblem& problem, const Context& context) {
  const Rows& indices = problem.indices;
  const std::int64_t draws = problem.draws();
  // The best loser shows whether the last winner ties.
  const std::int64_t kept = std::min(draws + 1, problem.weights.length);
  const bool hands_all_over = problem.zero_key == 0 && expects_ties(problem);
  const std::int64_t kept_in_all =
      problem.topk != nullptr && !hands_all_over ? indices.count * kept : 0;
  Rows keys = problem.weights;
  keys.width = sizeof(Real);
  Rows best = Rows::packed(nullptr, sizeof(Real), keys.count, kept);
  Rows positions = Rows::packed(nullptr, 8, keys.count, kept);
  const Scratch scratch(Workers(context).allocator(), [&](Scratch::Cutter& cutter) {
    keys.data = cutter.take<Real>(keys.count * keys.length);
    best.data = cutter.take<Real>(kept_in_all);
    positions.data = cutter.take<std::int64_t>(kept_in_all);
  });
  make_keys(problem, context, keys.elements<Real>());
  if (hands_all_over) return hand_over<Real>(problem, keys, indices);
  run_best_variant(
      SelectProblem{.codec = KeyCodec::of(dtype_of<Real>(), true),
                    .question = {.dtype = dtype_of<Real>(), .answers = best ? kept : draws},
                    .keys = keys,
                    .values = best,
                    .indices = best ? positions : indices},
      context);
  if (!best) return;
  positions.length = draws;
  copy_rows(positions, indices, Workers(context));
  hand_over_ties<Real>(problem, keys, best);
}

}  // namespace

// The winners' keys lie within a few powers of two, so this is the birthday problem.
bool expects_ties(const MultinomialProblem& problem) {
  const int fraction_bits =
      std::countr_zero<std::uint64_t>(KeyCodec::of(problem.key_dtype, false).max_magnitude);
  return problem.topk != nullptr && 2 * (bit_width(problem.draws()) - 1) > fraction_bits + 4;
}

void draw_by_keys(const MultinomialProblem& problem, const Context& context) {
  with_real(problem.dtype, [&]<class Real>(Real) { draw_rows<Real>(problem, context); });
}

}  // namespace gemcut::cpu
