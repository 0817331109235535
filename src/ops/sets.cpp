#include "gemcut/sets.h"

#include <algorithm>
#include <utility>

#include "core/checks.h"
#include "core/variant.h"
#include "ops/comparable.h"
#include "ops/devices.h"
#include "ops/staging.h"
#include "problems/sets.h"

namespace gemcut {
namespace {

/// One call of `unique` or `unique_consecutive`.
class UniqueCall {
 public:
  UniqueCall(std::string_view op, const View& input, const UniqueOutputs& outputs,
             const UniqueOptions& options, const Context& context)
      : op_(op), input_(input), outputs_(outputs), context_(context) {
    require(static_cast<bool>(outputs.values), op, "there must be an output for the values");
    if (options.dim) {
      require(input.rank() > 0, op, "a 0-dim input has no slices");
      axis_ = checked_axis(op, input, *options.dim);
    }
    count_ = axis_ ? input.sizes()[*axis_] : input.element_count();
    require(count_ == 0 || input.element_count() > 0, op, "the slices have no elements");
    if (outputs.inverse) {
      check_output(*outputs.inverse, DType::int64, axis_ ? Dims{count_} : input.sizes());
    }
    check_operands(op, {&input}, {pointer_to(outputs.inverse)});
    require_device(op, input.device());
  }

  std::int64_t run(bool is_consecutive) {
    if (count_ == 0) {
      make(0);
      return 0;
    }
    const Comparable comparable(input_, context_);
    const Staged elements(slices_first(comparable.view()), Staged::Use::input, context_);
    auto* const inverse = stage(inverse_, outputs_.inverse);
    run_variant(UniqueProblem{.device = input_.device(),
                              .codec = KeyCodec::of(input_.dtype(), false),
                              .elements = elements.data(),
                              .width = size_of(input_.dtype()),
                              .count = count_,
                              .length = input_.element_count() / count_,
                              .is_consecutive = is_consecutive,
                              .inverse = inverse,
                              .wants_first_indices = static_cast<bool>(outputs_.first_indices),
                              .make = [this](std::int64_t total) { return make(total); }},
                context_);
    for (const auto* const output : {&values_, &counts_, &first_indices_, &inverse_}) {
      if (*output) (*output)->write_back();
    }
    return total_;
  }

 private:
  [[nodiscard]] View slices_first(const View& view) const {
    return with_axis_first(view, axis_.value_or(0));
  }

  void check_output(const View& output, DType dtype, const Dims& sizes) const {
    require(output.dtype() == dtype, op_, "values must have the input's dtype, and the rest int64");
    require(output.sizes() == sizes, op_, "an output has the wrong sizes");
  }

  std::int64_t* stage(std::optional<Staged>& staged, const std::optional<View>& output) const {
    if (!output) return nullptr;
    return static_cast<std::int64_t*>(
        staged.emplace(*output, Staged::Use::output, context_).data());
  }

  Entries make(std::int64_t total) {
    total_ = total;
    const auto make_numbers = [&](const UniqueOutputs::Maker& maker) {
      std::optional<View> numbers;
      if (maker) check_output(numbers.emplace(maker(total)), DType::int64, {total});
      return numbers;
    };
    Dims sizes = axis_ ? input_.sizes() : Dims{0};
    sizes[axis_.value_or(0)] = total;
    const View values = outputs_.values(total);
    check_output(values, input_.dtype(), sizes);
    const std::optional<View> counts = make_numbers(outputs_.counts);
    const std::optional<View> first_indices = make_numbers(outputs_.first_indices);
    check_operands(op_, {&input_, pointer_to(outputs_.inverse)},
                   {&values, pointer_to(counts), pointer_to(first_indices)});
    return {.values = values_.emplace(slices_first(values), Staged::Use::output, context_).data(),
            .counts = stage(counts_, counts),
            .first_indices = stage(first_indices_, first_indices)};
  }

  std::string_view op_;
  const View& input_;
  const UniqueOutputs& outputs_;
  const Context& context_;
  std::optional<int> axis_;
  std::int64_t count_ = 0;
  std::int64_t total_ = 0;
  std::optional<Staged> values_;
  std::optional<Staged> counts_;
  std::optional<Staged> first_indices_;
  std::optional<Staged> inverse_;
};

void check_search(const View& boundaries, const View& values, const View& positions,
                  const View* sorter) {
  constexpr std::string_view kOp = "searchsorted";
  const int last = boundaries.rank() - 1;
  require(last >= 0, kOp, "the boundaries must have a dimension");
  require(boundaries.dtype() == values.dtype(), kOp, "boundaries and values differ in dtype");
  if (last > 0) {
    Dims sizes = boundaries.sizes();
    sizes[last] = values.sizes()[last];
    require(sizes == values.sizes(), kOp,
            "the boundaries must be 1-dim, or have the values' sizes but for the last");
  }
  require(positions.sizes() == values.sizes(), kOp, "positions and values differ in size");
  require(positions.dtype() == DType::int64 ||
              (positions.dtype() == DType::int32 && boundaries.sizes()[last] <= INT32_MAX),
          kOp, "positions must be int64, or int32 if that holds the number of boundaries");
  require(sorter == nullptr ||
              (sorter->dtype() == DType::int64 && sorter->sizes() == boundaries.sizes()),
          kOp, "the sorter must be int64, of the boundaries' sizes");
  check_operands(kOp, {&boundaries, &values, sorter}, {&positions});
  require_device(kOp, values.device());
}

}  // namespace

std::int64_t unique(const View& input, const UniqueOutputs& outputs, const UniqueOptions& options,
                    const Context& context) {
  return UniqueCall("unique", input, outputs, options, context).run(false);
}

std::int64_t unique_consecutive(const View& input, const UniqueOutputs& outputs,
                                const UniqueOptions& options, const Context& context) {
  return UniqueCall("unique_consecutive", input, outputs, options, context).run(true);
}

void mode(const View& input, const View& values, const View& indices, const ModeOptions& options,
          const Context& context) {
  const int axis = checked_axis("mode", input, options.dim);
  Dims sizes = input.sizes();
  if (input.rank() > 0) {
    require(std::exchange(sizes[axis], 1) > 0, "mode", "there are no elements to choose from");
  }
  require(values.dtype() == input.dtype() && indices.dtype() == DType::int64, "mode",
          "values must have the input's dtype, and indices int64");
  require(values.sizes() == sizes && indices.sizes() == sizes, "mode",
          "an output must have the input's sizes, with one element along dim");
  check_operands("mode", {&input}, {&values, &indices});
  require_device("mode", input.device());
  if (input.element_count() == 0) return;

  // Rows of one element are only copied, and then the writes cost more than the reads.
  const MemoryOrder order(input.element_count() == values.element_count() ? indices : input);
  const Comparable comparable(input, context);
  run_variant(ModeProblem{.device = input.device(),
                          .codec = KeyCodec::of(input.dtype(), false),
                          .keys = Rows::along(comparable.view(), axis, order),
                          .values = Rows::along(values, axis, order),
                          .indices = Rows::along(indices, axis, order)},
              context);
}

void searchsorted(const View& boundaries, const View& values, const View& positions,
                  const SearchOptions& options, const Context& context) {
  check_search(boundaries, values, positions, pointer_to(options.sorter));
  if (values.element_count() == 0) return;

  const int last = boundaries.rank() - 1;
  const std::int64_t length = boundaries.sizes()[last];
  const std::int64_t queries = last == 0 ? values.element_count() : values.sizes()[last];
  std::optional<Staged> staged_sorter;
  const std::int64_t* sorter = nullptr;
  if (options.sorter) {
    sorter = static_cast<const std::int64_t*>(
        staged_sorter.emplace(*options.sorter, Staged::Use::input, context).data());
    require(values.device().kind != Device::Kind::cpu ||
                std::all_of(sorter, sorter + boundaries.element_count(),
                            [&](std::int64_t index) { return 0 <= index && index < length; }),
            "searchsorted", "a sorter index is out of range");
  }
  const Comparable comparable_boundaries(boundaries, context);
  const Comparable comparable_values(values, context);
  const Staged staged_boundaries(comparable_boundaries.view(), Staged::Use::input, context);
  const Staged staged_values(comparable_values.view(), Staged::Use::input, context);
  const Staged staged_positions(positions, Staged::Use::output, context);
  run_variant(SearchProblem{.device = values.device(),
                            .codec = KeyCodec::of(values.dtype(), false),
                            .width = size_of(values.dtype()),
                            .rows = values.element_count() / queries,
                            .length = length,
                            .queries = queries,
                            .right = options.right,
                            .boundaries = staged_boundaries.data(),
                            .sorter = sorter,
                            .values = staged_values.data(),
                            .positions = staged_positions.data(),
                            .has_narrow_positions = positions.dtype() == DType::int32},
              context);
  staged_positions.write_back();
}

}  // namespace gemcut
