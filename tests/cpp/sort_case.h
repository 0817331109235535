// One sort, checked bit for bit against std::stable_sort on every variant and instruction set.
#pragma once

#include "array.h"
#include "kernels.h"
#include "values.h"

namespace gemcut::test {

enum class Form : std::uint8_t { sort, argsort, values_only, by_key };

struct SortCase {
  DType dtype = DType::float32;
  Sizes sizes;
  Data data = Data::bell;
  int dim = -1;
  bool descending = false;
  Form form = Form::sort;
  Sizes input_strides;  ///< Of keys and payload; row-major if empty.
  Sizes values_strides;
  Sizes indices_strides;  ///< Or those of the sorted payload.
  DType payload = DType::int32;
  int low_bits = 0;
  /// If `distinct` is given, the integers are folded into that many, from `least` up.
  std::int64_t least = 0;
  std::uint64_t distinct = 0;
  int threads = 3;
  std::uint64_t seed = 1;
};

/// Returns the variants that supported the case.
Coverage check_sort(const SortCase& test, Device device);

}  // namespace gemcut::test
