#include "core/checks.h"

#include <algorithm>
#include <string>

#include "gemcut/detail/layout.h"

namespace gemcut {

void refuse(std::string_view subject, std::string_view complaint) {
  throw Error(Error::Kind::invalid_argument, std::string(subject).append(": ").append(complaint));
}

int checked_axis(std::string_view op, const View& view, int dim) {
  const int rank = std::max(view.rank(), 1);
  if (dim < -rank || dim >= rank) {
    refuse(op, "dim " + std::to_string(dim) + " is outside [" + std::to_string(-rank) + ", " +
                   std::to_string(rank - 1) + "]");
  }
  return dim < 0 ? dim + rank : dim;
}

void check_operands(std::string_view op, std::initializer_list<const View*> inputs,
                    std::initializer_list<const View*> outputs) {
  for (const View* const& output : outputs) {
    if (output == nullptr) continue;
    require(output->writable(), op, "an output is read-only");
    require(!detail::may_overlap_itself(*output), op, "an output overlaps itself");
    const auto check_apart = [&](const View* other) {
      if (other == nullptr) return;
      require(other->device() == output->device(), op, "the views are on different devices");
      require(!detail::may_overlap(*output, *other), op, "an output overlaps another view");
    };
    std::ranges::for_each(inputs, check_apart);
    std::for_each(outputs.begin(), &output, check_apart);
  }
}

}  // namespace gemcut
