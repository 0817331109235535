#include "gemcut/scan.h"

#include <bit>

#include "core/checks.h"
#include "ops/pointwise_map.h"
#include "ops/staging.h"
#include "problems/scan.h"

namespace gemcut {
namespace {

void scan(std::string_view op, bool is_product, const View& input, int dim, const View& output,
          const RunningOptions& options, const Context& context) {
  const DType dtype = input.dtype();
  require(is_convertible(dtype) && is_convertible(output.dtype()) &&
              output.dtype() != DType::boolean &&
              (is_float(dtype) ? output.dtype() == dtype : !is_float(output.dtype())),
          op, "integers go to integers, and floats to their own dtype");
  require(input.sizes() == output.sizes(), op, "the output must have the input's sizes");
  const int block = options.tree_block;
  require(block == 0 ||
              (block >= 4 && block <= 1024 && std::has_single_bit(static_cast<unsigned>(block))),
          op, "the tree's block must be 0, or a power of two from 4 to 1,024");
  const int axis = checked_axis(op, input, dim);
  const bool is_in_place = input.data() == output.data() && input.strides() == output.strides() &&
                           dtype == output.dtype();
  check_operands(op, {is_in_place ? nullptr : &input}, {&output});
  require_device(op, output.device());
  if (output.element_count() == 0) return;

  const Staged own_input(input, Staged::Use::input, context);
  const Staged results(output, Staged::Use::output, context);
  RunningProblem problem{.device = output.device(),
                         .is_product = is_product,
                         .dtype = dtype,
                         .output_dtype = output.dtype(),
                         .input = own_input.data(),
                         .output = results.data(),
                         .sheets = 1,
                         .length = 1,
                         .columns = 1,
                         .tree_block = is_float(dtype) && axis >= input.rank() - 1 ? block : 0};
  for (int own = 0; own < input.rank(); ++own) {
    std::int64_t& others = own < axis ? problem.sheets : problem.columns;
    (own == axis ? problem.length : others) *= input.sizes()[own];
  }
  run_variant(problem, context);
  results.write_back();
}

}  // namespace

void cumsum(const View& input, int dim, const View& output, const RunningOptions& options,
            const Context& context) {
  scan("cumsum", false, input, dim, output, options, context);
}

void cumprod(const View& input, int dim, const View& output, const RunningOptions& options,
             const Context& context) {
  scan("cumprod", true, input, dim, output, options, context);
}

}  // namespace gemcut
