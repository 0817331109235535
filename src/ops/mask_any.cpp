#include "core/checks.h"
#include "core/variant.h"
#include "gemcut/mask.h"
#include "ops/devices.h"
#include "problems/mask.h"

namespace gemcut {
namespace {

/// Reads pairs of neighbours as one word, for as long as all stay aligned.
void widen(Reduction& input) {
  Rows& rows = input.rows;
  while (rows.width < 8 && rows.step == 1 && rows.length % 2 == 0 &&
         reinterpret_cast<std::uintptr_t>(rows.data) % (2 * rows.width) == 0 &&
         rows.starts_at_multiples_of(2) && input.segments.starts_at_multiples_of(2)) {
    rows.width *= 2;
    for (Rows* const each : {&rows, &input.segments}) {
      each->length /= 2;
      for (auto& axis : std::span(each->axes, each->rank)) axis.step[0] /= 2;
    }
  }
}

/// Fills by blending the answer with itself, so any byte will do as the mask.
void fill(const View& output, bool answer, const Context& context) {
  const BlendProblem::Choice both{.bits = answer ? 1U : 0U};
  const auto steps = [&](int dim) {
    return Offsets<4>{output.strides()[dim], output.strides()[dim]};
  };
  run_best_variant(BlendProblem{.device = output.device(),
                                .width = 1,
                                .output = output.data(),
                                .mask = static_cast<const std::uint8_t*>(output.data()),
                                .if_true = both,
                                .if_false = both,
                                .loop = Loop<4>::over(output, steps)},
                   context);
}

void reduce(std::string_view op, const View& input, bool seeks_false, const View& output,
            const Context& context) {
  require(output.dtype() == DType::boolean, op, "the output must be boolean");
  require(output.rank() == input.rank(), op, "the output must have the input's rank");
  for (int dim = 0; dim < input.rank(); ++dim) {
    require(output.sizes()[dim] == 1 || output.sizes()[dim] == input.sizes()[dim], op,
            "each size of the output must be 1 or the input's");
  }
  check_operands(op, {&input}, {&output});
  require_device(op, input.device());
  if (output.element_count() == 0) return;
  if (input.element_count() == 0) return fill(output, seeks_false, context);
  ReducedDims dims(input, output.sizes());
  dims.drop_repeats(input);
  AnyProblem problem{.device = input.device(),
                     .test = TruthTest::of(input.dtype(), seeks_false),
                     .input = dims.reduction(input, false),
                     .output = dims.results(output)};
  widen(problem.input);
  run_variant(problem, context);
}

}  // namespace

void any(const View& input, const View& output, const Context& context) {
  reduce("any", input, false, output, context);
}

void all(const View& input, const View& output, const Context& context) {
  reduce("all", input, true, output, context);
}

}  // namespace gemcut
