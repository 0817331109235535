// Every byte other than zero means true, but kernels compare the bytes themselves.
#pragma once

#include <optional>

#include "core/scratch.h"
#include "gemcut/view.h"
#include "ops/devices.h"

namespace gemcut {

/// An input as kernels may compare it: itself or, if it is boolean, a copy in which true is 1.
class Comparable {
 public:
  Comparable(const View& input, const Context& context) : input_(input) {
    if (input.dtype() == DType::boolean && input.element_count() > 0) copy_.emplace(input, context);
  }

  [[nodiscard]] const View& view() const { return copy_ ? copy_->view : input_; }

 private:
  /// Dense, with the input's order of dimensions and its expansions.
  struct Copy {
    Copy(const View& input, const Context& context);

    DeviceAllocator allocator;
    std::optional<Scratch> scratch;
    View view;
  };

  const View& input_;
  std::optional<Copy> copy_;
};

}  // namespace gemcut
