#include "core/checks.h"
#include "cpu/random/variants.h"
#include "cpu/random/vector_kernels.h"
#include "cpu/workers.h"

namespace gemcut::cpu {

void check_weights(const MultinomialProblem& problem, const Context& context) {
  constexpr std::int64_t kGrain = 1 << 17;
  const Rows& weights = problem.weights;
  const RandomKernels& kernels = RandomKernels::of(isa_for(context));
  const std::int64_t size = weights.count * weights.length;
  const Workers workers = Workers(context).at_most(size / kGrain);
  workers.run([&](int worker) {
    const Range share = workers.share(worker, size);
    require(kernels.are_weights(weights.elements<std::byte>() + share.begin * weights.width,
                                problem.dtype, share.size()),
            "multinomial", "a weight is negative, infinite or NaN");
    const Range rows = workers.share(worker, weights.count);
    with_width(weights.width, [&]<class Bits>(Bits) {
      for (std::int64_t row = rows.begin; row < rows.end; ++row) {
        const Bits* const start = weights.elements<Bits>() + weights.offset(row);
        std::int64_t zeros = 0;
        while (zeros < weights.length && static_cast<Bits>(start[zeros * weights.step] << 1) == 0) {
          ++zeros;
        }
        require(zeros < weights.length, "multinomial", "all weights of a row are zero");
      }
    });
  });
}

}  // namespace gemcut::cpu
