// Reads and checks indices.
#pragma once

#include "cuda/assertion.cuh"
#include "problems/lookup.h"

namespace gemcut::cuda {

/// `Streams` is for indices that are read once, and so should leave the cache to the table.
template <bool Streams = true>
__device__ __forceinline__ std::int64_t load_index(const Lookup& lookup, std::int64_t place) {
  const auto load = [](const auto* index) { return Streams ? __ldcs(index) : __ldg(index); };
  return lookup.is_narrow ? load(static_cast<const std::int32_t*>(lookup.indices) + place)
                          : load(static_cast<const std::int64_t*>(lookup.indices) + place);
}

/// Not inlined, since its division and its assertion would then be repeated in every unrolled step.
__device__ __noinline__ inline std::int64_t position_far_outside(std::int64_t index,
                                                                 std::int64_t bound,
                                                                 IndexWrap wrap) {
  if (wrap == IndexWrap::modulo) return Lookup{.bound = bound, .wrap = wrap}.wrapped(index);
  fail_assertion("index", "index out of bounds");
  return 0;
}

/// The position that an index stands for. If there is none, it asserts.
__device__ __forceinline__ std::int64_t position_of(std::int64_t index, const Lookup& lookup) {
  const std::int64_t position =
      index < 0 && lookup.wrap != IndexWrap::none ? index + lookup.bound : index;
  return lookup.holds(position) ? position : position_far_outside(index, lookup.bound, lookup.wrap);
}

}  // namespace gemcut::cuda
