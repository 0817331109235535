#include "core/checks.h"
#include "core/variant.h"
#include "ops/staging.h"
#include "problems/scatter.h"

namespace gemcut {

void one_hot(const View& indices, const View& output, const Context& context) {
  constexpr std::string_view kOp = "one_hot";
  require(indices.dtype() == DType::int64 && output.dtype() == DType::int64, kOp,
          "the views must be int64");
  bool fits = output.rank() == indices.rank() + 1;
  for (int dim = 0; fits && dim < indices.rank(); ++dim)
    fits = output.sizes()[dim] == indices.sizes()[dim];
  require(fits, kOp, "the output has the wrong sizes");
  check_operands(kOp, {&indices}, {&output});
  require_device(kOp, output.device());
  if (indices.element_count() == 0) return;
  if (output.element_count() == 0) {
    throw Error(Error::Kind::out_of_range, "one_hot: there are no classes");
  }

  const Staged own_indices(indices, Staged::Use::input, context);
  const Staged results(output, Staged::Use::output, context);
  run_variant(OneHotProblem{.device = output.device(),
                            .indices = static_cast<const std::int64_t*>(own_indices.data()),
                            .count = indices.element_count(),
                            .classes = output.sizes()[indices.rank()],
                            .output = static_cast<std::int64_t*>(results.data())},
              context);
  results.write_back();
}

}  // namespace gemcut
