// Counts keys in windows of bins. Few windows hold few of the keys, and vectors pass over the rest.

#include "cpu/select/key_histogram.h"

#include <bit>
#include <mutex>

#include "core/scratch.h"
#include "cpu/highway_targets.h"
#include "cpu/isa.h"
#include "cpu/workers.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/select/key_histogram.cpp"
#include <hwy/foreach_target.h>
// Highway's other headers must follow that one.
#include <hwy/highway.h>

#include "cpu/vector_keys-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gemcut::cpu::HWY_NAMESPACE {
namespace {

constexpr int kGroup = 64;
/// With more windows, comparing a vector with each costs more than a search for each key.
constexpr int kMaxComparedWindows = 32;

template <class Bits>
void count_run(const KeyHistogramProblem problem, std::int64_t row, Range run,
               std::int64_t* counts) {
  using Key = KeyOf<Bits>;
  using Keys = VectorKeys<Bits>;
  using Unsigned = std::make_unsigned_t<Key>;
  constexpr auto kTag = Keys::kTag;
  const Keys encoder(problem.codec);
  const Bits* const elements = problem.keys.elements<Bits>() + problem.keys.offset(row);
  const std::int64_t* const starts = problem.starts + row * problem.windows;
  const Unsigned last = (static_cast<Unsigned>(problem.bins) << problem.shift) - 1;

  std::int64_t first = run.begin;
  for (; problem.windows <= kMaxComparedWindows && first + kGroup <= run.end; first += kGroup) {
    alignas(64) Key keys[kGroup];
    for (std::size_t i = 0; i < kGroup; i += Keys::lanes()) {
      hn::Store(encoder.load(elements + first + i), kTag, keys + i);
    }
    for (int window = 0; window < problem.windows; ++window) {
      if (window > 0 && starts[window] == starts[window - 1]) continue;
      const auto start = static_cast<Unsigned>(starts[window]);
      const auto lowest = hn::Set(kTag, static_cast<Key>(start));
      const auto highest = hn::Set(kTag, static_cast<Key>(start + last));
      std::uint64_t outside = 0;
#pragma GCC unroll 16
      for (std::size_t i = 0; i < kGroup; i += hn::MaxLanes(kTag)) {
        const auto key = hn::Load(kTag, keys + i);
        outside |= Keys::bits_of(hn::Or(hn::Lt(key, lowest), hn::Gt(key, highest))) << i;
      }
      std::int64_t* const bins = counts + window * problem.bins;
      for (std::uint64_t inside = ~outside; inside != 0; inside &= inside - 1) {
        ++bins[(static_cast<Unsigned>(keys[std::countr_zero(inside)]) - start) >> problem.shift];
      }
    }
  }
  for (; first < run.end; ++first) {
    const int slot = problem.slot_of(starts, problem.codec.encode(elements[first]));
    if (slot >= 0) ++counts[slot];
  }
}

void count_any_run(const KeyHistogramProblem& problem, std::int64_t row, Range run,
                   std::int64_t* counts) {
  if (problem.keys.width == 2) return count_run<std::uint16_t>(problem, row, run, counts);
  if (problem.keys.width == 4) return count_run<std::uint32_t>(problem, row, run, counts);
  count_run<std::uint64_t>(problem, row, run, counts);
}

}  // namespace
}  // namespace gemcut::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gemcut::cpu {

void count_keys(const KeyHistogramProblem& problem, const Context& context) {
  constexpr std::int64_t kGrain = 65536;
  const auto count_run = GEMCUT_FOR_ISA(isa_for(context), count_any_run);
  const Rows& keys = problem.keys;
  const std::int64_t slots = std::int64_t{problem.windows} * problem.bins;
  share_rows(Workers(context).at_most(keys.count * keys.length / kGrain), keys.count,
             keys.length / std::max(kGrain, slots), [&](std::int64_t row, const Workers& team) {
               std::int64_t* const counts = problem.counts + row * slots;
               if (team.size() == 1)
                 return count_run(problem, row, {.begin = 0, .end = keys.length}, counts);
               std::mutex mutex;
               team.run([&](int worker) {
                 std::int64_t* own = nullptr;
                 const Scratch scratch(team.allocator(), [&](Scratch::Cutter& cutter) {
                   own = cutter.take<std::int64_t>(slots);
                 });
                 std::fill_n(own, slots, 0);
                 count_run(problem, row, team.share(worker, keys.length), own);
                 const std::scoped_lock lock(mutex);
                 std::transform(own, own + slots, counts, counts, std::plus());
               });
             });
}

}  // namespace gemcut::cpu
#endif
