// Adds or assigns narrow items to a table that the cache holds, such as a graph's degrees or a
// histogram. Reading the indices and values is then all the cost, and every owner of a range would
// pay all of it. So one thread does each table, in one pass.

#include "cpu/scatter/owner.h"
#include "cpu/scatter/variants.h"
#include "cpu/skeletons/groups.h"
#include "cpu/skeletons/lookups.h"
#include "cpu/skeletons/prefetch.h"
#include "cpu/workers.h"

namespace gemcut::cpu {
namespace {

using enum ScatterProblem::Operand;

constexpr std::int64_t kLongestItem = 4;

using AddLine = void (*)(const ScatterProblem& problem, Offsets<3> start, std::int64_t count);

template <class T, class Index, int Length, bool Assigns = false>
void add_line(const ScatterProblem& problem, Offsets<3> start, std::int64_t count) {
  using Item = std::array<T, Length>;
  constexpr int kAhead = 512;
  const Lookup lookup = problem.lookups[0];
  const Index* const indices = static_cast<const Index*>(lookup.indices) + start[kIndices];
  auto* const output = reinterpret_cast<Item*>(problem.output + start[kOutput]);
  const std::byte* source = problem.source + start[kSource];
  Item one;
  if (problem.has_one_value) {
    for (T& each : one)
      std::memcpy(&each,
                  problem.source != nullptr ? source : static_cast<const void*>(&problem.constant),
                  sizeof(T));
    source = reinterpret_cast<const std::byte*>(&one);
  }
  const std::int64_t source_step = problem.loop.axes[0].step[kSource];
  const std::int64_t index_step = problem.loop.axes[0].step[kIndices];
  const auto find = [&](std::int64_t i) {
    const std::int64_t index = load_once(indices + i * index_step);
    return lookup.holds(index) ? index : position_of(index, lookup);
  };
  in_groups<8>(count, find, [&, i = std::int64_t{0}](int in_group, std::int64_t position) mutable {
    if (in_group == 0) {
      prefetch_unchecked(reinterpret_cast<const std::byte*>(indices),
                         (i + kAhead) * index_step * std::int64_t{sizeof(Index)});
      prefetch_unchecked(source, (i + kAhead) * source_step);
    }
    const Item update = *reinterpret_cast<const Item*>(source + i++ * source_step);
    for (int k = 0; k < Length; ++k)
      output[position][k] = Assigns ? update[k] : output[position][k] + update[k];
  });
}

template <class Index>
AddLine kernel_for(const ScatterProblem& problem) {
  constexpr std::array<AddLine, kLongestItem> kOfFloats{
      add_line<float, Index, 1>, add_line<float, Index, 2>, add_line<float, Index, 3>,
      add_line<float, Index, 4>};
  if (problem.combine == Combine::assign) {
    constexpr std::array<AddLine, 3> kOfWidths{add_line<std::uint16_t, Index, 1, true>,
                                               add_line<std::uint32_t, Index, 1, true>,
                                               add_line<std::uint64_t, Index, 1, true>};
    return kOfWidths.at(size_of(problem.dtype) / 4);
  }
  if (problem.dtype == DType::float32) return kOfFloats.at(problem.item_length - 1);
  if (problem.dtype == DType::float64) return add_line<double, Index, 1>;
  return size_of(problem.dtype) == 4 ? add_line<std::uint32_t, Index, 1>
                                     : add_line<std::uint64_t, Index, 1>;
}

}  // namespace

bool fits_direct(const ScatterProblem& problem) {
  // Updates meet along the first axis alone, so the others count tables.
  for (int axis = 0; axis < problem.loop.rank; ++axis) {
    if ((problem.loop.axes[axis].step[kOutput] == 0) != (axis == 0)) return false;
  }
  const bool adds = problem.combine == Combine::sum && size_of(problem.dtype) >= 4 &&
                    problem.item_length <= (problem.dtype == DType::float32 ? kLongestItem : 1);
  const bool assigns =
      problem.combine == Combine::assign && size_of(problem.dtype) >= 2 && problem.item_length == 1;
  return (adds || assigns) && problem.lookup_count == 1 &&
         problem.lookups[0].stride == problem.item_bytes() && problem.scale == 1 && !problem.skips;
}

bool seems_one_place(const ScatterProblem& problem) {
  const std::int64_t count = problem.loop.axes[0].size;
  const std::int64_t step = problem.loop.axes[0].step[kIndices];
  bool is_one = false;
  with_indices(problem.lookups[0], [&](const auto* indices) {
    is_one = count > 1024 && indices[0] == indices[count / 2 * step] &&
             indices[0] == indices[(count - 1) * step];
  });
  return is_one;
}

void add_directly(const ScatterProblem& problem, const Context& context) {
  const AddLine add = problem.lookups[0].is_narrow ? kernel_for<std::int32_t>(problem)
                                                   : kernel_for<std::int64_t>(problem);
  const std::int64_t length = problem.loop.axes[0].size;
  const Loop<3> tables = problem.loop.without(0).narrowed<3>();
  // A table that gets its first contents just before its updates is in the cache for them.
  const std::int64_t bytes = problem.table_bytes();
  const bool begins_late = problem.start && tables.count >= problem.threads &&
                           tables.count * bytes == problem.dense_bytes;
  if (problem.start && !begins_late) begin_in_shares(*problem.start, context);
  const Workers workers =
      Workers(context).at_most(std::min<std::int64_t>(useful_workers(problem), tables.count));
  workers.run([&](int worker) {
    const Range own = workers.share(worker, tables.count);
    for (std::int64_t table = own.begin; table < own.end; ++table) {
      const Offsets<3> start = tables.place_of(table);
      if (begins_late) begin(*problem.start, {start[kOutput], start[kOutput] + bytes});
      add(problem, start, length);
    }
  });
}

}  // namespace gemcut::cpu
