// Choosing elements by masks, and making masks, on host or GPU memory.
//
// An element is true unless it is zero, so NaN is true and -0 is not. Masks are boolean, and their
// trues are counted in row-major order. Elements that are moved keep their bits, as in
// gemcut/index.h.
//
// All views of a call are on one device, and an output overlaps no other view, nor itself. If a
// mask changes during a call the result is unspecified, but no other memory is touched.
#pragma once

#include <cstdint>
#include <functional>

#include "gemcut/context.h"
#include "gemcut/detail/export.h"
#include "gemcut/view.h"

namespace gemcut {

/// Called once with the number of true elements. It returns the output. On a GPU, the call waits
/// for the stream to learn that number.
using MaskedOutputMaker = std::function<View(std::int64_t count)>;

/// Writes the coordinates of each true element, and returns their number. The output is int64, of
/// that many rows and a column for each of the input's dimensions.
GEMCUT_API std::int64_t nonzero(const View& input, const MaskedOutputMaker& make_output,
                                const Context& context = {});

/// NumPy's indexing by a mask. The mask's sizes are those of the input's dimensions from `dim` on,
/// for as many dimensions as the mask has. The output has one dimension in place of those, whose
/// size is returned.
GEMCUT_API std::int64_t masked_select(const View& input, int dim, const View& mask,
                                      const MaskedOutputMaker& make_output,
                                      const Context& context = {});

struct MaskedAssignOptions {
  /// Whether there may be more values than true elements. On a GPU the call then doesn't wait, and
  /// too few values fail a device-side assertion. If this is false, there must be one value for
  /// each true element, or one for all.
  bool allows_spare_values = false;
};

/// The reverse of `masked_select`: `values` has the form of its output, and goes into `target`. A
/// wrong number of values is an error of kind `out_of_range`, and nothing is written.
GEMCUT_API void masked_assign(const View& target, int dim, const View& mask, const View& values,
                              const MaskedAssignOptions& options = {}, const Context& context = {});

/// The inputs are broadcast to the output. `if_false` may be the output itself. Either choice may
/// be one element on the host, wherever the output is.
GEMCUT_API void where(const View& mask, const View& if_true, const View& if_false,
                      const View& output, const Context& context = {});

/// The output is boolean. It has size 1 along the dimensions to reduce, and the input's size along
/// the others.
GEMCUT_API void any(const View& input, const View& output, const Context& context = {});
GEMCUT_API void all(const View& input, const View& output, const Context& context = {});

struct IsinOptions {
  bool invert = false;
};

/// Whether each element equals one of `members`, of the same dtype and any sizes. Equality is that
/// of `==`. The output is boolean, of the elements' sizes.
GEMCUT_API void isin(const View& elements, const View& members, const View& output,
                     const IsinOptions& options = {}, const Context& context = {});

}  // namespace gemcut
