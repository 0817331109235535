#include "gemcut/detail/key_histogram.h"

#include <bit>

#include "core/checks.h"
#include "core/floats.h"
#include "cpu/select/key_histogram.h"
#include "cuda/select/key_histogram.h"
#include "ops/devices.h"
#include "ops/staging.h"

namespace gemcut {

void detail::count_keys(const View& input, const View& starts, int shift, const View& counts,
                        const Context& context) {
  constexpr std::string_view kOp = "count_keys";
  const auto is_packed = [](const View& view, int rank) {
    return view.dtype() == DType::int64 && view.rank() == rank && is_row_major(view);
  };
  require(
      is_float(input.dtype()) && input.rank() == 2 && is_packed(starts, 2) && is_packed(counts, 3),
      kOp, "a view has the wrong dtype or layout");
  const std::int64_t windows = starts.sizes()[1];
  const std::int64_t bins = counts.sizes()[2];
  require(starts.sizes()[0] == input.sizes()[0] &&
              counts.sizes() == Dims{input.sizes()[0], windows, bins} &&
              windows * bins <= INT32_MAX,
          kOp, "the sizes don't agree");
  require(std::has_single_bit(static_cast<std::uint64_t>(bins)) && bins > 1 && shift >= 0 &&
              shift + bit_width(bins - 1) <= 8 * size_of(input.dtype()),
          kOp, "the bins don't fit the keys");
  check_operands(kOp, {&input, &starts}, {&counts});
  require_device(kOp, input.device());
  if (input.element_count() == 0 || windows == 0) return;

  const KeyHistogramProblem problem{.device = input.device(),
                                    .codec = KeyCodec::of(input.dtype(), false),
                                    .keys = Rows::along(input, 1, MemoryOrder(input)),
                                    .starts = static_cast<const std::int64_t*>(starts.data()),
                                    .windows = static_cast<int>(windows),
                                    .bins = static_cast<int>(bins),
                                    .shift = shift,
                                    .counts = static_cast<std::int64_t*>(counts.data())};
  require(problem.keys.step == 1, kOp, "the rows are not contiguous");
  if constexpr (kHasCuda) {
    if (input.device().kind == Device::Kind::cuda) return cuda::count_keys(problem, context);
  }
  cpu::count_keys(problem, context);
}

}  // namespace gemcut
