#include "core/checks.h"
#include "core/variant.h"
#include "ops/staging.h"
#include "problems/scatter.h"

namespace gemcut {

void segment_reduce(const View& input, const View& segments, const View& output,
                    const SegmentOptions& options, const Context& context) {
  constexpr std::string_view kOp = "segment_reduce";
  require(is_float(input.dtype()) && output.dtype() == input.dtype(), kOp,
          "the input and the output must have one floating dtype");
  require(segments.dtype() == DType::int32 || segments.dtype() == DType::int64, kOp,
          "the segments must be int32 or int64");
  require(options.combine >= Combine::sum && options.combine <= Combine::min &&
              (!options.averages || options.combine == Combine::sum),
          kOp, "it can't assign, and only a sum can be averaged");
  const int axis = segments.rank() - 1;
  require(axis >= 0 && axis < input.rank(), kOp, "the segments have the wrong rank");
  Dims sizes = input.sizes();
  sizes[axis] = segments.sizes()[axis] - (options.has_offsets ? 1 : 0);
  require(output.sizes() == sizes, kOp, "the output has the wrong sizes");
  for (int dim = 0; dim < axis; ++dim) {
    require(segments.sizes()[dim] == sizes[dim], kOp, "the segments have the wrong sizes");
  }
  check_operands(kOp, {&input, &segments}, {&output});
  require_device(kOp, output.device());
  if (output.element_count() == 0) return;

  const Staged own_input(input, Staged::Use::input, context);
  const Staged own_segments(segments, Staged::Use::input, context);
  const Staged results(output, Staged::Use::output, context);
  const std::int64_t sheets = segments.element_count() / segments.sizes()[axis];
  SegmentProblem problem{.device = output.device(),
                         .dtype = output.dtype(),
                         .options = options,
                         .input = own_input.data(),
                         .output = results.data(),
                         .segments = own_segments.data(),
                         .is_narrow = segments.dtype() == DType::int32,
                         .sheets = sheets,
                         .rows = input.sizes()[axis],
                         .count = sizes[axis],
                         .columns = output.element_count() / sheets / sizes[axis]};
  problem.options.rounds_once &= is_half(output.dtype()) && options.combine <= Combine::product;
  run_variant(problem, context);
  results.write_back();
}

}  // namespace gemcut
