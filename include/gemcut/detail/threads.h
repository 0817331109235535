// Internal: threads for the bindings.
#pragma once

#include "gemcut/context.h"
#include "gemcut/detail/export.h"

namespace gemcut::detail {

/// Only one call at a time gets the pool's threads. Any other runs on its caller's thread alone.
GEMCUT_API Executor& thread_pool();

/// Whether this process is a copy of another, made before or after gemcut was loaded. OpenMP's
/// threads don't survive that, and waiting for them would hang.
GEMCUT_API bool is_forked();

}  // namespace gemcut::detail
