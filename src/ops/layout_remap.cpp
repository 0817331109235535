// Pads, rolls, resizes and unfolds are one problem: they differ only in their rules.

#include "core/checks.h"
#include "core/variant.h"
#include "gemcut/layout.h"
#include "ops/devices.h"
#include "ops/layout_windows.h"
#include "problems/layout.h"

namespace gemcut {
namespace {

using enum RemapProblem::Operand;

class Remap {
 public:
  Remap(std::string_view op, const View& input, const View& output, std::uint64_t bits = 0)
      : op_(op), input_(input), output_(output) {
    require(input.dtype() == output.dtype(), op, "the views must have one dtype");
    check_operands(op, {&input}, {&output});
    require_device(op, output.device());
    const int width = size_of(output.dtype());
    const std::uint64_t all = ~std::uint64_t{0} >> (64 - 8 * width);
    problem_ = {.device = output.device(),
                .width = width,
                .input = static_cast<const std::byte*>(input.data()),
                .output = static_cast<std::byte*>(output.data()),
                .item_bytes = width,
                .constant = (bits & all) * (~std::uint64_t{0} / all)};
  }

  /// A dimension of both views.
  void follow(int dim) {
    require(input_.sizes()[dim] == output_.sizes()[dim], op_, "the output has the wrong sizes");
    steps_[dim][kInput] = input_.strides()[dim] * problem_.width;
  }

  /// The coordinate along one of the input's dimensions starts at `first`.
  void add_rule(int input_dim, std::int64_t first, Border border, float step = 0) {
    require(problem_.rule_count < RemapProblem::kMaxRules, op_,
            "at most three dimensions may change");
    const std::int64_t size = input_.sizes()[input_dim];
    require(size > 0 || border == Border::constant || output_.element_count() == 0, op_,
            "the input is empty");
    problem_.origin[kCoordinates + problem_.rule_count] = first;
    problem_.rules[problem_.rule_count++] = {size, input_.strides()[input_dim] * problem_.width,
                                             border, step};
  }

  /// The last rule's coordinate grows along one of the output's dimensions.
  void advance(int output_dim, std::int64_t step) {
    steps_[output_dim][kCoordinates + problem_.rule_count - 1] = step;
  }

  void run(const Context& context) {
    if (output_.element_count() == 0) return;
    for (const int dim : MemoryOrder(output_)) {
      Steps& step = steps_[dim];
      step[kOutput] = output_.strides()[dim] * problem_.width;
      if (problem_.loop.count == 1 && step == Steps{problem_.item_bytes, problem_.item_bytes}) {
        problem_.item_bytes *= output_.sizes()[dim];
      } else {
        problem_.loop.add(output_.sizes()[dim], step);
      }
    }
    for (int rule = 1; rule < problem_.rule_count; ++rule) {
      if (problem_.loop.axes[0].step[kCoordinates + rule] == 0) continue;
      std::swap(problem_.rules[0], problem_.rules[rule]);
      std::swap(problem_.origin[kCoordinates], problem_.origin[kCoordinates + rule]);
      for (auto& [size, step] : std::span(problem_.loop.axes, problem_.loop.rank))
        std::swap(step[kCoordinates], step[kCoordinates + rule]);
    }
    if (problem_.rule_count == 0) problem_.rules[problem_.rule_count++] = {1, 0, Border::replicate};
    run_variant(problem_, context);
  }

 private:
  using Steps = Offsets<RemapProblem::kOperands>;

  std::string_view op_;
  const View& input_;
  const View& output_;
  std::array<Steps, kMaxRank> steps_{};
  RemapProblem problem_;
};

}  // namespace

void pad(const View& input, const Dims& start, const View& output, const PadOptions& options,
         const Context& context) {
  constexpr std::string_view kOp = "pad";
  constexpr std::int64_t kFarthest = std::int64_t{1} << 56;
  require(input.rank() == output.rank() && start.rank() == output.rank(), kOp,
          "the views and the start must have one rank");
  require(options.border <= Border::wrap, kOp, "unknown border");
  Remap remap(kOp, input, output, options.bits);
  for (int dim = 0; dim < output.rank(); ++dim) {
    const std::int64_t size = input.sizes()[dim];
    require(-kFarthest <= start[dim] && start[dim] <= kFarthest, kOp,
            "the start is more than 2^56 away");
    if (start[dim] == 0 && output.sizes()[dim] == size) {
      remap.follow(dim);
      continue;
    }
    const std::int64_t beyond = std::max(start[dim], output.sizes()[dim] - start[dim] - size);
    require(options.border == Border::reflect ? beyond < size
                                              : options.border != Border::wrap || beyond <= size,
            kOp, "the border is too wide for the input");
    remap.add_rule(dim, -start[dim], options.border);
    remap.advance(dim, 1);
  }
  remap.run(context);
}

void resize_nearest(const View& input, std::span<const float> steps, const View& output,
                    const Context& context) {
  constexpr std::string_view kOp = "resize_nearest";
  require(input.rank() == output.rank() && std::ssize(steps) == output.rank(), kOp,
          "the views must have one rank, and a step for each dimension");
  Remap remap(kOp, input, output);
  for (int dim = 0; dim < output.rank(); ++dim) {
    require(steps[dim] > 0 && std::isfinite(steps[dim]), kOp, "a step must be positive and finite");
    if (steps[dim] == 1 && input.sizes()[dim] == output.sizes()[dim]) {
      remap.follow(dim);
      continue;
    }
    remap.add_rule(dim, 0, Border::replicate, steps[dim]);
    remap.advance(dim, 1);
  }
  remap.run(context);
}

void unfold(const View& input, const Windows& windows, const View& output, const Context& context) {
  constexpr std::string_view kOp = "unfold";
  require(input.rank() == 4 && output.rank() == 6, kOp,
          "the input must have 4 dimensions, and the output 6");
  check_windows(kOp, windows);
  Remap remap(kOp, input, output);
  for (int dim = 0; dim < 2; ++dim) {
    const auto& [size, stride, padding, dilation] = windows.at(dim);
    const std::int64_t room = input.sizes()[2 + dim] + 2 * padding - (size - 1) * dilation;
    require(output.sizes()[2 + dim] == size && room > 0 &&
                output.sizes()[4 + dim] == ceil_div(room, stride),
            kOp, "the output has the wrong sizes");
    remap.follow(dim);
    remap.add_rule(2 + dim, -padding, Border::constant);
    remap.advance(2 + dim, dilation);
    remap.advance(4 + dim, stride);
  }
  remap.run(context);
}

}  // namespace gemcut
