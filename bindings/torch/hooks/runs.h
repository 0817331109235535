// Stock's elementwise kernels are at the limit of memory if their inner loop is long and dense.
// Those calls are left to it, and finding that out must cost next to nothing.
#pragma once

#include <ATen/core/Tensor.h>

#include <algorithm>
#include <initializer_list>

#include "operator.h"

namespace gemcut::torch_adapter {

/// Fewer elements take a GPU no longer than their launch does.
inline constexpr std::int64_t kLeastForGpu = 1 << 17;
/// On the CPU, this many elements make up for our longer set-up.
inline constexpr std::int64_t kLeastForCpu = 2048;
/// Stock's CPU kernels need runs of this many bytes to make good use of vectors.
inline constexpr std::int64_t kLongRunBytes = 256;

/// Marks a test that even the tiniest calls go through. In a source file as large as the adapter,
/// the compiler would otherwise stop inlining even a tensor's accessors.
#define GEMCUT_HOT [[gnu::flatten, gnu::noinline]]

inline std::int64_t least_elements_for(bool is_cpu) {
  if (takes_small_calls()) return 2;
  return is_cpu ? kLeastForCpu : kLeastForGpu;
}

/// Whether the innermost run of the result is long, and dense or constant in every operand. On a
/// GPU, that run must be the whole tensor. `first` decides the order of dimensions where it can.
bool has_long_runs(const at::Tensor& first, const at::Tensor& second,
                   std::int64_t least_bytes = kLongRunBytes);

}  // namespace gemcut::torch_adapter
