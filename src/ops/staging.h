// Row-major copies, for the operators whose kernels read and write nothing else.
#pragma once

#include <optional>

#include "core/scratch.h"
#include "gemcut/context.h"
#include "gemcut/view.h"
#include "ops/devices.h"

namespace gemcut {

bool is_row_major(const View& view);

/// A row-major array at `data`, with the view's dtype, sizes and device.
inline View row_major_like(const View& view, void* data) {
  return {data, view.dtype(), view.sizes(), View::row_major_strides(view.sizes()), view.device()};
}

/// The same elements with `axis` as the first dimension.
View with_axis_first(const View& view, int axis);

/// Between views of one dtype and the same sizes, which have two elements or more.
void copy_elements(const View& from, const View& to, const Context& context);

/// A view if it is row-major, and otherwise scratch of its sizes.
class Staged {
 public:
  enum class Use : std::uint8_t { input, output };

  Staged(const View& view, Use use, const Context& context);

  [[nodiscard]] void* data() const { return data_; }
  /// Makes an output reach the view.
  void write_back() const;

 private:
  void copy(bool is_inward) const;

  std::optional<View> view_;  ///< If it is not row-major.
  const Context& context_;
  DeviceAllocator allocator_;
  void* data_;
  std::optional<Scratch> scratch_;
};

}  // namespace gemcut
