#include "core/checks.h"
#include "ops/devices.h"
#include "ops/staging.h"
#include "problems/short_sums.h"

namespace gemcut::detail {

void sum_short_rows(const View& input, const View& output, const Context& context) {
  constexpr std::string_view kOp = "sum_short_rows";
  require((input.dtype() == DType::float32 || input.dtype() == DType::float64) &&
              output.dtype() == input.dtype(),
          kOp, "both views must be float32, or both float64");
  require(input.rank() == 2 && output.rank() == 1 && output.sizes()[0] == input.sizes()[0] &&
              is_row_major(input) && is_row_major(output),
          kOp, "the input must be a contiguous matrix, and the output have one element a row");
  const std::int64_t length = input.sizes()[1];
  require(length >= 2 && length < kShortRowBound, kOp, "a row must have 2 to 127 elements");
  check_operands(kOp, {&input}, {&output});
  require_device(kOp, input.device());
  if (output.element_count() == 0) return;
  run_variant(ShortSumProblem{.device = input.device(),
                              .dtype = input.dtype(),
                              .input = input.data(),
                              .rows = input.sizes()[0],
                              .length = static_cast<int>(length),
                              .output = output.data()},
              context);
}

}  // namespace gemcut::detail
