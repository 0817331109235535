// Integers have no order, so the skeleton may walk them as it likes.

#include "cuda/scan/variants.h"
#include "cuda/skeletons/scan.cuh"

namespace gemcut::cuda {
namespace {

/// The sum of this many bytes fits 32 bits, which take half as many shuffles as 64.
constexpr std::int64_t kLongestBytePiece = 1 << 23;

template <class Bits, bool IsProduct>
struct Running {
  using Element = Bits;
  using State = std::uint64_t;
  using Partial = std::conditional_t<sizeof(Bits) == 1 && !IsProduct, std::uint32_t, State>;

  DType dtype;
  Rows output;

  __device__ static Partial start() { return IsProduct ? 1 : 0; }
  __device__ static State place(Partial partial, const Positions& /*positions*/) {
    return static_cast<std::make_signed_t<Partial>>(partial);
  }
  template <class T>
  __device__ static T merge(T a, T b) {
    return IsProduct ? a * b : a + b;
  }
  template <class T>
  __device__ static T follow(T earlier, T later) {
    return merge(earlier, later);
  }

  __device__ void take(Partial& partial, Bits bits, int /*column*/) const {
    Partial number = static_cast<std::make_signed_t<Bits>>(bits);
    if (sizeof(Bits) == 1 && dtype != DType::int8)
      number = dtype == DType::uint8 ? bits : bits != 0;
    partial = merge(partial, number);
  }

  __device__ auto writer(std::int64_t row) const {
    return [first = output.elements<std::byte>() + output.offset(row) * output.width,
            step = output.step, width = output.width](std::int64_t column, State state) {
      if (width == 8)
        return static_cast<void>(reinterpret_cast<State*>(first)[column * step] = state);
      with_width(width, [&]<class Own>(Own) {
        reinterpret_cast<Own*>(first)[column * step] = static_cast<Own>(state);
      });
    };
  }
};

}  // namespace

void scan_integers(const RunningProblem& problem, int least_pieces, const Context& context) {
  Queue queue(problem.device.index, context);
  const Dims sizes{problem.sheets, problem.length, problem.columns};
  const View input(problem.input, problem.dtype, sizes, View::row_major_strides(sizes),
                   problem.device);
  const Rows rows = Rows::along(input, 1, MemoryOrder(input));
  Rows output = rows;
  output.data = problem.output;
  output.width = size_of(problem.output_dtype);
  const bool is_across = problem.columns >= 4 && rows.count >= 32;
  if (rows.width == 1)
    least_pieces = std::max<int>(least_pieces, ceil_div(rows.length, kLongestBytePiece));
  with_width(rows.width, [&]<class Bits>(Bits) {
    problem.is_product
        ? scan(Running<Bits, true>{problem.dtype, output}, rows, is_across, least_pieces, queue)
        : scan(Running<Bits, false>{problem.dtype, output}, rows, is_across, least_pieces, queue);
  });
}

}  // namespace gemcut::cuda
