#include "core/reduction.h"

#include <algorithm>
#include <span>

namespace gemcut {
namespace {

/// Walking a longer dimension with gaps beats starting so many segments.
constexpr std::int64_t kShortSegment = 8;

struct Run {
  std::int64_t size = 1;
  std::int64_t stride = 1;
  std::int64_t position_stride = 0;
};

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
  std::array<Run, kMaxRank> storage;
  int count = 0;
  for (const int dim : std::span(reduced_).first(reduced_count_)) {
    const Run next{.size = input.sizes()[dim],
                   .stride = input.strides()[dim],
                   .position_stride = needs_positions ? position_strides_[dim] : 0};
    Run& last = storage[std::max(count - 1, 0)];
    if (count > 0 && last.size * last.stride == next.stride &&
        last.size * last.position_stride == next.position_stride) {
      last.size *= next.size;
    } else {
      storage[count++] = next;
    }
  }
  const std::span runs = std::span(storage).first(std::max(count, 1));
  const Run& axis =
      runs[0].size >= kShortSegment ? runs[0] : *std::ranges::max_element(runs, {}, &Run::size);

  Reduction reduction{.rows = results(input),
                      .segments = Rows::packed(nullptr, 0, 1, axis.size),
                      .positions = Rows::packed(nullptr, 0, 1, axis.size)};
  reduction.rows.length = axis.size;
  reduction.rows.step = axis.stride;
  reduction.positions.step = axis.position_stride;
  for (const Run& run : runs) {
    if (&run == &axis) continue;
    reduction.segments.add_batch({.size = run.size, .stride = run.stride});
    reduction.positions.add_batch({.size = run.size, .stride = run.position_stride});
  }
  return reduction;
}

Rows ReducedDims::results(const View& result) const {
  Rows rows = Rows::packed(result.data(), size_of(result.dtype()), 1, 1);
  for (const int dim : std::span(kept_).first(kept_count_)) {
    rows.add_batch({.size = result.sizes()[dim], .stride = result.strides()[dim]});
  }
  return rows;
}

}  // namespace gemcut
