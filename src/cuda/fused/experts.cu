// The choices of each expert are grouped into "parties" on the device, so the host never waits for
// them. Each choice is then a row of two projections, which read an expert's weights once for each
// party.

#include "core/scratch.h"
#include "cuda/assertion.cuh"
#include "cuda/fused/kernels.h"
#include "cuda/fused/lines.cuh"
#include "cuda/fused/projections.cuh"

namespace gemcut::cuda {
namespace {

constexpr int kThreads = 128;

struct Gathering {
  Matrix choices;
  std::int64_t each;   ///< A token's choices.
  std::int64_t count;  ///< Of all choices.
  std::int64_t experts;
  Party* parties;
  std::int64_t party_count;
  int party_size;
  /// For each expert, its number of choices and then its first party.
  unsigned* tallies;
  /// For each choice, how many came to its expert before it.
  unsigned* ranks;
  /// For each choice, its expert. The choices are read once, since they may change meanwhile.
  unsigned* chosen;
};

/// One block forms all parties. Which choice joins which party varies between runs, but that
/// changes no result.
__global__ __launch_bounds__(kMaxBlockThreads) void form_parties(
    const __grid_constant__ Gathering all) {
  __shared__ unsigned formed;
  const auto for_each = [](std::int64_t count, const auto& use) {
    for (std::int64_t i = thread_index(); i < count; i += blockDim.x) use(i);
    __syncthreads();
  };
  if (thread_index() == 0) formed = 0;
  await_previous_kernel();
  for_each(max(all.experts, all.party_count), [&](std::int64_t i) {
    if (i < all.experts) all.tallies[i] = 0;
    if (i < all.party_count) all.parties[i].size = 0;
  });
  for_each(all.count, [&](std::int64_t i) {
    const std::int64_t expert =
        *Line::of(all.choices, i / all.each, all.each).at<std::int64_t>(i % all.each);
    if (expert < 0 || expert >= all.experts)
      return fail_assertion("mix_experts", "a choice is no expert");
    all.chosen[i] = static_cast<unsigned>(expert);
    all.ranks[i] = atomicAdd(&all.tallies[expert], 1U);
  });
  for_each(all.experts, [&](std::int64_t expert) {
    const auto count = static_cast<int>(all.tallies[expert]);
    const unsigned first = all.tallies[expert] =
        atomicAdd(&formed, ceil_div(count, all.party_size));
    for (int i = 0; i * all.party_size < count; ++i) {
      all.parties[first + i].expert = expert;
      all.parties[first + i].size = min(count - i * all.party_size, all.party_size);
    }
  });
  for_each(all.count, [&](std::int64_t i) {
    const unsigned rank = all.ranks[i];
    Party& party = all.parties[all.tallies[all.chosen[i]] + rank / all.party_size];
    party.choices[rank % all.party_size] = i;
    party.tokens[rank % all.party_size] = i / all.each;
  });
}

/// A token adds up its results in the order of its choices.
__global__ __launch_bounds__(kThreads) void add_shares(Matrix results, Matrix shares,
                                                       std::int64_t each, Matrix output,
                                                       std::int64_t tokens,
                                                       Divisor<std::int64_t> width) {
  std::int64_t token = thread_in_grid();
  const std::int64_t column = width.divide(token);
  await_previous_kernel();
  if (token >= tokens) return;
  const Line own_shares = Line::of(shares, token, each);
  float sum = 0;
#pragma unroll 8
  for (std::int64_t i = 0; i < each; ++i)
    sum += own_shares[i] * results.elements<float>()[(token * each + i) * width.size() + column];
  Line::of(output, token, width.size()).set(column, sum);
}

}  // namespace

void mix_experts(const View& input, const Experts& experts, const View& choices, const View& shares,
                 const View& output, bool /*is_invariant*/, const Context& context) {
  Queue queue(input.device().index, context);
  const std::int64_t tokens = input.sizes()[0];
  const std::int64_t each = choices.sizes()[1];
  const std::int64_t rows = tokens * each;
  const std::int64_t inner = experts.gate.matrix.sizes()[1];
  const std::int64_t width = output.sizes()[1];
  const std::int64_t count = experts.gate.matrix.sizes()[0];
  if (std::max(rows, count) > kNarrowLimit)
    throw Error(Error::Kind::unsupported, "mix_experts: a GPU takes under 2^31 choices or experts");
  ProjectionPart up{0,
                    rows,
                    inner,
                    LinearMap::of(experts.gate),
                    {nullptr, input.dtype(), inner, 1},
                    experts.activation,
                    LinearMap::of(experts.up)};
  ProjectionPart down{
      0, rows, width, LinearMap::of(experts.down), {nullptr, DType::float32, width, 1}};
  const Scratch results_scratch(queue.allocator(), [&](Scratch::Cutter& cutter) {
    up.output.data = cutter.take<std::byte>(rows * inner * size_of(input.dtype()));
    down.output.data = cutter.take<std::byte>(rows * width * size_of(DType::float32));
  });
  const std::array problems{
      ProjectionProblem{input.device(), Matrix::of(input), rows, input.sizes()[1], {&up, 1}},
      ProjectionProblem{input.device(), up.output, rows, inner, {&down, 1}}};
  std::array picks{Picks{.reads_tokens = true,
                         .weights = ExpertSteps::of(experts.gate),
                         .values = ExpertSteps::of(experts.up)},
                   Picks{.weights = ExpertSteps::of(experts.down)}};
  const int size =
      std::min({most_tile_rows(problems[0], picks[0]), most_tile_rows(problems[1], picks[1]),
                power_of_two_for(tokens, kMostTileRows)});
  Gathering all{
      Matrix::of(choices), each, rows, count, nullptr, std::min(rows, count + rows / size), size};
  const Scratch parties_scratch(queue.allocator(), [&](Scratch::Cutter& cutter) {
    all.parties = cutter.take<Party>(all.party_count);
    all.tallies = cutter.take<unsigned>(count);
    all.ranks = cutter.take<unsigned>(rows);
    all.chosen = cutter.take<unsigned>(rows);
  });
  queue.launch<form_parties>(
      {1, power_of_two_for(std::max({rows, count, std::int64_t{kWarpSize}}), kMaxBlockThreads)},
      all);
  for (std::size_t i = 0; i < picks.size(); ++i) {
    picks[i].parties = all.parties;
    picks[i].party_count = all.party_count;
    picks[i].most_size = size;
    launch_projections(problems[i], picks[i], queue);
  }
  queue.launch<add_shares>({ceil_div(tokens * width, kThreads), kThreads}, down.output,
                           Matrix::of(shares), each, Matrix::of(output), tokens,
                           Divisor<std::int64_t>(width));
}

}  // namespace gemcut::cuda
