// For a few tokens. Each choice is a row of two projections, whose blocks look its expert up, so
// the host never waits for the choices. An expert's weights are read once for each of its tokens.

#include "core/scratch.h"
#include "cuda/fused/kernels.h"
#include "cuda/fused/lines.cuh"
#include "cuda/fused/projections.cuh"

namespace gemcut::cuda {
namespace {

constexpr int kThreads = 128;

/// A token adds up its results in the order of its choices.
__global__ __launch_bounds__(kThreads) void add_shares(Matrix results, Matrix shares,
                                                       std::int64_t each, Matrix output,
                                                       std::int64_t tokens,
                                                       Divisor<std::int64_t> width) {
  std::int64_t token = std::int64_t{blockIdx.x} * kThreads + thread_index();
  const std::int64_t column = width.divide(token);
  await_previous_kernel();
  if (token >= tokens) return;
  const Line own_shares = Line::of(shares, token, each);
  float sum = 0;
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
  Matrix hidden{nullptr, input.dtype(), inner, 1};
  Matrix results{nullptr, DType::float32, width, 1};
  const Scratch scratch(queue.allocator(), [&](Scratch::Cutter& cutter) {
    hidden.data = cutter.take<std::byte>(rows * inner * size_of(hidden.dtype));
    results.data = cutter.take<std::byte>(rows * width * size_of(results.dtype));
  });
  const Matrix chosen = Matrix::of(choices);
  const std::int64_t count = experts.gate.matrix.sizes()[0];
  const ProjectionPart up{0,
                          rows,
                          inner,
                          LinearMap::of(experts.gate),
                          hidden,
                          experts.activation,
                          LinearMap::of(experts.up)};
  launch_projections(
      {input.device(), Matrix::of(input), rows, input.sizes()[1], {&up, 1}},
      {chosen, each, count, each, ExpertSteps::of(experts.gate), ExpertSteps::of(experts.up)},
      queue);
  const ProjectionPart down{0, rows, width, LinearMap::of(experts.down), results};
  launch_projections({input.device(), hidden, rows, inner, {&down, 1}},
                     {chosen, each, count, 1, ExpertSteps::of(experts.down)}, queue);
  queue.launch<add_shares>({ceil_div(tokens * width, kThreads), kThreads}, results,
                           Matrix::of(shares), each, Matrix::of(output), tokens,
                           Divisor<std::int64_t>(width));
}

}  // namespace gemcut::cuda
