#include "runs.h"

#include <array>

#include "gemcut/view.h"

namespace gemcut::torch_adapter {

bool has_long_runs(const at::Tensor& first, const at::Tensor& second, std::int64_t least_bytes) {
  struct Dim {
    std::int64_t size;
    std::array<std::int64_t, 2> strides;
  };
  const std::int64_t rank = std::max(first.dim(), second.dim());
  if (rank > kMaxRank) return true;
  std::array<Dim, kMaxRank> dims;
  int count = 0;
  std::int64_t elements = 1;
  const std::array sizes{first.sizes(), second.sizes()};
  const std::array strides{first.strides(), second.strides()};
  for (std::size_t back = 1; back <= static_cast<std::size_t>(rank); ++back) {
    Dim dim{1, {}};
    for (int i = 0; i < 2; ++i) {
      if (back > sizes[i].size() || sizes[i][sizes[i].size() - back] == 1) continue;
      dim.size = sizes[i][sizes[i].size() - back];
      dim.strides[i] = strides[i][sizes[i].size() - back];
    }
    if (dim.size == 1) continue;
    elements *= dim.size;
    int slot = count++;
    for (; slot > 0; --slot) {
      const int judge = dim.strides[0] != 0 && dims[slot - 1].strides[0] != 0 ? 0 : 1;
      if (dim.strides[judge] == 0 || dim.strides[judge] >= dims[slot - 1].strides[judge]) break;
      dims[slot] = dims[slot - 1];
    }
    dims[slot] = dim;
  }
  const bool is_on_gpu = first.is_cuda() || second.is_cuda();
  if (elements < least_elements_for(!is_on_gpu)) return true;
  const std::array<std::int64_t, 2> steps = dims[0].strides;
  // Gathering elements of 8 bytes into vectors costs as much as stock's scalar loop.
  const bool may_have_gaps = !is_on_gpu && first.element_size() == 8;
  if (std::ranges::max(steps) > (may_have_gaps ? 3 : 1)) return false;
  std::int64_t run = 1;
  for (int i = 0; i < count && dims[i].strides == std::array{steps[0] * run, steps[1] * run}; ++i)
    run *= dims[i].size;
  return run == elements ||
         (!is_on_gpu && run * static_cast<std::int64_t>(first.element_size()) >= least_bytes);
}

}  // namespace gemcut::torch_adapter
