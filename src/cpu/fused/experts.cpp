// The tokens' rows are gathered by expert, so each expert's weights are read once, and all experts
// share two parallel steps. A token then adds up its results in the order of its choices.

#include <numeric>
#include <vector>

#include "cpu/fused/kernels.h"
#include "cpu/product/multiplier.h"
#include "cpu/workers.h"

namespace gemcut::cpu {
namespace {

/// Where each choice's row stands among the gathered ones.
struct Seating {
  std::vector<std::int64_t> seats;
  /// Each expert's first row, and last the number of all rows.
  std::vector<std::int64_t> starts;

  /// It reads each choice once, since another thread may change them.
  Seating(const View& choices, std::int64_t experts) : starts(experts + 1) {
    const Matrix given = Matrix::of(choices);
    seats.reserve(choices.element_count());
    for (std::int64_t token = 0; token < choices.sizes()[0]; ++token) {
      for (std::int64_t i = 0; i < choices.sizes()[1]; ++i) {
        const std::int64_t expert = *given.from(token, i).elements<volatile std::int64_t>();
        if (expert < 0 || expert >= experts)
          throw Error(Error::Kind::out_of_range, "mix_experts: a choice is no expert");
        seats.push_back(expert);
        ++starts[expert];
      }
    }
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    for (std::size_t i = seats.size(); i-- > 0;) seats[i] = --starts[seats[i]];
  }
};

}  // namespace

void mix_experts(const View& input, const Experts& experts, const View& choices, const View& shares,
                 const View& output, bool is_invariant, const Context& context) {
  constexpr std::int64_t kGrain = 16 << 10;
  const std::int64_t tokens = input.sizes()[0];
  const std::int64_t width = input.sizes()[1];
  const std::int64_t inner = experts.gate.matrix.sizes()[1];
  const std::int64_t output_width = output.sizes()[1];
  const std::int64_t each = choices.sizes()[1];
  const std::int64_t count = tokens * each;
  const Seating seating(choices, experts.gate.matrix.sizes()[0]);

  const Isa isa = isa_for(context);
  const Workers workers = Workers(context).at_most(std::min(tokens, count * width / kGrain));
  const DType dtype = input.dtype();
  Matrix gathered{nullptr, dtype, width, 1};
  Matrix hidden{nullptr, dtype, inner, 1};
  Matrix results{nullptr, dtype, output_width, 1};
  const std::int64_t pitch = pitch_for(std::max(output_width, each));
  float* lines = nullptr;
  const Scratch scratch(workers.allocator(), [&](Scratch::Cutter& cutter) {
    // The gathered rows are no longer needed when the results are made.
    gathered.data = results.data =
        cutter.take<std::byte>(count * std::max(width, output_width) * size_of(dtype));
    hidden.data = cutter.take<std::byte>(count * inner * size_of(dtype));
    lines = cutter.take<float>(3 * pitch * workers.size());
  });

  workers.run([&](int worker) {
    const Stager mover(dtype, dtype, isa);
    const Range own = workers.share(worker, count);
    for (std::int64_t i = own.begin; i < own.end; ++i) {
      const Matrix row = Matrix::of(input).from(i / each, 0);
      mover.read(row.data, patch_of(row, 1, width), gathered.from(seating.seats[i], 0).data, width);
    }
  });

  std::vector<ProjectionPart> ups;
  std::vector<ProjectionPart> downs;
  for (std::int64_t expert = 0; expert + 1 < std::ssize(seating.starts); ++expert) {
    const std::int64_t first = seating.starts[expert];
    const std::int64_t rows = seating.starts[expert + 1] - first;
    if (rows == 0) continue;
    ups.push_back({first, rows, inner, LinearMap::of(experts.gate, expert), hidden.from(first, 0),
                   experts.activation, LinearMap::of(experts.up, expert)});
    downs.push_back(
        {first, rows, output_width, LinearMap::of(experts.down, expert), results.from(first, 0)});
  }
  project({Device::cpu(), gathered, count, width, ups, is_invariant}, context);
  project({Device::cpu(), hidden, count, inner, downs, is_invariant}, context);

  workers.run([&](int worker) {
    const auto stage = [&](const Matrix& matrix, std::int64_t row, std::int64_t length, float* to) {
      Stager(matrix.dtype, DType::float32, isa)
          .read(matrix.from(row, 0).data, patch_of(matrix, 1, length), to, length);
    };
    float* const sum = lines + 3 * pitch * worker;
    float* const result = sum + pitch;
    float* const own_shares = result + pitch;
    std::fill_n(result, pitch, 0);
    const Range own = workers.share(worker, tokens);
    for (std::int64_t token = own.begin; token < own.end; ++token) {
      stage(Matrix::of(shares), token, each, own_shares);
      std::fill_n(sum, pitch, 0);
      for (std::int64_t i = 0; i < each; ++i) {
        stage(results, seating.seats[token * each + i], output_width, result);
        ProductKernels::of(isa).blend(sum, 1, result, own_shares[i], output_width);
      }
      const Matrix row = Matrix::of(output).from(token, 0);
      Stager(row.dtype, DType::float32, isa)
          .write(row.data, patch_of(row, 1, output_width), sum, output_width);
    }
  });
}

}  // namespace gemcut::cpu
