#include "cuda/memory.h"

#include "cuda/copy_rows.cuh"

namespace gemcut::cuda {

void* allocate(std::size_t bytes, int device, const Context& context) {
  return Queue(device, context).allocator().allocate(bytes);
}

void deallocate(void* block, std::size_t bytes, const Context& context) noexcept {
  if (context.allocator != nullptr) return context.allocator->deallocate(block, bytes);
  cudaFreeAsync(block, static_cast<cudaStream_t>(context.stream));
}

void clear(void* block, std::size_t bytes, int device, const Context& context) {
  const Queue queue(device, context);
  check(cudaMemsetAsync(block, 0, bytes, queue.stream()));
}

void copy_rows(const Rows& from, const Rows& to, int device, const Context& context) {
  Queue queue(device, context);
  copy_rows(from, to, queue);
}

}  // namespace gemcut::cuda
