// Every form of indexing is one problem: they differ only in how their operands' dimensions line
// up.

#include "gemcut/index.h"

#include "core/checks.h"
#include "core/variant.h"
#include "cpu/skeletons/lookups.h"
#include "ops/devices.h"
#include "problems/index.h"

namespace gemcut {
namespace {

using enum GatherProblem::Operand;
constexpr std::string_view kWrongSizes = "the output has the wrong sizes";

/// Collects each operand's stride along each of the output's dimensions, which starts out as zero.
class Gather {
 public:
  Gather(std::string_view op, const View& input, const View& output, const IndexOptions& options)
      : op_(op), input_(input), output_(output), options_(options), width_(size_of(input.dtype())) {
    require(output.dtype() == input.dtype(), op, "the output must have the input's dtype");
    check_operands(op, {&input}, {&output});
    require_device(op, input.device());
    for (int dim = 0; dim < output.rank(); ++dim) steps_[dim] = {output.strides()[dim] * width_};
  }

  void follow_input(int input_dim, int output_dim) {
    steps_[output_dim][kInput] = input_.strides()[input_dim] * width_;
  }

  void take_whole(int input_dim, int output_dim) {
    require(input_.sizes()[input_dim] == output_.sizes()[output_dim], op_, kWrongSizes);
    follow_input(input_dim, output_dim);
  }

  /// The indices are broadcast to the output's dimensions that end before `end_dim`.
  void look_up(const View& indices, int end_dim, std::int64_t bound, std::int64_t stride) {
    require(indices.dtype() == DType::int32 || indices.dtype() == DType::int64, op_,
            "indices must be int32 or int64");
    check_operands(op_, {&indices}, {&output_});
    for (int dim = 0, target = end_dim - indices.rank(); dim < indices.rank(); ++dim, ++target) {
      if (indices.sizes()[dim] == 1) continue;
      require(indices.sizes()[dim] == output_.sizes()[target], op_, kWrongSizes);
      steps_[target][kIndices + problem_.lookup_count] = indices.strides()[dim];
    }
    problem_.lookups[problem_.lookup_count++] = {.indices = indices.data(),
                                                 .bound = bound,
                                                 .stride = bound > 1 ? stride * width_ : 0,
                                                 .is_narrow = indices.dtype() == DType::int32,
                                                 .wrap = options_.wrap};
  }

  void run(const Context& context, const Loop<1>* unraveling = nullptr) {
    if (output_.element_count() == 0) return;
    if (input_.element_count() == 0) {
      throw Error(Error::Kind::out_of_range, std::string(op_) + ": the input is empty");
    }
    problem_.device = input_.device();
    problem_.input = input_.data();
    problem_.output = output_.data();
    problem_.is_boolean = input_.dtype() == DType::boolean;
    problem_.unraveling = unraveling;
    problem_.item_bytes = width_;
    for (const int dim : MemoryOrder(output_)) {
      if (problem_.loop.count == 1 &&
          steps_[dim] == Steps{problem_.item_bytes, problem_.item_bytes}) {
        problem_.item_bytes *= output_.sizes()[dim];
      } else {
        problem_.loop.add(output_.sizes()[dim], steps_[dim]);
      }
    }
    if (options_.checks_first && problem_.device.kind == Device::Kind::cpu) {
      for (int i = 0; i < problem_.lookup_count; ++i) {
        cpu::check_indices(problem_.lookups[i], problem_.loop.narrowed<1>(kIndices + i), context);
      }
    }
    run_variant(problem_, context);
  }

 private:
  using Steps = Offsets<GatherProblem::kOperands>;

  std::string_view op_;
  const View& input_;
  const View& output_;
  const IndexOptions& options_;
  int width_;
  std::array<Steps, kMaxRank> steps_;
  GatherProblem problem_;
};

/// For `indexed` that are checked to be ascending axes. It needs only their `dim` and `indices`.
template <class Indexed>
void index_axes(std::string_view op, const View& input, const Indexed& indexed, const View& output,
                const IndexOptions& options, const Context& context) {
  const auto count = static_cast<int>(indexed.size());
  int index_rank = 0;
  for (const auto& each : indexed) index_rank = std::max(index_rank, each.indices.rank());
  require(output.rank() == input.rank() - count + index_rank, op, kWrongSizes);
  const bool are_neighbours = indexed.back().dim - indexed.front().dim == count - 1;
  const int first = are_neighbours ? indexed.front().dim : 0;

  Gather gather(op, input, output, options);
  for (int dim = 0, next = 0; dim < input.rank(); ++dim) {
    if (next < count && indexed[next].dim == dim) {
      gather.look_up(indexed[next++].indices, first + index_rank, input.sizes()[dim],
                     input.strides()[dim]);
    } else {
      gather.take_whole(dim, dim < first ? dim : dim - next + index_rank);
    }
  }
  gather.run(context);
}

struct IndexedAxis {
  int dim;
  const View& indices;
};

}  // namespace

void index(const View& input, std::span<const IndexedDim> indexed, const View& output,
           const IndexOptions& options, const Context& context) {
  require(!indexed.empty() && indexed.size() <= kMaxIndexedDims, "index",
          "from 1 to 8 dimensions can be indexed");
  for (int last = -1; const IndexedDim& each : indexed) {
    require(last < each.dim && each.dim < input.rank(), "index",
            "the dims must ascend, from 0 to below the input's rank");
    last = each.dim;
  }
  index_axes("index", input, indexed, output, options, context);
}

void index_select(const View& input, int dim, const View& indices, const View& output,
                  const IndexOptions& options, const Context& context) {
  constexpr std::string_view kOp = "index_select";
  require(input.rank() > 0, kOp, "the input must have a dimension");
  index_axes(kOp, input, std::array{IndexedAxis{checked_axis(kOp, input, dim), indices}}, output,
             options, context);
}

void gather(const View& input, int dim, const View& indices, const View& output,
            const IndexOptions& options, const Context& context) {
  constexpr std::string_view kOp = "gather";
  require(input.rank() > 0 && indices.rank() == input.rank() && output.rank() == input.rank(), kOp,
          "the views must have one rank, of at least 1");
  const int axis = checked_axis(kOp, input, dim);
  Gather gather(kOp, input, output, options);
  for (int other = 0; other < input.rank(); ++other) {
    if (other == axis || input.sizes()[other] == 1) continue;
    require(input.sizes()[other] >= output.sizes()[other], kOp, kWrongSizes);
    gather.follow_input(other, other);
  }
  gather.look_up(indices, output.rank(), input.sizes()[axis], input.strides()[axis]);
  gather.run(context);
}

void take(const View& input, const View& indices, const View& output, const IndexOptions& options,
          const Context& context) {
  const int whole = output.rank() - indices.rank();
  require(0 <= whole && whole <= input.rank(), "take", kWrongSizes);
  Gather gather("take", input, output, options);
  for (int i = 1; i <= whole; ++i) gather.take_whole(input.rank() - i, output.rank() - i);
  const int width = size_of(input.dtype());
  Loop<1> counted;
  for (int dim = input.rank() - whole - 1; dim >= 0 && input.element_count() > 0; --dim) {
    counted.add(input.sizes()[dim], {input.strides()[dim] * width});
  }
  gather.look_up(indices, indices.rank(), counted.count, counted.axes[0].step[0] / width);
  gather.run(context, counted.rank > 1 ? &counted : nullptr);
}

}  // namespace gemcut
