#pragma once

#include "core/scratch.h"
#include "cuda/queue.cuh"

namespace gemcut::cuda {

/// `call(scratch, bytes)` is one of CUB's functions, which first says how much scratch it needs.
template <class Call>
void call_cub(Queue& queue, const Call& call) {
  std::size_t bytes = 0;
  check(call(nullptr, bytes));
  std::byte* block = nullptr;
  const Scratch scratch(queue.allocator(), [&](Scratch::Cutter& cutter) {
    block = cutter.take<std::byte>(static_cast<std::int64_t>(bytes));
  });
  check(call(block, bytes));
}

}  // namespace gemcut::cuda
