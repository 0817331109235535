#include "gemcut/count.h"

#include "core/checks.h"
#include "ops/devices.h"
#include "ops/pointwise_map.h"
#include "problems/count.h"

namespace gemcut {
namespace {

void reduce(std::string_view op, const View& input, bool counts, const View& output,
            const Context& context) {
  require(output.dtype() == DType::int64 && output.rank() == input.rank(), op,
          "the output must be int64, of the input's rank");
  for (int dim = 0; dim < input.rank(); ++dim) {
    require(output.sizes()[dim] == 1 || output.sizes()[dim] == input.sizes()[dim], op,
            "each size of the output must be 1 or the input's");
  }
  check_operands(op, {&input}, {&output});
  require_device(op, input.device());
  if (output.element_count() == 0) return;
  if (input.element_count() == 0) {
    constexpr std::int64_t kZero = 0;
    const View zero(&kZero, {});
    return run_best_variant(map_problem(op, Operation::add, DType::int64, zero, &zero, output),
                            context);
  }
  const DType dtype = input.dtype();
  ReducedDims dims(input, output.sizes());
  dims.drop_repeats(input);
  const Reduction distinct = dims.reduction(input, false);
  run_variant(
      SumProblem{.device = input.device(),
                 .term = {counts ? significant_bits(dtype) : 0,
                          is_convertible(dtype) && dtype != DType::uint8},
                 .input = distinct,
                 .output = dims.results(output),
                 .times = input.element_count() / distinct.rows.count / distinct.row_size()},
      context);
}

}  // namespace

void sum_integers(const View& input, const View& output, const Context& context) {
  require(!is_float(input.dtype()), "sum_integers", "the input must be boolean or of integers");
  reduce("sum_integers", input, input.dtype() == DType::boolean, output, context);
}

void count_nonzero(const View& input, const View& output, const Context& context) {
  reduce("count_nonzero", input, true, output, context);
}

}  // namespace gemcut
