// CUB's Onesweep, for one long row of unsigned keys with a payload. It reads the keys once per
// byte where our radix sort reads them twice, so it wins when there are few bytes to sort by.

#include <cub/device/device_radix_sort.cuh>

#include "core/scratch.h"
#include "cuda/queue.cuh"
#include "cuda/sort/variants.h"

namespace gemcut::cuda {
namespace {

template <class Key, class Payload>
void sort_pairs(const SortProblem& problem, Queue& queue) {
  std::size_t bytes = 0;
  const auto call = [&](void* scratch) {
    check(cub::DeviceRadixSort::SortPairs(
        scratch, bytes, problem.keys.elements<const Key>(), problem.sorted_keys.elements<Key>(),
        problem.payload.elements<const Payload>(), problem.sorted_payload.elements<Payload>(),
        static_cast<std::uint32_t>(problem.keys.length), 0, problem.codec.bits, queue.stream()));
  };
  call(nullptr);
  std::byte* block = nullptr;
  const Scratch scratch(queue.allocator(), [&](Scratch::Cutter& cutter) {
    block = cutter.take<std::byte>(static_cast<std::int64_t>(bytes));
  });
  call(block);
}

}  // namespace

bool fits_cub(const SortProblem& problem) {
  const Rows& keys = problem.keys;
  return problem.payload && keys.count == 1 && keys.length <= UINT32_MAX && keys.width >= 4 &&
         problem.codec.is_plain_unsigned(keys.width) && keys.is_packed() &&
         problem.payload.is_packed() && problem.sorted_keys.is_packed() &&
         problem.sorted_payload.is_packed();
}

void sort_by_cub(const SortProblem& problem, const Context& context) {
  Queue queue(problem.device.index, context);
  with_width(problem.payload.width, [&]<class Payload>(Payload) {
    if (problem.keys.width == 4) return sort_pairs<std::uint32_t, Payload>(problem, queue);
    sort_pairs<std::uint64_t, Payload>(problem, queue);
  });
}

}  // namespace gemcut::cuda
