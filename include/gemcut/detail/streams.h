// Internal: for those who time or check calls, and so must wait for them.
#pragma once

#include "gemcut/detail/export.h"
#include "gemcut/view.h"

namespace gemcut::detail {

/// False for a stream that is being captured into a graph, since its work doesn't run yet.
GEMCUT_API bool can_wait_for(Device device, void* stream);

/// Returns when the stream's work is done. On the CPU it always is.
GEMCUT_API void wait_for(Device device, void* stream);

}  // namespace gemcut::detail
