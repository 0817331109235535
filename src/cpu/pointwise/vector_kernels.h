// The loops of the map skeleton that are compiled once per instruction set. All arrays are
// contiguous, and an output may be an input.
#pragma once

#include <cstdint>

#include "cpu/isa.h"
#include "problems/pointwise.h"

namespace gemcut::cpu {

using Convert = void (*)(const void* from, void* to, std::int64_t count);
/// A predicate writes bytes, and any other operation writes the lanes' dtype.
using Compute = void (*)(const void* first, const void* second, std::uint64_t third, void* result,
                         std::int64_t count);

struct MapKernels {
  static const MapKernels& of(Isa isa);

  /// One of the two dtypes must be one that operations compute in. Null if they are the same.
  Convert (*converting)(DType from, DType to);
  Compute (*computing)(Operation operation, DType lanes);
  /// Floor division or its remainder, of signed lanes by `third`, which is positive.
  Compute (*dividing)(Operation operation, DType lanes);
};

}  // namespace gemcut::cpu
