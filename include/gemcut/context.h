#pragma once

#include <cstddef>
#include <cstdint>

#include "gemcut/detail/export.h"

namespace gemcut {

namespace detail {
struct Overrides;
}

/// Lends scratch memory on the device of a call's arrays.
///
/// Host memory may be asked for by several of the call's threads at once. Device memory is handed
/// back while work on it is still queued, so it may be reused only in the order of the call's
/// stream. Blocks must be aligned to 64 bytes. To refuse, throw: the exception reaches the caller.
class GEMCUT_API Allocator {
 public:
  virtual ~Allocator() = default;
  virtual void* allocate(std::size_t bytes) = 0;
  virtual void deallocate(void* block, std::size_t bytes) noexcept = 0;
};

/// Lends threads.
class GEMCUT_API Executor {
 public:
  /// Does the items in [begin, end). It never throws and never waits for another item.
  using Task = void (*)(std::int64_t begin, std::int64_t end, void* state);

  virtual ~Executor() = default;
  /// Runs `task` once for each item in [0, count), on any threads, and returns when all are done.
  virtual void parallel_for(std::int64_t count, Task task, void* state) = 0;
};

/// What the caller lends to a call. Every member has a working default.
struct Context {
  /// The `cudaStream_t` that GPU work is queued on. Calls return without waiting for that work.
  void* stream = nullptr;
  /// By default `operator new` on the host and `cudaMallocAsync` on a GPU.
  Allocator* allocator = nullptr;
  /// By default threads are started for each parallel step.
  Executor* executor = nullptr;
  /// The most threads to use. Zero means one per hardware thread.
  int threads = 0;
  /// Internal.
  const detail::Overrides* overrides = nullptr;
};

}  // namespace gemcut
