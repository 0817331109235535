// Every form of scattering is one problem: they differ only in how their operands' dimensions line
// up.

#include "gemcut/scatter.h"

#include <cstring>

#include "core/checks.h"
#include "core/variant.h"
#include "cpu/buffer.h"
#include "cpu/skeletons/lookups.h"
#include "cpu/workers.h"
#include "gemcut/detail/scatter.h"
#include "ops/staging.h"
#include "problems/scatter.h"

namespace gemcut {
namespace {

using enum ScatterProblem::Operand;

std::int64_t dense_bytes_of(const View& view) {
  const Loop<1> loop = in_memory_order(view);
  const bool is_dense = loop.count == 1 || (loop.rank == 1 && loop.axes[0].step[0] == 1);
  return is_dense ? loop.count * size_of(view.dtype()) : 0;
}

bool have_one_layout(const View& first, const View& second) {
  for (int dim = 0; dim < first.rank(); ++dim) {
    if (first.sizes()[dim] > 1 && first.strides()[dim] != second.strides()[dim]) return false;
  }
  return true;
}

/// Collects each operand's stride along each dimension of the updates, which starts out as zero.
class Scatter {
 public:
  /// With no input, the output starts as zeros.
  Scatter(std::string_view op, const View* input, const View& source, const View& output,
          const ScatterOptions& options)
      : op_(op),
        input_(input),
        source_(source),
        output_(output),
        options_(options),
        width_(size_of(output.dtype())) {
    require(source.dtype() == output.dtype(), op, "the source must have the output's dtype");
    require(
        input == nullptr || (input->dtype() == output.dtype() && input->sizes() == output.sizes()),
        op, "the output must have the input's dtype and sizes");
    require(options.combine <= Combine::min, op, "unknown combination");
    const double scale = options.scale;
    require(scale == 1 || (options.combine == Combine::sum && output.dtype() != DType::boolean &&
                           (is_float(output.dtype()) ||
                            (std::abs(scale) < 0x1p63 && scale == std::trunc(scale)))),
            op, "only a sum of numbers has a scale, and that of integers is whole");
    is_in_place_ =
        input != nullptr && input->data() == output.data() && have_one_layout(*input, output);
    is_host_value_ = source.element_count() == 1 && source.device().kind == Device::Kind::cpu;
    check_operands(op, {is_in_place_ ? nullptr : input, is_host_value_ ? nullptr : &source},
                   {&output});
    require_device(op, output.device());
  }

  ScatterProblem& problem() { return problem_; }

  /// Adds a dimension of the updates. It runs along `output_dim`, or if that is absent, along the
  /// indices.
  void add_dim(std::int64_t size, std::optional<int> output_dim) {
    require(rank_ < kMaxRank, op_, "the updates have more than 16 dimensions");
    steps_[rank_] = {output_dim ? output_.strides()[*output_dim] * width_ : 0};
    sizes_[rank_++] = size;
  }

  /// Lines the source up with the updates, by their last dimensions.
  void follow_source(bool may_be_larger) {
    if (source_.element_count() == 1) return;
    require(may_be_larger ? source_.rank() == rank_ : source_.rank() <= rank_, op_,
            "the source has the wrong rank");
    for (int dim = 0, own = rank_ - source_.rank(); dim < source_.rank(); ++dim, ++own) {
      const std::int64_t size = source_.sizes()[dim];
      require(may_be_larger ? size >= sizes_[own] : size == 1 || size == sizes_[own], op_,
              "the source has the wrong sizes");
      if (size > 1) steps_[own][kSource] = source_.strides()[dim] * width_;
    }
  }

  /// The indices are broadcast to the updates' dimensions that end before `end_dim`.
  void look_up(const View& indices, int end_dim, int output_dim) {
    require(indices.dtype() == DType::int32 || indices.dtype() == DType::int64, op_,
            "indices must be int32 or int64");
    check_operands(op_, {&indices}, {&output_});
    for (int dim = 0, own = end_dim - indices.rank(); dim < indices.rank(); ++dim, ++own) {
      if (indices.sizes()[dim] == 1) continue;
      require(indices.sizes()[dim] == sizes_[own], op_, "the indices can't be broadcast together");
      steps_[own][kIndices + problem_.lookup_count] = indices.strides()[dim];
    }
    const std::int64_t bound = output_.sizes()[output_dim];
    problem_.lookups[problem_.lookup_count++] = {
        .indices = indices.data(),
        .bound = bound,
        .stride = bound > 1 ? output_.strides()[output_dim] * width_ : 0,
        .is_narrow = indices.dtype() == DType::int32,
        .wrap = options_.wrap};
  }

  void run(const Context& context) {
    const bool has_updates = std::count(sizes_.begin(), sizes_.begin() + rank_, 0) == 0;
    if (output_.element_count() == 0) {
      if (!has_updates || problem_.skips) return;
      throw Error(Error::Kind::out_of_range, std::string(op_) + ": the output is empty");
    }
    describe(context);
    if (has_updates) make_loop();
    if (problem_.order != SumOrder::any) check_limits();
    if (has_updates && options_.checks_first && problem_.device.kind == Device::Kind::cpu) {
      if (is_cheap_to_undo()) return update_or_undo(context);
      for (int i = 0; i < problem_.lookup_count; ++i) {
        cpu::check_indices(problem_.lookups[i], problem_.loop.narrowed<1>(kIndices + i), context);
      }
    }
    update(context, has_updates);
  }

 private:
  using Steps = Offsets<ScatterProblem::kOperands>;

  void update(const Context& context, bool has_updates) {
    if (!is_in_place_) begin(context, has_updates);
    if (!has_updates) return;
    if (!options_.includes_input && options_.combine != Combine::assign) forget_input(context);
    run_variant(problem_, context);
  }

  /// Saving a small output costs less than a first pass over many indices.
  [[nodiscard]] bool is_cheap_to_undo() const {
    constexpr std::int64_t kMostBytes = 1 << 20;
    std::int64_t indices = 1;
    for (const auto& [size, step] : std::span(problem_.loop.axes, problem_.loop.rank))
      indices *= step[kIndices] != 0 ? size : 1;
    return problem_.dense_bytes > 0 && problem_.dense_bytes <= std::min(indices, kMostBytes);
  }

  void update_or_undo(const Context& context) {
    const cpu::Buffer<std::byte> saved(cpu::Workers(context), problem_.dense_bytes);
    std::memcpy(saved.data(), problem_.output, problem_.dense_bytes);
    try {
      update(context, true);
    } catch (...) {
      std::memcpy(problem_.output, saved.data(), problem_.dense_bytes);
      throw;
    }
  }

  void describe(const Context& context) {
    const bool is_on_host = output_.device().kind == Device::Kind::cpu;
    const bool rounds = options_.combine == Combine::sum || options_.combine == Combine::product;
    problem_.device = output_.device();
    problem_.dtype = output_.dtype();
    problem_.combine = options_.combine;
    problem_.output = static_cast<std::byte*>(output_.data());
    problem_.dense_bytes = dense_bytes_of(output_);
    problem_.scale = options_.scale;
    problem_.fuses_scale = options_.fuses_scale;
    problem_.rounds_once = options_.rounds_once && is_on_host && rounds && is_half(output_.dtype());
    if (is_on_host) problem_.threads = cpu::Workers(context).size();
    if (is_on_host || !is_float(output_.dtype())) problem_.order = SumOrder::any;
    if (is_host_value_) {
      std::memcpy(&problem_.constant, source_.data(), width_);
    } else {
      problem_.source = static_cast<const std::byte*>(source_.data());
    }
  }

  /// Where the two have different orders, a GPU does better to scatter its reads than its writes.
  /// The exceptions are long lines of updates to a cached output, whose writes would collide, and
  /// assignments whose indices scatter the writes anyway.
  [[nodiscard]] bool follows_output(std::span<const int> dims) const {
    if (problem_.device.kind == Device::Kind::cpu || dims.empty()) return false;
    const bool assigns = options_.combine == Combine::assign;
    const int inner =
        std::ranges::min(dims, {}, [&](int dim) { return std::abs(steps_[dim][kSource]); });
    if (steps_[inner][kOutput] == 0)
      return !assigns ||
             std::ranges::any_of(dims, [&](int dim) { return steps_[dim][kIndices] == 0; });
    const bool has_long_lines = std::ranges::any_of(
        dims, [&](int dim) { return steps_[dim][kOutput] == 0 && sizes_[dim] >= 1024; });
    return !has_long_lines || output_.element_count() * width_ > kGpuCachedBytes ||
           (assigns && problem_.table_bytes() <= 4096);
  }

  /// Orders the loop like the source's memory, or like the output's if the source is broadcast.
  /// Dimensions along which updates can hit the same place keep their order, since the order of
  /// updates matters.
  void make_loop() {
    std::array<int, kMaxRank> dims;
    int count = 0;
    int broadcast = 0;
    for (int dim = rank_ - 1; dim >= 0; --dim) {
      if (sizes_[dim] == 1) continue;
      dims[count++] = dim;
      broadcast += steps_[dim][kSource] == 0 ? 1 : 0;
    }
    problem_.has_one_value = broadcast == count;
    const auto can_meet = [&](int dim) { return steps_[dim][kOutput] == 0; };
    // On the host, an index for each element is the most to read, and the output mostly lies like
    // it.
    const bool follows_indices = problem_.device.kind == Device::Kind::cpu &&
                                 std::all_of(dims.begin(), dims.begin() + count,
                                             [&](int dim) { return steps_[dim][kIndices] != 0; });
    const bool follows_source = broadcast == 0 && !follows_output(std::span(dims).first(count));
    const auto stride = [&](int dim) {
      if (follows_indices) return std::abs(steps_[dim][kIndices]);
      if (follows_source) return std::abs(steps_[dim][kSource]);
      return std::abs(can_meet(dim) ? problem_.lookups[0].stride : steps_[dim][kOutput]);
    };
    std::array<int, kMaxRank> order;
    for (int i = 0; i < count; ++i) {
      int slot = i;
      for (; slot > 0 && stride(order[slot - 1]) > stride(dims[i]); --slot)
        order[slot] = order[slot - 1];
      order[slot] = dims[i];
    }
    const int* next_meeting = dims.data();
    for (int dim : std::span(order).first(count)) {
      if (can_meet(dim)) {
        while (!can_meet(*next_meeting)) ++next_meeting;
        dim = *next_meeting++;
      }
      const std::int64_t bytes = problem_.item_bytes();
      if (problem_.loop.count == 1 &&
          steps_[dim] == Steps{bytes, problem_.has_one_value ? 0 : bytes}) {
        problem_.item_length *= sizes_[dim];
      } else {
        problem_.loop.add(sizes_[dim], steps_[dim]);
      }
    }
  }

  void check_limits() const {
    double indices = 1;
    double places = 1;
    for (int dim = 0; dim < rank_; ++dim) {
      if (steps_[dim][kOutput] == 0) indices *= static_cast<double>(sizes_[dim]);
    }
    for (int i = 0; i < problem_.lookup_count; ++i)
      places *= static_cast<double>(problem_.lookups[i].bound);
    require(indices < 0x1p31 && places < 0x1p32, op_,
            "a repeatable sum has fewer than 2^31 indices, and fewer than 2^32 places");
  }

  /// A plain copy is left to the kernel, which may then find what it has copied in the cache.
  void begin(const Context& context, bool has_updates) {
    if (input_ != nullptr && (problem_.dense_bytes == 0 || !have_one_layout(*input_, output_))) {
      return copy_elements(*input_, output_, context);
    }
    problem_.start = {
        .device = problem_.device,
        .input = input_ != nullptr ? static_cast<std::byte*>(input_->data()) : nullptr,
        .output = problem_.output,
        .bytes = problem_.dense_bytes};
    if (!has_updates) run_best_variant(*problem_.start, context);
  }

  void forget_input(const Context& context) {
    ScatterProblem reset = problem_;
    reset.combine = Combine::assign;
    reset.source = nullptr;
    reset.has_one_value = true;
    reset.constant = identity_of(options_.combine, output_.dtype());
    reset.rounds_once = false;
    reset.order = SumOrder::any;
    for (auto& axis : std::span(reset.loop.axes, reset.loop.rank)) axis.step[kSource] = 0;
    run_best_variant(reset, context);
    problem_.start.reset();
  }

  std::string_view op_;
  const View* input_;
  const View& source_;
  const View& output_;
  const ScatterOptions& options_;
  std::int64_t width_;
  bool is_in_place_;
  bool is_host_value_;
  int rank_ = 0;
  std::array<std::int64_t, kMaxRank> sizes_;
  std::array<Steps, kMaxRank> steps_;
  ScatterProblem problem_;
};

}  // namespace

void scatter(const View& input, int dim, const View& indices, const View& source,
             const View& output, const ScatterOptions& options, const Context& context) {
  constexpr std::string_view kOp = "scatter";
  require(output.rank() > 0 && indices.rank() == output.rank(), kOp,
          "the views must have one rank, of at least 1");
  require(!options.is_repeatable, kOp, "only index_put has a repeatable sum");
  const int axis = checked_axis(kOp, output, dim);
  Scatter scatter(kOp, &input, source, output, options);
  for (int own = 0; own < output.rank(); ++own) {
    require(own == axis || indices.sizes()[own] <= output.sizes()[own], kOp,
            "the indices are larger than the output");
    scatter.add_dim(indices.sizes()[own], own == axis ? std::nullopt : std::optional(own));
  }
  scatter.follow_source(true);
  scatter.look_up(indices, output.rank(), axis);
  scatter.run(context);
}

void index_put(const View& input, std::span<const IndexedDim> indexed, const View& source,
               const View& output, const ScatterOptions& options, const Context& context) {
  constexpr std::string_view kOp = "index_put";
  require(!indexed.empty() && indexed.size() <= kMaxIndexedDims, kOp,
          "from 1 to 8 dimensions can be indexed");
  require(!options.is_repeatable || (options.combine == Combine::sum && options.scale == 1), kOp,
          "only a sum with no scale can be repeatable");
  int index_rank = 0;
  for (int last = -1; const IndexedDim& each : indexed) {
    require(last < each.dim && each.dim < output.rank(), kOp,
            "the dims must ascend, from 0 to below the output's rank");
    last = each.dim;
    index_rank = std::max(index_rank, each.indices.rank());
  }
  const bool are_neighbours = indexed.back().dim - indexed.front().dim + 1 == std::ssize(indexed);
  const int first = are_neighbours ? indexed.front().dim : 0;

  Scatter scatter(kOp, &input, source, output, options);
  for (int dim = 0; dim < first; ++dim) scatter.add_dim(output.sizes()[dim], dim);
  for (int back = index_rank; back > 0; --back) {
    std::int64_t size = 1;
    for (const auto& [dim, indices] : indexed) {
      if (size == 1 && indices.rank() >= back) size = indices.sizes()[indices.rank() - back];
    }
    scatter.add_dim(size, std::nullopt);
  }
  std::int64_t slice = 1;
  for (int dim = first; dim < output.rank(); ++dim) {
    if (std::ranges::count(indexed, dim, &IndexedDim::dim) > 0) continue;
    scatter.add_dim(output.sizes()[dim], dim);
    slice *= std::min<std::int64_t>(output.sizes()[dim], slice > 32 ? 1 : 33);
  }
  scatter.follow_source(false);
  for (const auto& [dim, indices] : indexed) scatter.look_up(indices, first + index_rank, dim);
  if (options.is_repeatable) {
    scatter.problem().order = slice > 32 ? SumOrder::each : SumOrder::apart;
    if (slice == 1) scatter.problem().order = SumOrder::lanes;
  }
  scatter.run(context);
}

void embedding_backward(const View& gradient, const View& indices, const View& output,
                        const EmbeddingBackwardOptions& options, const Context& context) {
  constexpr std::string_view kOp = "embedding_backward";
  require(is_float(output.dtype()) && output.rank() == 2, kOp,
          "the output must be floating, with two dimensions");
  bool fits = gradient.rank() == indices.rank() + 1 &&
              gradient.sizes()[indices.rank()] == output.sizes()[1];
  for (int dim = 0; fits && dim < indices.rank(); ++dim)
    fits = gradient.sizes()[dim] == indices.sizes()[dim];
  require(fits, kOp, "the gradient has the wrong sizes");
  require(gradient.device() == output.device(), kOp, "the views are on different devices");
  check_operands(kOp, {&gradient, &indices}, {&output});
  require_device(kOp, output.device());

  const Staged staged(output, Staged::Use::output, context);
  const View table = row_major_like(output, staged.data());
  const ScatterOptions sum{.combine = Combine::sum, .checks_first = false, .fuses_scale = true};
  Scatter scatter(kOp, nullptr, gradient, table, sum);
  for (int dim = 0; dim < indices.rank(); ++dim)
    scatter.add_dim(indices.sizes()[dim], std::nullopt);
  scatter.add_dim(output.sizes()[1], 1);
  scatter.follow_source(false);
  scatter.look_up(indices, indices.rank(), 0);
  ScatterProblem& problem = scatter.problem();
  problem.skips = true;
  problem.padding = options.padding_index;
  problem.scales_by_frequency = options.scales_by_frequency;
  problem.order =
      indices.element_count() <= detail::kMostUnsortedIndices && !options.scales_by_frequency
          ? SumOrder::blocks
          : SumOrder::tens;
  scatter.run(context);
  staged.write_back();
}

}  // namespace gemcut
