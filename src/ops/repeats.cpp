#include "ops/repeats.h"

#include "core/checks.h"
#include "ops/staging.h"

namespace gemcut {

void solve_first_and_copy(const View& input, const RowResults& results, int dim,
                          const Context& context,
                          const std::function<void(const View&, const RowResults&)>& solve) {
  // `count` places from the first, or from the second.
  const auto part_of = [dim](const View& view, std::int64_t count, bool skips_first = false) {
    Dims sizes = view.sizes();
    Dims strides = view.strides();
    sizes[dim] = count;
    if (!skips_first) strides[dim] = 0;
    return View(static_cast<std::byte*>(view.data()) + strides[dim] * size_of(view.dtype()),
                view.dtype(), sizes, strides, view.device());
  };
  std::array<std::optional<View>, 3> firsts;
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (results[i] != nullptr) firsts[i] = part_of(*results[i], 1);
  }
  solve(part_of(input, 1), {pointer_to(firsts[0]), pointer_to(firsts[1]), pointer_to(firsts[2])});
  const std::int64_t others = input.sizes()[dim] - 1;
  for (const View* const result : results) {
    if (result != nullptr)
      copy_elements(part_of(*result, others), part_of(*result, others, true), context);
  }
}

}  // namespace gemcut
