#include "cuda/memory.h"

#include "cuda/copy_rows.cuh"
#include "cuda/intrinsics.cuh"
#include "cuda/skeletons/locator.cuh"
#include "cuda/skeletons/units.cuh"

namespace gemcut::cuda {
namespace {

constexpr int kThreads = 256;

/// The loop counts units.
template <class Unit>
__global__ void write_truths(const Unit* bytes,
                             const __grid_constant__ Locator<1, std::int64_t> locator,
                             std::int64_t count, Unit* truths) {
  await_previous_kernel();
  const std::int64_t number = thread_in_grid();
  if (number < count) truths[number] = as_booleans(bytes[locator.place_of(number)[0]]);
}

}  // namespace

void pack_truths(const std::uint8_t* bytes, const Loop<1>& loop, std::uint8_t* truths, int device,
                 const Context& context) {
  Queue queue(device, context);
  const auto launch = [&]<class Unit>(Unit, std::int64_t first, const Loop<1>& own) {
    queue.launch<write_truths<Unit>>(
        {ceil_div(own.count, kThreads), kThreads}, reinterpret_cast<const Unit*>(bytes + first),
        Locator<1, std::int64_t>(own), own.count, reinterpret_cast<Unit*>(truths + first));
  };
  constexpr std::int64_t kPack = sizeof(uint4);
  if (loop.rank > 1 || loop.axes[0].step[0] != 1 || loop.count < kPack ||
      reinterpret_cast<std::uintptr_t>(bytes) % kPack != 0) {
    return launch(std::uint8_t{}, 0, loop);
  }
  Loop<1> packs;
  packs.add(loop.count / kPack, {1});
  launch(uint4{}, 0, packs);
  if (loop.count % kPack == 0) return;
  Loop<1> rest;
  rest.add(loop.count % kPack, {1});
  launch(std::uint8_t{}, packs.count * kPack, rest);
}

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
