// repeat_interleave. Single elements are repeated directly. For slices, their numbers are repeated,
// a bounded piece at a time, and then looked up.

#include "core/checks.h"
#include "core/scratch.h"
#include "core/variant.h"
#include "gemcut/detail/index.h"
#include "ops/devices.h"
#include "problems/index.h"

namespace gemcut {
namespace {

constexpr std::string_view kOp = "repeat_interleave";

/// A piece's numbers stay in the L2 cache, and on a GPU take longer than their two launches.
std::int64_t piece_length(Device device) {
  return device.kind == Device::Kind::cpu ? 1 << 16 : 1 << 20;
}

void check(const View* input, int axis, const View& counts) {
  require(counts.rank() == 1 && (counts.dtype() == DType::int32 || counts.dtype() == DType::int64),
          kOp, "the counts must be int32 or int64, with one dimension");
  require_device(kOp, counts.device());
  if (input == nullptr) return;
  require(input->rank() > 0 && input->sizes()[axis] == counts.sizes()[0], kOp,
          "there must be a count for each slice");
  require(input->device() == counts.device(), kOp, "the views are on different devices");
}

void repeat_slices(const View& input, int axis, const View& output, RepeatProblem numbering,
                   Allocator& allocator, const Context& context) {
  const DType dtype = numbering.counts.size <= INT32_MAX ? DType::int32 : DType::int64;
  const std::int64_t piece = std::min(numbering.total, piece_length(input.device()));
  numbering.width = size_of(dtype);
  const Scratch scratch(allocator, [&](Scratch::Cutter& cutter) {
    numbering.output = cutter.take<std::byte>(piece * numbering.width);
  });
  for (numbering.first = 0; numbering.first < numbering.total; numbering.first += piece) {
    numbering.length = std::min(piece, numbering.total - numbering.first);
    run_best_variant(numbering, context);
    Dims sizes = output.sizes();
    sizes[axis] = numbering.length;
    std::byte* const start = static_cast<std::byte*>(output.data()) +
                             numbering.first * output.strides()[axis] * size_of(output.dtype());
    index_select(input, axis, {numbering.output, dtype, {numbering.length}, {1}, input.device()},
                 {start, output.dtype(), sizes, output.strides(), output.device()},
                 {.checks_first = false}, context);
  }
}

}  // namespace

void detail::repeat(const View* input, int dim, const View& counts,
                    std::optional<std::int64_t> known_total,
                    const std::function<View(std::int64_t)>& make_output, const Context& context) {
  const int axis = input != nullptr ? checked_axis(kOp, *input, dim) : 0;
  check(input, axis, counts);
  const Device device = counts.device();
  Counts tiled{.data = counts.data(),
               .size = counts.sizes()[0],
               .step = counts.strides()[0],
               .is_narrow = counts.dtype() == DType::int32};
  DeviceAllocator allocator(device, context);
  const Scratch scratch(allocator, [&](Scratch::Cutter& cutter) {
    tiled.starts = cutter.take<std::int64_t>(tiled.tiles() + 1);
  });
  std::int64_t total = known_total.value_or(-1);
  if (tiled.size > 0) {
    run_best_variant(CountsProblem{.device = device, .counts = tiled, .total = &total}, context);
  } else {
    total = total > 0 ? -1 : 0;
  }
  if (total < 0) {
    throw Error(Error::Kind::out_of_range,
                "repeat_interleave: a count is negative or too large, or their sum is not the "
                "output's size");
  }

  const View output = make_output(total);
  Dims sizes = input != nullptr ? input->sizes() : Dims{0};
  sizes[axis] = total;
  require(output.sizes() == sizes, kOp, "the output has the wrong sizes");
  require(input == nullptr || output.dtype() == input->dtype(), kOp,
          "the output must have the input's dtype");
  check_operands(kOp, {input, &counts}, {&output});
  if (output.element_count() == 0) return;

  RepeatProblem problem{.device = device, .counts = tiled, .total = total, .length = total};
  const bool is_direct = output.element_count() == total && output.strides()[axis] == 1 &&
                         output.dtype() != DType::boolean;
  if (input != nullptr && !is_direct) {
    return repeat_slices(*input, axis, output, problem, allocator, context);
  }
  if (input != nullptr) {
    problem.input = input->data();
    problem.input_step = input->strides()[axis];
  }
  problem.output = output.data();
  problem.width = size_of(output.dtype());
  run_variant(problem, context);
}

void repeat_interleave(const View& input, int dim, const View& counts, const View& output,
                       const Context& context) {
  require(output.rank() > 0 && output.rank() == input.rank(), kOp,
          "the output has the wrong sizes");
  detail::repeat(
      &input, dim, counts, output.sizes()[checked_axis(kOp, output, dim)],
      [&](std::int64_t /*total*/) { return output; }, context);
}

void repeat_interleave(const View& input, int dim, const View& counts,
                       const std::function<View(std::int64_t)>& make_output,
                       const Context& context) {
  detail::repeat(&input, dim, counts, std::nullopt, make_output, context);
}

}  // namespace gemcut
