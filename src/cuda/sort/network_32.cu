// Networks with 32 elements to a thread, for keys of 16 bits or more.

#include "cuda/sort/network.cuh"

namespace gemcut::cuda {

bool fits_network_32(const SortProblem& problem) {
  return problem.keys.width > 1 && fits_tile<Team<32>>(problem.keys, Gpu::at(problem.device.index));
}

void sort_by_network_32(const SortProblem& problem, const Context& context) {
  with_width(problem.keys.width, [&]<class Bits>(Bits) {
    if constexpr (sizeof(Bits) > 1) {
      sort_with_first_of<Bits, Team<32, 8>, Team<32, 16>, Team<32>>(problem, context);
    }
  });
}

}  // namespace gemcut::cuda
