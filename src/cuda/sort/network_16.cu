// Networks with up to 16 elements to a thread.

#include "cuda/sort/network.cuh"

namespace gemcut::cuda {

bool fits_network_16(const SortProblem& problem) {
  return fits_tile<Team<16>>(problem.keys, Gpu::at(problem.device.index));
}

void sort_by_network_16(const SortProblem& problem, const Context& context) {
  with_width(problem.keys.width, [&]<class Bits>(Bits) {
    if constexpr (sizeof(Bits) == 1) {  // Too rare to earn a kernel for every length.
      sort_with_first_of<Bits, Team<16, 1>, Team<16, 4>, Team<16, 16>, Team<16>>(problem, context);
    } else {
      sort_with_first_of<Bits, Team<4, 1>, Team<8, 1>, Team<16, 1>, Team<16, 2>, Team<16, 4>,
                         Team<16, 8>, Team<16, 16>, Team<16>>(problem, context);
    }
  });
}

}  // namespace gemcut::cuda
