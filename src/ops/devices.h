// Which back ends this build has.
#pragma once

#include <string_view>

#include "gemcut/view.h"

namespace gemcut {

/// Without it, the CUDA back end's functions are declared but not defined.
inline constexpr bool kHasCuda = GEMCUT_HAS_CUDA;

/// Throws `unsupported`, with the cause, unless this build has kernels that run on `device`.
void require_device(std::string_view op, Device device);

}  // namespace gemcut
