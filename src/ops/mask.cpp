// The operators that number a mask's trues. They mark them first, and then work from the marks.

#include "gemcut/mask.h"

#include "core/checks.h"
#include "core/scratch.h"
#include "core/variant.h"
#include "ops/devices.h"
#include "problems/mask.h"

namespace gemcut {
namespace {

class MarkedMask {
 public:
  /// If `most` is given, the call doesn't wait for a GPU, and uses `most` in place of the number of
  /// true elements.
  MarkedMask(const View& mask, const Context& context, std::optional<std::int64_t> most = {})
      : allocator_(mask.device(), context),
        marks_{.size = mask.element_count()},
        scratch_(allocator_, [&](Scratch::Cutter& cutter) {
          marks_.words = cutter.take<std::uint64_t>(marks_.chunks() * Marks::kChunkWords);
          marks_.chunk_starts = cutter.take<std::uint16_t>(marks_.chunks());
          marks_.tile_starts = cutter.take<std::int64_t>(marks_.size > 0 ? marks_.tiles() + 1 : 0);
        }) {
    if (marks_.size == 0) return;
    const bool waits = !most || mask.device().kind == Device::Kind::cpu;
    total_ = most.value_or(0);
    run_best_variant(MarkProblem{.device = mask.device(),
                                 .dtype = mask.dtype(),
                                 .input = mask.data(),
                                 .loop = in_row_major_order(mask),
                                 .marks = marks_,
                                 .total = waits ? &total_ : nullptr,
                                 .most = total_},
                     context);
  }

  [[nodiscard]] const Marks& marks() const { return marks_; }
  [[nodiscard]] std::int64_t total() const { return total_; }

 private:
  DeviceAllocator allocator_;
  Marks marks_;
  Scratch scratch_;
  std::int64_t total_ = 0;
};

void check_mask(std::string_view op, const View& full, int dim, const View& mask) {
  require(mask.dtype() == DType::boolean, op, "the mask must be boolean");
  require(dim >= 0 && dim <= full.rank() - mask.rank(), op,
          "the mask must cover dimensions that exist");
  for (int own = 0; own < mask.rank(); ++own) {
    require(mask.sizes()[own] == full.sizes()[dim + own], op, "the mask has the wrong sizes");
  }
  require(mask.device() == full.device(), op, "the views are on different devices");
  require_device(op, full.device());
}

/// Checks everything except the packed view's size along `dim`.
void check_packed(std::string_view op, const View& full, int dim, const View& mask,
                  const View& packed) {
  bool fits = packed.rank() == full.rank() - mask.rank() + 1;
  for (int own = 0; fits && own < packed.rank(); ++own) {
    fits =
        own == dim || packed.sizes()[own] == full.sizes()[own < dim ? own : own + mask.rank() - 1];
  }
  require(fits, op, "the packed view has the wrong sizes");
  require(packed.dtype() == full.dtype(), op, "the views must have one dtype");
}

PackProblem problem_for(const View& full, int dim, int mask_rank, const View& packed,
                        const MarkedMask& marked) {
  const std::int64_t width = size_of(full.dtype());
  PackProblem problem{.device = full.device(),
                      .is_boolean = full.dtype() == DType::boolean,
                      .marks = marked.marks(),
                      .room = marked.total(),
                      .full = static_cast<std::byte*>(full.data()),
                      .packed = static_cast<std::byte*>(packed.data()),
                      .item_bytes = width,
                      .packed_step = packed.sizes()[dim] > 1 ? packed.strides()[dim] * width : 0};
  for (int own = full.rank() - 1; own >= 0; --own) {
    const std::int64_t size = full.sizes()[own];
    const std::int64_t step = full.strides()[own] * width;
    if (own < dim) {
      problem.outer.add(size, {step, packed.strides()[own] * width});
    } else if (own < dim + mask_rank) {
      problem.places.add(size, {step});
    } else if (const Offsets<2> steps{step, packed.strides()[own - mask_rank + 1] * width};
               problem.inner.count == 1 &&
               steps == Offsets<2>{problem.item_bytes, problem.item_bytes}) {
      problem.item_bytes *= size;
    } else {
      problem.inner.add(size, steps);
    }
  }
  return problem;
}

}  // namespace

std::int64_t nonzero(const View& input, const MaskedOutputMaker& make_output,
                     const Context& context) {
  constexpr std::string_view kOp = "nonzero";
  require_device(kOp, input.device());
  const MarkedMask marked(input, context);
  const View output = make_output(marked.total());
  require(output.dtype() == DType::int64, kOp, "the output must be int64");
  require(output.sizes() == Dims{marked.total(), input.rank()}, kOp,
          "the output has the wrong sizes");
  check_operands(kOp, {&input}, {&output});
  if (output.element_count() == 0) return marked.total();

  CoordinatesProblem problem{.device = input.device(),
                             .marks = marked.marks(),
                             .total = marked.total(),
                             .rank = input.rank(),
                             .output = static_cast<std::int64_t*>(output.data()),
                             .row_step = output.strides()[0],
                             .column_step = output.strides()[1]};
  for (int dim = 0; dim < input.rank(); ++dim) problem.sizes[dim] = input.sizes()[dim];
  run_variant(problem, context);
  return marked.total();
}

std::int64_t masked_select(const View& input, int dim, const View& mask,
                           const MaskedOutputMaker& make_output, const Context& context) {
  constexpr std::string_view kOp = "masked_select";
  check_mask(kOp, input, dim, mask);
  const MarkedMask marked(mask, context);
  const View output = make_output(marked.total());
  check_packed(kOp, input, dim, mask, output);
  require(output.sizes()[dim] == marked.total(), kOp, "the output must hold each true once");
  check_operands(kOp, {&input, &mask}, {&output});
  if (output.element_count() > 0) {
    run_variant(problem_for(input, dim, mask.rank(), output, marked), context);
  }
  return marked.total();
}

void masked_assign(const View& target, int dim, const View& mask, const View& values,
                   const MaskedAssignOptions& options, const Context& context) {
  constexpr std::string_view kOp = "masked_assign";
  check_mask(kOp, target, dim, mask);
  check_packed(kOp, target, dim, mask, values);
  check_operands(kOp, {&mask, &values}, {&target});
  const std::int64_t given = values.sizes()[dim];
  std::optional<std::int64_t> most;
  if (options.allows_spare_values || given == 1) {
    most =
        options.allows_spare_values ? std::min(given, mask.element_count()) : mask.element_count();
  }
  const MarkedMask marked(mask, context, most);
  if (most ? marked.total() > *most : marked.total() != given) {
    throw Error(Error::Kind::out_of_range, "masked_assign: the mask has " +
                                               std::to_string(marked.total()) + " trues, for " +
                                               std::to_string(given) + " values");
  }
  if (marked.total() == 0 || target.element_count() == 0) return;
  PackProblem problem = problem_for(target, dim, mask.rank(), values, marked);
  problem.unpacks = true;
  run_variant(problem, context);
}

}  // namespace gemcut
