// Workers take blocks of the output, each through all of its depth. So no sum is shared, and the
// blocks' sizes change no bit.

#include <algorithm>

#include "cpu/product/variants.h"
#include "cpu/workers.h"

namespace gemcut::cpu {

void multiply_blocks(const ProductProblem& problem, Method method, const Context& context) {
  using enum ProductProblem::Operand;
  // Reading an element of the second matrix takes as long as several multiplications.
  const double cost = static_cast<double>(problem.batch.count * (problem.rows + 4)) *
                      static_cast<double>(problem.columns + 4) *
                      static_cast<double>(problem.depth + 8);
  const Workers workers =
      Workers(context).at_most(static_cast<std::int64_t>(std::min(cost / kProductGrain, 1e6)));
  const std::int64_t most_rows = method == Method::dots ? 60 : 192;
  std::int64_t row_blocks = ceil_div(problem.rows, most_rows);
  const std::int64_t rows =
      std::min(round_up(ceil_div(problem.rows, row_blocks), 12), problem.rows);
  row_blocks = ceil_div(problem.rows, rows);
  const std::int64_t most_columns = rows <= 16 ? 1024 : 256;
  std::int64_t column_blocks = ceil_div(problem.columns, most_columns);
  if (problem.batch.count * row_blocks < 4 * workers.size())
    column_blocks = round_up(column_blocks, workers.size());
  const std::int64_t columns = std::min(
      round_up(ceil_div(problem.columns, column_blocks), method == Method::dots ? kDotColumns : 64),
      problem.columns);
  column_blocks = ceil_div(problem.columns, columns);

  const Isa isa = isa_for(context);
  const ProductKernels& kernels = ProductKernels::of(isa);
  const DType dtype = problem.output.dtype;
  const Stager stager(dtype, dtype == DType::int32 ? dtype : DType::float32, isa);
  const std::int64_t tasks = problem.batch.count * row_blocks * column_blocks;
  const Workers busy = workers.at_most(tasks);
  Dealer dealer(tasks, busy);
  busy.run([&](int worker) {
    Multiplier multiplier(method, problem.pairing, problem.dtype(), {rows, columns, problem.depth},
                          isa);
    Sums sums{nullptr, pitch_for(columns)};
    Sums addends = sums;
    const std::int64_t addend_rows = problem.addend.row_step == 0 ? 1 : rows;
    const Scratch scratch(workers.allocator(), [&](Scratch::Cutter& cutter) {
      multiplier.take_buffers(cutter);
      sums.data = cutter.take<float>(rows * sums.pitch);
      addends.data =
          cutter.take<float>(problem.addend.data != nullptr ? addend_rows * sums.pitch : 0);
    });
    dealer.drain(worker, [&](std::int64_t task) {
      // Successive tasks share their columns, which are then in the cache.
      const std::int64_t row = task % row_blocks * rows;
      const std::int64_t column = task / row_blocks % column_blocks * columns;
      const auto at = problem.batch.place_of(task / row_blocks / column_blocks);
      const BlockSizes sizes{std::min(rows, problem.rows - row),
                             std::min(columns, problem.columns - column), problem.depth};
      multiplier.multiply(problem.first.moved(at[kFirst]).from(row, 0),
                          problem.second.moved(at[kSecond]).from(0, column), sizes, sums);
      const Matrix addend = problem.addend.moved(at[kAddend]).from(row, column);
      if (addend.data != nullptr) {
        stager.read(addend.data, patch_of(addend, std::min(addend_rows, sizes.rows), sizes.columns),
                    addends.data, addends.pitch);
      }
      for (std::int64_t i = 0; i < sizes.rows; ++i) {
        float* const own = sums.row(i);
        if (addend.data != nullptr || problem.scale != 1) {
          kernels.blend(own, problem.scale,
                        addend.data != nullptr ? addends.row(addend_rows > 1 ? i : 0) : nullptr,
                        problem.addend_scale, sizes.columns);
        }
        if (problem.pairing == Pairing::euclidean)
          std::transform(own, own + sizes.columns, own, [](float sum) { return std::sqrt(sum); });
      }
      const Matrix output = problem.output.moved(at[kOutput]).from(row, column);
      stager.write(output.data, patch_of(output, sizes.rows, sizes.columns), sums.data, sums.pitch);
    });
  });
}

}  // namespace gemcut::cpu
