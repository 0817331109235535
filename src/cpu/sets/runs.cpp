// Runs of equal neighbours, in the input or in its sorted order. A bitmap of the places where they
// start gives each worker the numbers of its own runs.

#include "cpu/sets/runs.h"

#include <array>
#include <bit>
#include <numeric>

#include "cpu/buffer.h"
#include "cpu/sets/passes.h"
#include "cpu/sort/variants.h"
#include "problems/slices.h"
#include "problems/sorted_copy.h"

namespace gemcut::cpu {
namespace {

constexpr int kCellBits = RankedBits::kCellBits;

/// For four bits, how many are set up to each.
constexpr auto kStepsInNibble = [] {
  std::array<std::array<std::int64_t, 4>, 16> steps{};
  for (unsigned bits = 0; bits < 16; ++bits) {
    for (int i = 0; i < 4; ++i) steps[bits][i] = std::popcount(bits & ((2U << i) - 1));
  }
  return steps;
}();

template <class Bits>
class Runs {
 public:
  Runs(const UniqueProblem& problem, const void* sorted, const std::int64_t* order)
      : problem_(problem),
        slices_(Slices<Bits>::of(problem)),
        sorted_(static_cast<const Bits*>(sorted)),
        order_(order) {}

  void mark(const SetsKernels& kernels, const RankedBits& starts, Range cells) const {
    // The kernel would look before the first element.
    const std::int64_t plain_end =
        sorted_ != nullptr ? std::min<std::int64_t>(cells.end, 1) : cells.end;
    std::int64_t cell = cells.begin;
    for (; cell < plain_end; ++cell) {
      std::uint64_t bits = 0;
      const auto [begin, end] = places_in({cell, cell + 1});
      for (std::int64_t i = begin; i < end; ++i) {
        bits |= static_cast<std::uint64_t>(i == 0 || differs_from_previous(i)) << (i - begin);
      }
      starts.cells[cell].bits = bits;
    }
    if (sorted_ == nullptr || cell == cells.end) return;
    const Range places = places_in({cell, cells.end});
    kernels.mark_changes(sorted_ + places.begin, places.size(), problem_.codec,
                         starts.cells + cell);
  }

  void write(const RankedBits& starts, Range cells, const Entries& entries) const {
    if (auto* const values = static_cast<Bits*>(entries.values)) {
      if (const Bits* const sorted = sorted_) {
        for_each_set_bit(starts, cells, [=](auto place, auto run) { values[run] = sorted[place]; });
      } else {
        for_each_set_bit(starts, cells, [&](auto place, auto run) {
          std::copy_n(slices_.at(source_of(place)), slices_.length, values + run * slices_.length);
        });
      }
    }
    if (std::int64_t* const firsts = entries.first_indices) {
      for_each_set_bit(starts, cells,
                       [&](auto place, auto run) { firsts[run] = source_of(place); });
    }
    if (entries.counts != nullptr) write_counts(starts, cells, entries.counts);
    if (problem_.inverse != nullptr) write_inverse(starts, cells, problem_.inverse);
  }

 private:
  [[nodiscard]] Range places_in(Range cells) const {
    return {cells.begin * kCellBits, std::min(cells.end * kCellBits, problem_.count)};
  }
  [[nodiscard]] std::int64_t source_of(std::int64_t place) const {
    return order_ != nullptr ? order_[place] : place;
  }
  [[nodiscard]] bool differs_from_previous(std::int64_t place) const {
    return sorted_ != nullptr ? !are_equal(sorted_[place], sorted_[place - 1], problem_.codec)
                              : slices_.differ(source_of(place), source_of(place - 1));
  }

  static void write_counts(const RankedBits& starts, Range cells, std::int64_t* counts) {
    for (std::int64_t cell = cells.begin; cell < cells.end; ++cell) {
      auto [left, run] = starts.cells[cell];
      if (left == 0) continue;
      int place = kCellBits - 1;
      if (left == UINT64_MAX) {
        std::fill_n(counts + run, place, 1);
        run += place;
      } else {
        for (place = lowest_bit(left); (left &= left - 1) != 0; place = lowest_bit(left)) {
          counts[run++] = lowest_bit(left) - place;
        }
      }
      const std::int64_t last = cell * kCellBits + place;
      const std::uint64_t next = cell + 1 < cells.end ? starts.cells[cell + 1].bits : 0;
      counts[run] =
          next != 0 ? kCellBits - place + lowest_bit(next) : starts.next_after(last) - last;
    }
  }

  void write_inverse(const RankedBits& starts, Range cells, std::int64_t* inverse) const {
    for (std::int64_t cell = cells.begin; cell < cells.end; ++cell) {
      auto [left, next_run] = starts.cells[cell];
      const auto [begin, end] = places_in({cell, cell + 1});
      if (order_ == nullptr && left == 0) {
        std::fill(inverse + begin, inverse + end, next_run - 1);
      } else if (order_ == nullptr && left == UINT64_MAX) {
        std::iota(inverse + begin, inverse + end, next_run);
      } else if (order_ == nullptr && end - begin == kCellBits) {
        for (std::int64_t place = begin, run = next_run - 1; place < end; place += 4, left >>= 4) {
          const std::array steps = kStepsInNibble[left & 15];
          for (int i = 0; i < 4; ++i) inverse[place + i] = run + steps[i];
          run += steps[3];
        }
      } else {
        for (std::int64_t place = begin; place < end; ++place, left >>= 1) {
          next_run += static_cast<std::int64_t>(left & 1);
          inverse[source_of(place)] = next_run - 1;
        }
      }
    }
  }

  const UniqueProblem& problem_;
  Slices<Bits> slices_;
  const Bits* sorted_;
  const std::int64_t* order_;
};

}  // namespace

void write_runs(const UniqueProblem& problem, const void* sorted, const std::int64_t* order,
                const Context& context) {
  RankedBits starts{.size = problem.count};
  const std::int64_t cells = starts.cell_count();
  const Workers workers =
      Workers(context).at_most(std::min(cells, problem.count * problem.length / kPassGrain));
  const SetsKernels& kernels = SetsKernels::of(problem.codec, problem.width, isa_for(context));
  const Buffer<RankedBits::Cell> marks(workers, cells);
  starts.cells = marks.data();
  with_width(problem.width, [&]<class Bits>(Bits) {
    const Runs<Bits> runs(problem, sorted, order);
    workers.run([&](int worker) { runs.mark(kernels, starts, workers.share(worker, cells)); });
    kernels.number(starts);
    const Entries entries = problem.make(starts.total);
    workers.run([&](int worker) { runs.write(starts, workers.share(worker, cells), entries); });
  });
}

void unique_by_runs(const UniqueProblem& problem, const Context& context) {
  write_runs(problem, problem.length == 1 ? problem.elements : nullptr, nullptr, context);
}

void unique_by_sorting(const UniqueProblem& problem, const Context& context) {
  const SortedCopy sorted({.codec = problem.codec, .keys = problem.as_row()},
                          problem.needs_positions(), Workers(context).allocator(), context);
  write_runs(problem, sorted.elements(), sorted.order(), context);
}

}  // namespace gemcut::cpu
