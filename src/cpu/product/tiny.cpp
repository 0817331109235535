// Many tiny matrices: they are laid side by side, so that each lane of a vector multiplies another
// pair. The sums are in the order of the outer method.

#include <algorithm>

#include "cpu/product/variants.h"
#include "cpu/workers.h"

namespace gemcut::cpu {

void multiply_tiny(const ProductProblem& problem, const Context& context) {
  using enum ProductProblem::Operand;
  const std::int64_t rows = problem.rows;
  const std::int64_t columns = problem.columns;
  const std::int64_t depth = problem.depth;
  const std::int64_t elements = (rows + columns) * depth + 2 * rows * columns;
  const int lanes = static_cast<int>(pitch_for(std::min<std::int64_t>(4096 / elements, 256)));
  const auto& batch = problem.batch;
  const Workers workers = Workers(context).at_most(batch.count * elements * 8 / kProductGrain);
  const ProductKernels& kernels = ProductKernels::of(isa_for(context));
  const Stager stager(problem.dtype(), DType::float32, isa_for(context));
  workers.run([&](int worker) {
    float* first = nullptr;
    const Scratch scratch(workers.allocator(), [&](Scratch::Cutter& cutter) {
      first = cutter.take<float>(elements * lanes);
    });
    std::fill_n(first, elements * lanes, 0);
    float* const second = first + rows * depth * lanes;
    float* const sums = second + depth * columns * lanes;
    float* const addends = sums + rows * columns * lanes;
    const auto multiply = [&](Offsets<kOperands> at, std::int64_t count) {
      const auto move = [&](int operand, Matrix matrix, std::int64_t height, std::int64_t width,
                            float* buffer) {
        if (matrix.row_step == width * matrix.column_step) width *= std::exchange(height, 1);
        for (std::int64_t row = 0; row < height; ++row, buffer += width * lanes) {
          std::byte* const data = matrix.moved(at[operand]).from(row, 0).data;
          const Patch patch{count, batch.axes[0].step[operand], width, matrix.column_step};
          operand == kOutput ? stager.write(data, patch, buffer, lanes)
                             : stager.read(data, patch, buffer, lanes);
        }
      };
      move(kFirst, problem.first, rows, depth, first);
      move(kSecond, problem.second, depth, columns, second);
      kernels.multiply_lanes(problem, lanes, first, second, sums);
      const bool adds = problem.addend.data != nullptr;
      if (adds) move(kAddend, problem.addend, rows, columns, addends);
      if (adds || problem.scale != 1)
        kernels.blend(sums, problem.scale, adds ? addends : nullptr, problem.addend_scale,
                      rows * columns * lanes);
      move(kOutput, problem.output, rows, columns, sums);
    };
    const Range share = workers.share(worker, batch.count);
    batch.for_each_line(share.begin, share.size(), [&](auto, auto start, std::int64_t count) {
      for (std::int64_t done = 0; done < count; done += lanes)
        multiply(start.moved(batch.axes[0].step, done),
                 std::min<std::int64_t>(lanes, count - done));
    });
  });
}

}  // namespace gemcut::cpu
