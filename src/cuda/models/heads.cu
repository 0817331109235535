// A team of lanes takes one head of one token, with a chunk each. The head passes through shared
// memory, where each element finds its partner in the rotation.

#include "cuda/fused/norms.cuh"
#include "cuda/models/kernels.h"

namespace gemcut::cuda {
namespace {

constexpr int kThreads = 128;

struct Placing {
  PlacingProblem problem;
  NormLines norms[2];  ///< Of queries and of keys.
  bool has_norms[2];
  int team_bits;
  /// A token's heads, padded so that no warp has two kinds of them.
  std::int64_t query_slots;
  std::int64_t key_slots;
  Divisor<std::int64_t> slots;
  Divisor<std::int64_t> tokens;
};

__global__ __launch_bounds__(kThreads) void place_each(const __grid_constant__ Placing all) {
  // Chunks are an odd number of words apart, so that lanes meet different banks.
  __shared__ float staged[kThreads][kChunk + 1];
  admit_next_kernel();
  const PlacingProblem& problem = all.problem;
  const int team = 1 << all.team_bits;
  const int member = thread_index() & (team - 1);
  std::int64_t batch = thread_in_grid() >> all.team_bits;
  std::int64_t head = all.slots.divide(batch);
  const std::int64_t token = all.tokens.divide(batch);
  const int kind = head < all.query_slots ? 0 : head < all.query_slots + all.key_slots ? 1 : 2;
  if (kind > 0) head -= all.query_slots + (kind - 1) * all.key_slots;
  const bool is_real =
      batch < problem.batches && head < (kind == 0 ? problem.heads : problem.groups);
  const auto line_of = [&](const Heads& heads, std::int64_t row, std::int64_t length) {
    return Line{heads.data, heads.dtype, heads.column_step, heads.offset(batch, head, row),
                is_real ? length : 0};
  };
  const Line input = line_of(kind == 0   ? problem.queries
                             : kind == 1 ? problem.keys
                                         : problem.values,
                             token, problem.size);
  const History& cache = problem.history != nullptr ? *problem.history : problem.cache;
  const Line output = kind == 0 || cache.keys.data == nullptr
                          ? input
                          : line_of(kind == 1 ? cache.keys : cache.values,
                                    cache.earlier_keys + token, problem.size);
  const int first = member * kChunk;
  const int turned = kind < 2 ? static_cast<int>(problem.turned) : 0;
  await_previous_kernel();

  const Fetched own_bits = input.fetch(first);
  const Fetched cosine_bits = line_of(problem.cosines, token, turned).fetch(first);
  const Chunk sines = line_of(problem.sines, token, turned).fetch(first).numbers();
  const Chunk cosines = cosine_bits.numbers();
  Chunk own = own_bits.numbers();
  if (kind < 2 && all.has_norms[kind]) {
    standardize_row(
        all.norms[kind], input.until(problem.size), team, true, [&](std::int64_t) { return own; },
        [&](std::int64_t, const Chunk&, const Chunk& normed) { own = normed; });
  }
#pragma unroll
  for (int i = 0; i < kChunk; ++i) staged[thread_index()][i] = own.of[i];
  sync_warp();
  const bool has_halves = problem.pairs == RotaryPairs::halves;
  const int gap = has_halves ? turned / 2 : 1;
#pragma unroll
  for (int i = 0; i < kChunk; ++i) {
    if (first + i >= turned) break;
    const bool leads = has_halves ? first + i < gap : i % 2 == 0;
    const unsigned other = first + i + (leads ? gap : -gap);
    const float partner = staged[thread_index() - member + other / kChunk][other % kChunk];
    own.of[i] = fmaf(own.of[i], cosines.of[i], (leads ? -partner : partner) * sines.of[i]);
  }
  output.store(first, own);
}

}  // namespace

void place_heads(const PlacingProblem& problem, const Context& context) {
  const int team = power_of_two_for(ceil_div(problem.size, kChunk), kMostHeadSize / kChunk);
  const auto lines_of = [](const Norm* norm) {
    return NormLines::of(norm != nullptr ? *norm : Norm());
  };
  const std::int64_t query_slots = round_up(problem.heads, kWarpSize / team);
  const std::int64_t key_slots = round_up(problem.groups, kWarpSize / team);
  const std::int64_t slots = query_slots + key_slots * (problem.cache.keys.data != nullptr ? 2 : 1);
  const Placing all{.problem = problem,
                    .norms = {lines_of(problem.query_norm), lines_of(problem.key_norm)},
                    .has_norms = {problem.query_norm != nullptr, problem.key_norm != nullptr},
                    .team_bits = log2_of(team),
                    .query_slots = query_slots,
                    .key_slots = key_slots,
                    .slots = Divisor<std::int64_t>(slots),
                    .tokens = Divisor<std::int64_t>(problem.tokens)};
  const std::int64_t threads = problem.batches * problem.tokens * slots * team;
  Queue(problem.device.index, context)
      .launch<place_each>({ceil_div(threads, kThreads), kThreads}, all);
}

}  // namespace gemcut::cuda
