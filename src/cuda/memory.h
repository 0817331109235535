// A call's scratch on a GPU, and copies there. Plain C++, so that they can include it.
#pragma once

#include <cstddef>

#include "core/rows.h"
#include "gemcut/context.h"

namespace gemcut::cuda {

/// From the context's allocator, or else from the stream's pool.
void* allocate(std::size_t bytes, int device, const Context& context);
void deallocate(void* block, std::size_t bytes, const Context& context) noexcept;

void clear(void* block, std::size_t bytes, int device, const Context& context);

void copy_rows(const Rows& from, const Rows& to, int device, const Context& context);

}  // namespace gemcut::cuda
