#include "core/reduction.h"

#include <algorithm>
#include <span>

namespace gemcut {
namespace {

/// Walking a longer dimension with gaps beats starting so many segments.
constexpr std::int64_t kShortSegment = 8;

enum Operand : std::uint8_t { kAddress, kPosition };

}  // namespace

ReducedDims::ReducedDims(const View& input, const Dims& result_sizes) {
  const MemoryOrder order(input);
  // Expanded dimensions go last: there is nothing to gain from walking along one.
  for (const bool is_expanded : {false, true}) {
    for (const int dim : order) {
      if ((input.strides()[dim] == 0) != is_expanded) continue;
      (result_sizes[dim] == 1 ? reduced_[reduced_count_++] : kept_[kept_count_++]) = dim;
    }
  }
  Dims reduced_sizes = input.sizes();
  for (const int dim : std::span(kept_).first(kept_count_)) reduced_sizes[dim] = 1;
  position_strides_ = View::row_major_strides(reduced_sizes);
}

void ReducedDims::drop_repeats(const View& input) {
  while (reduced_count_ > 0 && input.strides()[reduced_[reduced_count_ - 1]] == 0) --reduced_count_;
}

Reduction ReducedDims::reduction(const View& input, bool needs_positions) const {
  Loop<2> loop;
  for (const int dim : std::span(reduced_).first(reduced_count_)) {
    loop.add(input.sizes()[dim],
             {input.strides()[dim], needs_positions ? position_strides_[dim] : 0});
  }
  if (loop.count == 1) loop.axes[0].step[kAddress] = 1;
  using Run = Loop<2>::Axis;
  const std::span runs(loop.axes, loop.rank);
  const Run& axis =
      runs[0].size >= kShortSegment ? runs[0] : *std::ranges::max_element(runs, {}, &Run::size);

  Reduction reduction{.rows = results(input),
                      .segments = Rows::packed(nullptr, 0, 1, axis.size),
                      .positions = Rows::packed(nullptr, 0, 1, axis.size)};
  reduction.rows.length = axis.size;
  reduction.rows.step = axis.step[kAddress];
  reduction.positions.step = axis.step[kPosition];
  for (const Run& run : runs) {
    if (&run == &axis) continue;
    reduction.segments.add(run.size, {run.step[kAddress]});
    reduction.positions.add(run.size, {run.step[kPosition]});
  }
  return reduction;
}

Rows ReducedDims::results(const View& result) const {
  Rows rows = Rows::packed(result.data(), size_of(result.dtype()), 1, 1);
  for (const int dim : std::span(kept_).first(kept_count_)) {
    rows.add(result.sizes()[dim], {result.strides()[dim]});
  }
  return rows;
}

}  // namespace gemcut
