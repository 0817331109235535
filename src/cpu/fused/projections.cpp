// Workers take blocks of all the outputs from one queue, so several projections cost one parallel
// step. A block's sums stay in float32 through the bias, the activation and the addend.

#include <vector>

#include "cpu/fused/kernels.h"
#include "cpu/fused/vector_kernels.h"
#include "cpu/product/variants.h"
#include "cpu/workers.h"

namespace gemcut::cpu {
namespace {

struct Block {
  const ProjectionPart* part;
  std::int64_t row;
  std::int64_t column;
  BlockSizes sizes;
};

/// The input as the tiles take it: as it is, as float32, or for int8 weights as integers.
struct Input {
  Matrix rows;
  float* units = nullptr;
};

class Projector {
 public:
  Projector(const ProjectionProblem& problem, const Input& input, Method method, BlockSizes most,
            Isa isa, Allocator& allocator)
      : input_(input.rows),
        units_(input.units),
        isa_(isa),
        kernels_(FusedKernels::of(isa)),
        blend_(ProductKernels::of(isa).blend),
        multiplier_(method, Pairing::product, problem.parts[0].weights.matrix.dtype, most, isa),
        sums_{nullptr, pitch_for(most.columns)},
        values_(sums_),
        scratch_(allocator, [&](Scratch::Cutter& cutter) {
          multiplier_.take_buffers(cutter);
          sums_.data = cutter.take<float>(most.rows * sums_.pitch);
          values_.data = cutter.take<float>(most.rows * sums_.pitch);
          line_ = cutter.take<float>(sums_.pitch);
        }) {}

  void project(const Block& block) const {
    const ProjectionPart& part = *block.part;
    const auto [rows, columns, depth] = block.sizes;
    const bool has_values = part.values.matrix.data != nullptr;
    apply(part.weights, block, sums_);
    if (has_values) apply(part.values, block, values_);
    for (std::int64_t row = 0; row < rows; ++row) {
      float* const own = sums_.row(row);
      if (has_values || part.activation != Activation::none)
        kernels_.activate(own, has_values ? values_.row(row) : nullptr, part.activation, columns,
                          own);
      if (part.addend.data != nullptr || part.scale != 1)
        blend_(own, part.scale, read(part.addend, block.row + row, block), 1, columns);
    }
    const Matrix output = part.output.from(block.row, block.column);
    Stager(output.dtype, DType::float32, isa_)
        .write(output.data, patch_of(output, rows, columns), sums_.data, sums_.pitch);
  }

 private:
  /// The block's columns of one row, or null for an operand that the call doesn't have.
  [[nodiscard]] const float* read(const Matrix& matrix, std::int64_t row,
                                  const Block& block) const {
    if (matrix.data == nullptr) return nullptr;
    const std::int64_t columns = block.sizes.columns;
    Stager(matrix.dtype, DType::float32, isa_)
        .read(matrix.from(row, block.column).data, patch_of(matrix, 1, columns), line_, columns);
    return line_;
  }

  void apply(const LinearMap& map, const Block& block, Sums sums) const {
    const auto [rows, columns, depth] = block.sizes;
    const std::int64_t first_row = block.part->first_row + block.row;
    multiplier_.multiply(input_.from(first_row, 0), map.matrix.from(block.column, 0).transposed(),
                         block.sizes, sums);
    if (const float* const scales = read(map.scales, 0, block)) {
      for (std::int64_t row = 0; row < rows; ++row)
        kernels_.rescale(sums.row(row), units_[first_row + row], scales, columns);
    }
    if (const float* const bias = read(map.bias, 0, block)) {
      for (std::int64_t row = 0; row < rows; ++row) blend_(sums.row(row), 1, bias, 1, columns);
    }
  }

  Matrix input_;
  const float* units_;
  Isa isa_;
  const FusedKernels& kernels_;
  decltype(ProductKernels::blend) blend_;
  Multiplier multiplier_;
  Sums sums_;
  Sums values_;
  float* line_ = nullptr;
  Scratch scratch_;
};

void convert_rows(const ProjectionProblem& problem, const Input& input, Isa isa,
                  const Workers& all) {
  constexpr std::int64_t kGrain = 4096;
  const Workers workers =
      all.at_most(std::min(problem.rows, problem.rows * problem.depth / kGrain));
  const Stager stager(problem.input.dtype, DType::float32, isa);
  workers.run([&](int worker) {
    float* line = nullptr;
    const Scratch scratch(workers.allocator(), [&](Scratch::Cutter& cutter) {
      line = cutter.take<float>(input.units != nullptr ? pitch_for(problem.depth) : 0);
    });
    const Range own = workers.share(worker, problem.rows);
    for (std::int64_t row = own.begin; row < own.end; ++row) {
      const Matrix from = problem.input.from(row, 0);
      const Matrix to = input.rows.from(row, 0);
      stager.read(from.data, patch_of(from, 1, problem.depth),
                  line != nullptr ? line : to.elements<float>(), problem.depth);
      if (input.units == nullptr) continue;
      auto* const integers = to.elements<std::int16_t>();
      std::fill(integers + problem.depth, integers + to.row_step, 0);
      input.units[row] = FusedKernels::of(isa).quantize(line, problem.depth, integers);
    }
  });
}

/// Blocks that share their columns follow each other, and so find the weights in the cache.
std::vector<Block> cut_into_blocks(const ProjectionProblem& problem, BlockSizes most, int workers) {
  constexpr std::int64_t kBlocksEach = 2;
  std::int64_t all_columns = 0;
  for (const ProjectionPart& part : problem.parts)
    all_columns += part.columns * ceil_div(part.rows, most.rows);
  const std::int64_t even_share = ceil_div(all_columns, kBlocksEach * workers);
  std::vector<Block> blocks;
  for (const ProjectionPart& part : problem.parts) {
    const std::int64_t rows = round_up(ceil_div(part.rows, ceil_div(part.rows, most.rows)), 12);
    const std::int64_t most_columns =
        std::min<std::int64_t>(rows <= 12 ? 1024 : most.columns, even_share);
    const std::int64_t columns =
        round_up(ceil_div(part.columns, ceil_div(part.columns, most_columns)), kWidestLanes);
    for (std::int64_t column = 0; column < part.columns; column += columns) {
      for (std::int64_t row = 0; row < part.rows; row += rows) {
        blocks.push_back({&part,
                          row,
                          column,
                          {std::min(rows, part.rows - row),
                           std::min(columns, part.columns - column), problem.depth}});
      }
    }
  }
  return blocks;
}

}  // namespace

void project(const ProjectionProblem& problem, const Context& context) {
  const Isa isa = isa_for(context);
  const ProjectionPart& first = problem.parts[0];
  double cost = 0;
  for (const ProjectionPart& part : problem.parts)
    cost +=
        static_cast<double>((part.rows + 4) * part.columns) * static_cast<double>(problem.depth);
  const Workers workers =
      Workers(context).at_most(static_cast<std::int64_t>(std::min(cost / kProductGrain, 1e6)));

  const bool has_bytes = first.weights.matrix.dtype == DType::int8;
  // Experts each get some of the rows, while projections each get all of them.
  const std::int64_t usual_rows =
      first.rows == problem.rows ? first.rows : problem.rows / std::ssize(problem.parts);
  const Method method = method_for({.pairing = Pairing::product,
                                    .is_invariant = problem.is_invariant,
                                    .rows = usual_rows,
                                    .columns = first.columns,
                                    .depth = problem.depth,
                                    .first = has_bytes ? first.weights.matrix : problem.input,
                                    .second = first.weights.matrix.transposed()});

  // With the input widened once, a block can be tall, and its weights are transposed less often.
  constexpr std::int64_t kMostWidened = 4 << 20;
  const bool widens = method == Method::outer && problem.input.dtype != DType::float32 &&
                      problem.rows * problem.depth <= kMostWidened;
  Input input{problem.input};
  if (widens) input.rows = {nullptr, DType::float32, pitch_for(problem.depth), 1};
  if (has_bytes)
    input.rows = {nullptr, DType::int16, 2 * pitch_for(ceil_div<std::int64_t>(problem.depth, 2)),
                  1};
  const Scratch scratch(workers.allocator(), [&](Scratch::Cutter& cutter) {
    if (widens || has_bytes)
      input.rows.data =
          cutter.take<std::byte>(problem.rows * input.rows.row_step * size_of(input.rows.dtype));
    input.units = cutter.take<float>(has_bytes ? problem.rows : 0);
  });
  if (widens || has_bytes) convert_rows(problem, input, isa, workers);

  BlockSizes limits{method == Method::dots ? 60 : 192, 256};
  if (widens) limits = {528, 64};
  const std::vector<Block> blocks = cut_into_blocks(problem, limits, workers.size());
  BlockSizes most{1, 1, problem.depth};
  for (const Block& block : blocks) {
    most.rows = std::max(most.rows, block.sizes.rows);
    most.columns = std::max(most.columns, block.sizes.columns);
  }
  const Workers busy = workers.at_most(std::ssize(blocks));
  Dealer dealer(std::ssize(blocks), busy);
  busy.run([&](int worker) {
    const Projector projector(problem, input, method, most, isa, workers.allocator());
    dealer.drain(worker, [&](std::int64_t block) { projector.project(blocks[block]); });
  });
}

}  // namespace gemcut::cpu
