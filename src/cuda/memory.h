// A call's scratch on a GPU, and copies there. Plain C++, so that other layers can include it.
#pragma once

#include <cstddef>

#include "core/rows.h"
#include "gemcut/context.h"

namespace gemcut::cuda {

/// From the context's allocator, or else from the stream's pool.
void* allocate(std::size_t bytes, int device, const Context& context);
void deallocate(void* block, std::size_t bytes, const Context& context) noexcept;

void clear(void* block, std::size_t bytes, int device, const Context& context);

/// Writes, in the loop's order, 1 for each byte that is not zero.
void pack_truths(const std::uint8_t* bytes, const Loop<1>& loop, std::uint8_t* truths, int device,
                 const Context& context);

void copy_rows(const Rows& from, const Rows& to, int device, const Context& context);

}  // namespace gemcut::cuda
