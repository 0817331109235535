#include "cpu/scatter/owner.h"

#include <cstring>
#include <utility>

#include "cpu/skeletons/groups.h"
#include "cpu/skeletons/items.h"
#include "cpu/skeletons/lookups.h"
#include "cpu/skeletons/prefetch.h"
#include "cpu/skeletons/tiles.h"

namespace gemcut::cpu {
namespace {

using enum ScatterProblem::Operand;

template <class Copy>
[[gnu::noinline]] void copy_items(const Updates updates, std::int64_t bytes, Copy copy) {
  constexpr int kAhead = Copy::kIsWide ? Batch::kAhead / 4 : Batch::kAhead;
  const auto find = [&](int i) {
    if (updates.prefetches_targets) {
      const std::byte* const next = updates.output + updates.targets[i + kAhead];
      Copy::kIsWide ? prefetch_item(next, bytes) : __builtin_prefetch(next);
    }
    if (updates.prefetches_sources) {
      const std::byte* const next = updates.source + updates.sources[i + kAhead];
      Copy::kIsWide ? prefetch_item(next, bytes) : __builtin_prefetch(next);
    }
    return std::pair(updates.output + updates.targets[i], updates.source + updates.sources[i]);
  };
  in_groups<Copy::kIsWide ? 1 : 4>(updates.count, find,
                                   [&](int, auto move) { copy(move.first, move.second); });
}

std::int64_t index_at(const Lookup& lookup, std::int64_t place) {
  return lookup.is_narrow ? load_once(static_cast<const std::int32_t*>(lookup.indices) + place)
                          : load_once(static_cast<const std::int64_t*>(lookup.indices) + place);
}

/// Lines follow the first axis, unless it is short and the order of updates allows a longer one.
template <int N>
TileShape shape_in_order(const Loop<N>& loop) {
  const TileShape shape = TileShape::of(loop, loop.count);
  const auto can_meet = [&](int axis) { return loop.axes[axis].step[kOutput] == 0; };
  for (int axis = 0; axis < shape.along; ++axis) {
    if (can_meet(axis) && can_meet(shape.along))
      return {0, 1, loop.axes[0].size, loop.axes[1].size};
  }
  return shape;
}

}  // namespace

void begin(const StartProblem& start, Range bytes) {
  if (start.input == nullptr) {
    std::memset(start.output + bytes.begin, 0, bytes.size());
  } else {
    std::memcpy(start.output + bytes.begin, start.input + bytes.begin, bytes.size());
  }
}

ScatterPlan::ScatterPlan(const ScatterProblem& problem, const Context& context)
    : problem_(problem),
      kernels_(ScatterKernels::of(isa_for(context))),
      direct_(direct_kernel_for(problem)) {
  constexpr std::int64_t kCachedBytes = 384 << 10;
  const std::int64_t item_bytes = problem.item_bytes();
  const std::span lookups(problem.lookups, problem.lookup_count);
  if (problem.combine != Combine::assign) {
    combine_ =
        kernels_.combining(problem.combine, problem.scale != 1 || problem.scales_by_frequency,
                           problem.rounds_once ? DType::float32 : problem.dtype, problem.dtype);
  }
  prefetches_ = problem.table_bytes() > kCachedBytes;
  is_tiled_ = problem.dense_bytes > 0 && problem.dense_bytes % item_bytes == 0;
  for (const Lookup& lookup : lookups) is_tiled_ &= lookup.stride % item_bytes == 0;
  for (const auto& [size, step] : std::span(problem.loop.axes, problem.loop.rank)) {
    is_tiled_ &= step[kOutput] % item_bytes == 0;
  }
  if (problem.has_one_value) {
    const int width = size_of(problem.dtype);
    const void* const value = problem.source != nullptr
                                  ? problem.source
                                  : reinterpret_cast<const std::byte*>(&problem.constant);
    for (int at = 0; at < std::min<std::int64_t>(item_bytes, kMostRepeated); at += width) {
      std::memcpy(repeated_.data() + at, value, width);
    }
  }
  if (!problem.scales_by_frequency) return;
  const Lookup& lookup = lookups[0];
  scratch_.emplace(Workers(context).allocator(), [&](Scratch::Cutter& cutter) {
    frequencies_ = cutter.take<std::int64_t>(lookup.bound);
  });
  std::fill_n(frequencies_, lookup.bound, 0);
  Loop<1> indices;
  for (const auto& [size, step] : std::span(problem.loop.axes, problem.loop.rank)) {
    if (step[kOutput] == 0) indices.add(size, {step[kIndices]});
  }
  for (std::int64_t i = 0; i < indices.count; ++i) {
    const std::int64_t index = index_at(lookup, indices.place_of(i)[0]);
    if (lookup.holds(index)) ++frequencies_[index];
  }
}

template <int N>
void ScatterPlan::append(Batch& batch, Offsets<N> start, const Offsets<N>& step, int count) const {
  constexpr int kLeastForVectors = 8;
  const Lookup first = problem_.lookups[0];
  if (problem_.lookup_count == 1 && step[kIndices] == 1 && !problem_.skips &&
      count >= kLeastForVectors) {
    const void* const indices =
        static_cast<const std::byte*>(first.indices) + start[kIndices] * (first.is_narrow ? 4 : 8);
    const int done = kernels_.append(batch, first, indices, count, {start[kOutput], start[kSource]},
                                     {step[kOutput], step[kSource]});
    start = start.moved(step, done);
    count -= done;
  }
  std::int64_t* const targets = batch.targets.data() + batch.size;
  std::int64_t* const sources = batch.sources.data() + batch.size;
  const Offsets<3> own{step[kOutput], step[kSource], step[kIndices]};
  const bool skips = problem_.skips;
  const std::int64_t padding = problem_.padding;
  int kept = 0;
  for (int i = 0; i < count; ++i) {
    std::int64_t index = index_at(first, start[kIndices] + i * own[kIndices]);
    if (!first.holds(index)) [[unlikely]] {
      if (skips) continue;
      index = position_of(index, first);
    }
    targets[kept] = start[kOutput] + i * own[kOutput] + index * first.stride;
    sources[kept] = start[kSource] + i * own[kSource];
    kept += index != padding ? 1 : 0;
  }
  for (int number = 1; number < std::min(problem_.lookup_count, N - kIndices); ++number) {
    const Lookup lookup = problem_.lookups[number];
    const std::int64_t index_step = step[kIndices + number];
    for (int i = 0; i < count; ++i) {
      const std::int64_t index = index_at(lookup, start[kIndices + number] + i * index_step);
      targets[i] += (lookup.holds(index) ? index : position_of(index, lookup)) * lookup.stride;
    }
  }
  batch.size += kept;
}

template void ScatterPlan::append(Batch&, Offsets<ScatterProblem::kOperands>,
                                  const Offsets<ScatterProblem::kOperands>&, int) const;

void ScatterPlan::apply_to(Updates updates) const {
  if (combine_ == nullptr) {
    const std::int64_t bytes = updates.item_length * size_of(problem_.dtype);
    return with_copy_of(bytes, problem_.dtype == DType::boolean,
                        [&](auto copy) { copy_items(updates, bytes, copy); });
  }
  if (frequencies_ == nullptr) return combine_(updates);
  const std::int64_t stride = std::max<std::int64_t>(problem_.lookups[0].stride, 1);
  const std::int64_t skipped = updates.output - problem_.output;
  for (int left = std::exchange(updates.count, 1); left > 0;
       --left, ++updates.targets, ++updates.sources) {
    const std::int64_t row =
        std::min((skipped + *updates.targets) / stride, problem_.lookups[0].bound - 1);
    updates.scale = 1 / static_cast<double>(frequencies_[row]);
    combine_(updates);
  }
}

void ScatterPlan::apply(Batch& batch, std::byte* output, const std::byte* source,
                        std::int64_t item_length, bool is_sparse) const {
  if (batch.size == 0) return;
  const int width = size_of(problem_.dtype);
  Updates updates{
      .output = output,
      .source = problem_.has_one_value ? repeated_.data() : source,
      .targets = batch.targets.data(),
      .sources = batch.sources.data(),
      .count = batch.size,
      .item_length = item_length,
      .prefetches_targets = prefetches_,
      .prefetches_sources = !problem_.has_one_value && is_sparse && item_length * width >= 16,
      .scale = problem_.scale,
      .fuses_scale = problem_.fuses_scale};
  if (updates.prefetches_targets || updates.prefetches_sources) {
    std::fill_n(batch.targets.begin() + batch.size, Batch::kAhead, batch.targets[batch.size - 1]);
    std::fill_n(batch.sources.begin() + batch.size, Batch::kAhead, batch.sources[batch.size - 1]);
    for (int i = 0; i < std::min(batch.size, Batch::kAhead) && prefetches_; ++i) {
      __builtin_prefetch(output + batch.targets[i]);
    }
  }
  if (!problem_.has_one_value) return apply_to(updates);
  for (std::int64_t done = 0; done < item_length; done += updates.item_length) {
    updates.item_length = std::min<std::int64_t>(item_length - done, kMostRepeated / width);
    updates.output = output + done * (problem_.rounds_once ? 4 : width);
    apply_to(updates);
  }
}

void ScatterPlan::apply(const Part& part, std::byte* output, std::int64_t skipped,
                        const Workers& alone) const {
  const int widening = problem_.rounds_once ? 2 : 1;
  Lookup lookup = problem_.lookups[0];
  lookup.stride *= widening;
  const Loop<3> loop = part.loop.narrowed<3>();
  for_each_tile(loop, shape_in_order(loop), alone, [&](Tile<3> tile) {
    for (int i = 0; i < 3; ++i) tile.start[i] += part.origin[i];
    tile.start[kOutput] -= skipped;
    for (Offsets<3>* const each : {&tile.start, &tile.along, &tile.across})
      (*each)[kOutput] *= widening;
    direct_(output, lookup, problem_.has_one_value ? repeated_.data() : problem_.source, tile);
  });
}

template <class Visit>
void Owner::for_each_batch(const Part& part, Range window, bool has_others,
                           const Visit& visit) const {
  Batch batch;
  const auto flush = [&] {
    if (has_others) {
      batch.size = plan_.kernels().keep(batch, window, batch.targets.data(), batch.sources.data());
    }
    visit(batch);
    batch.size = 0;
  };
  const auto walk = [&]<int N>(const Loop<N>& loop) {
    Offsets<N> origin;
    std::copy_n(part.origin.of, N, origin.of);
    if (!has_others) origin[kOutput] -= window.begin;
    for_each_tile(loop, shape_in_order(loop), workers_.at_most(1), [&](const Tile<N>& tile) {
      for (std::int64_t line = 0; line < tile.lines; ++line) {
        const Offsets<N> start = origin.moved(tile.start, 1).moved(tile.across, line);
        for (std::int64_t done = 0, count = 0; done < tile.length; done += count) {
          if (batch.size + std::min<std::int64_t>(tile.length - done, Batch::kSize) > Batch::kSize)
            flush();
          count = std::min<std::int64_t>(tile.length - done, Batch::kSize);
          plan_.append(batch, start.moved(tile.along, done), tile.along, static_cast<int>(count));
        }
      }
    });
  };
  plan_.problem().lookup_count == 1 ? walk(part.loop.narrowed<3>()) : walk(part.loop);
  flush();
}

void Owner::update(const Part& part, Range window, bool has_others) {
  const ScatterProblem& problem = plan_.problem();
  if (window.size() == 0) return;
  if (!problem.rounds_once) {
    if (plan_.is_direct() && !has_others)
      return plan_.apply(part, problem.output, 0, workers_.at_most(1));
    return for_each_batch(part, window, has_others, [&](Batch& batch) {
      plan_.apply(batch, problem.output + window.begin, problem.source, part.item_length,
                  has_others);
    });
  }
  // Each piece reads all the indices, so pieces should be large. Stock also keeps all sums of
  // narrow items at once, and for wide items it takes more scratch than this for each update.
  constexpr std::int64_t kLeastBytes = 4 << 20;
  const std::int64_t most = problem.item_length < 16
                                ? window.size()
                                : std::max(kLeastBytes, 8 * problem.loop.count) / workers_.size();
  const std::int64_t piece = round_up(most + 1, problem.item_bytes());
  for (std::int64_t first = window.begin; first < window.end; first += piece) {
    update_in_float32(part, {first, std::min(first + piece, window.end)},
                      has_others || piece < window.size());
  }
}

void Owner::update_in_float32(const Part& part, Range window, bool has_others) {
  const ScatterProblem& problem = plan_.problem();
  if (const std::int64_t bytes = 2 * (window.size() + problem.item_bytes()); bytes > sums_bytes_) {
    scratch_.emplace(workers_.allocator(),
                     [&](Scratch::Cutter& cutter) { sums_ = cutter.take<std::byte>(bytes); });
    sums_bytes_ = bytes;
  }
  std::byte* const halves = problem.output + window.begin;
  const Apply widen =
      plan_.kernels().combining(Combine::assign, false, DType::float32, problem.dtype);
  const Apply narrow =
      plan_.kernels().combining(Combine::assign, false, problem.dtype, DType::float32);
  // With few updates, only their own places are converted, and the other sums are never touched.
  const bool converts_all = plan_.is_tiled() && problem.reach().extent() <=
                                                    16 * problem.loop.count * problem.item_bytes();
  const auto convert = [&](bool widens) {
    const auto run = [&](const std::int64_t* own, const std::int64_t* doubled, int count,
                         std::int64_t length) {
      widens ? widen({sums_, halves, doubled, own, count, length})
             : narrow({halves, sums_, own, doubled, count, length});
    };
    const std::int64_t zero = 0;
    if (converts_all)
      return run(&zero, &zero, 1, round_up(window.size(), problem.item_bytes()) / 2);
    for_each_batch(part, window, has_others, [&](Batch& batch) {
      for (int i = 0; i < batch.size; ++i) batch.sources[i] = 2 * batch.targets[i];
      run(batch.targets.data(), batch.sources.data(), batch.size, part.item_length);
    });
  };
  convert(true);
  if (plan_.is_direct() && !has_others) {
    plan_.apply(part, sums_, window.begin, workers_.at_most(1));
  } else {
    for_each_batch(part, window, has_others, [&](Batch& batch) {
      for (int i = 0; i < batch.size; ++i) batch.targets[i] *= 2;
      plan_.apply(batch, sums_, problem.source, part.item_length, has_others);
    });
  }
  convert(false);
}

}  // namespace gemcut::cpu
