// CUB's Onesweep, for one long row of integer keys. It reads the keys once per
// byte where our radix sort reads them twice, so it wins when there are few bytes to sort by.

#include <cub/device/device_radix_sort.cuh>

#include "cuda/call_cub.cuh"
#include "cuda/sort/variants.h"

namespace gemcut::cuda {
namespace {

template <class Key, class Payload>
void sort_pairs(const SortProblem& problem, Queue& queue) {
  call_cub(queue, [&](void* scratch, std::size_t& bytes) {
    return cub::DeviceRadixSort::SortPairs(
        scratch, bytes, problem.keys.elements<const Key>(), problem.sorted_keys.elements<Key>(),
        problem.payload.elements<const Payload>(), problem.sorted_payload.elements<Payload>(),
        static_cast<std::uint32_t>(problem.keys.length), 0, problem.codec.bits, queue.stream());
  });
}

template <class Key>
void sort_keys(const SortProblem& problem, Queue& queue) {
  call_cub(queue, [&](void* scratch, std::size_t& bytes) {
    return cub::DeviceRadixSort::SortKeys(
        scratch, bytes, problem.keys.elements<const Key>(), problem.sorted_keys.elements<Key>(),
        static_cast<std::uint32_t>(problem.keys.length), 0, problem.codec.bits, queue.stream());
  });
}

bool is_unsigned(const SortProblem& problem) {
  return problem.codec == KeyCodec::of_low_bits(problem.keys.width, problem.codec.bits, false);
}

bool is_int32(const SortProblem& problem) {
  return problem.codec == KeyCodec::of(DType::int32, false);
}

}  // namespace

bool fits_cub(const SortProblem& problem) {
  const Rows& keys = problem.keys;
  // Each pair of widths takes CUB five seconds to compile, so the rare ones are left to our sorts.
  const bool has_pairs = problem.payload && keys.width >= 2 && problem.payload.width >= 4 &&
                         problem.payload.is_packed() && problem.sorted_payload.is_packed();
  const bool has_keys_alone = !problem.payload && !problem.sorted_payload && keys.width == 4;
  return (has_pairs || has_keys_alone) && keys.count == 1 && keys.length <= UINT32_MAX &&
         (is_unsigned(problem) || is_int32(problem)) && keys.is_packed() &&
         problem.sorted_keys.is_packed();
}

void sort_numbers_by_cub(const SortProblem& problem, const Context& context) {
  Queue queue(problem.device.index, context);
  sort_keys<float>(problem, queue);
}

void sort_by_cub(const SortProblem& problem, const Context& context) {
  Queue queue(problem.device.index, context);
  if (!problem.payload) {
    return is_int32(problem) ? sort_keys<std::int32_t>(problem, queue)
                             : sort_keys<std::uint32_t>(problem, queue);
  }
  const auto sort_with = [&]<class Payload>(Payload) {
    if (is_int32(problem)) return sort_pairs<std::int32_t, Payload>(problem, queue);
    if (problem.keys.width == 2) return sort_pairs<std::uint16_t, Payload>(problem, queue);
    if (problem.keys.width == 4) return sort_pairs<std::uint32_t, Payload>(problem, queue);
    sort_pairs<std::uint64_t, Payload>(problem, queue);
  };
  problem.payload.width == 4 ? sort_with(std::uint32_t{}) : sort_with(std::uint64_t{});
}

}  // namespace gemcut::cuda
