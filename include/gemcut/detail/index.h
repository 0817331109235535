// Internal: what the binding needs of the index family.
#pragma once

#include <optional>

#include "gemcut/index.h"

namespace gemcut::detail {

/// `repeat_interleave`, which waits for a GPU only if the `total` is not known. With no input it
/// repeats 0, 1, 2 and so on, into contiguous int32 or int64.
GEMCUT_API void repeat(const View* input, int dim, const View& counts,
                       std::optional<std::int64_t> total,
                       const std::function<View(std::int64_t)>& make_output,
                       const Context& context);

}  // namespace gemcut::detail
