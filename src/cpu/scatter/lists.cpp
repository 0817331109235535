// For narrow items on many threads, none of which could read all the indices in time. Each worker
// reads a share of the updates, and copies them to pages by their owners. Each owner then goes
// through its pages, reader by reader, which is the updates' own order.

#include <bit>
#include <cstring>
#include <tuple>
#include <utility>

#include "cpu/scatter/ranges.h"
#include "cpu/scatter/variants.h"
#include "cpu/skeletons/groups.h"
#include "cpu/skeletons/items.h"
#include "cpu/skeletons/prefetch.h"

namespace gemcut::cpu {
namespace {

constexpr int kWidestItem = 32;
/// Long enough to hide the wait for another core's cache.
constexpr std::int64_t kPageBytes = 2048;
constexpr int kMostPages = 256;
constexpr std::int64_t kMostBytes = 9 << 20;

/// Finds a place's owner in one step, by rounding the ranges to cells.
class OwnerTable {
 public:
  OwnerTable(const Ranges& ranges, const Reach& reach)
      : shift_(bit_width(reach.extent() / kCells)) {
    for (int cell = 0, owner = 0; cell < kCells; ++cell) {
      const std::int64_t start = reach.least + (std::int64_t{cell} << shift_);
      while (owner + 1 < ranges.size() && ranges[owner].end <= start) ++owner;
      owners_[cell] = owner;
    }
  }

  int operator[](std::uint32_t place) const { return owners_[place >> shift_]; }

 private:
  static constexpr int kCells = 4096;

  int shift_;
  std::array<std::uint8_t, kCells> owners_;
};

/// What one reader has listed. An entry is a 32-bit place and then the item.
struct alignas(64) Pages {
  int count;
  std::array<std::uint8_t, kMostPages> owners;
  std::array<std::uint16_t, kMostPages> bytes;
};

class Lister {
 public:
  Lister(const ScatterPlan& plan, int owners, Pages& pages, std::byte* memory,
         std::int64_t entry_bytes)
      : plan_(plan), pages_(pages), memory_(memory), entry_bytes_(entry_bytes) {
    pages.count = 0;
    for (int owner = 0; owner < owners; ++owner) open_page(owner);
  }

  template <class Copy>
  [[gnu::noinline]] void list(Range updates, const OwnerTable& table, Copy copy) {
    const ScatterProblem& problem = plan_.problem();
    const std::int64_t least = problem.reach().least;
    const std::byte* const source = problem.has_one_value ? nullptr : problem.source;
    const std::int64_t step = entry_bytes_;
    std::byte* const memory = memory_;
    Batch batch;
    for (std::int64_t first = updates.begin; first < updates.end; first += Batch::kSize) {
      batch.size = 0;
      plan_.append(batch, problem.loop.place_of(first), problem.loop.axes[0].step,
                   static_cast<int>(std::min<std::int64_t>(Batch::kSize, updates.end - first)));
      const auto find = [&](int i) {
        const auto place = static_cast<std::uint32_t>(batch.targets[i] - least);
        return std::tuple(place, table[place], batch.sources[i]);
      };
      in_groups(batch.size, find, [&](int /*in_group*/, auto update) {
        const auto [place, owner, from] = update;
        const std::int64_t at = std::exchange(cursors_[owner], cursors_[owner] + step);
        __builtin_prefetch(memory + at + 128, 1);
        std::memcpy(memory + at, &place, sizeof(place));
        if (source != nullptr) {
          prefetch_unchecked(source, from + kSourceAhead);
          copy(memory + at + sizeof(place), source + from);
        }
        if ((at & (kPageBytes - 1)) + 2 * step >= kPageBytes) [[unlikely]] {
          close_page(owner);
          open_page(owner);
        }
      });
    }
  }

  void close_page(int owner) {
    pages_.bytes[cursors_[owner] / kPageBytes] = cursors_[owner] % kPageBytes;
  }

 private:
  void open_page(int owner) {
    cursors_[owner] = pages_.count * kPageBytes;
    pages_.owners[pages_.count++] = owner;
  }

  const ScatterPlan& plan_;
  Pages& pages_;
  std::byte* memory_;
  std::int64_t entry_bytes_;
  std::array<std::int64_t, kMaxOwners> cursors_;
};

void apply_page(const ScatterPlan& plan, std::span<const std::byte> page,
                std::int64_t entry_bytes) {
  const ScatterProblem& problem = plan.problem();
  Batch batch;
  static_assert(kPageBytes / sizeof(std::uint32_t) <= Batch::kSize);
  int size = 0;
  for (std::int64_t at = 0; at < std::ssize(page); at += entry_bytes, ++size) {
    std::uint32_t place;
    std::memcpy(&place, &page[at], sizeof(place));
    batch.targets[size] = place;
    batch.sources[size] = problem.has_one_value ? 0 : at + std::int64_t{sizeof(place)};
  }
  batch.size = size;
  plan.apply(batch, problem.output + problem.reach().least, page.data(), problem.item_length,
             false);
}

}  // namespace

bool fits_lists(const ScatterProblem& problem) {
  return problem.loop.rank == 1 && !problem.rounds_once && problem.item_bytes() <= kWidestItem &&
         problem.reach().extent() <= UINT32_MAX;
}

void scatter_by_lists(const ScatterProblem& problem, const Context& context) {
  const ScatterPlan plan(problem, context);
  const Ranges ranges(plan, useful_workers(problem));
  if (ranges.size() == 1) return scatter_by_ranges(problem, context);
  if (problem.start) begin_in_shares(*problem.start, context);
  const OwnerTable table(ranges, problem.reach());
  const Workers readers =
      Workers(context).at_most(std::min(useful_workers(problem), 2 * kMaxOwners));
  const std::int64_t entry_bytes = 4 + (problem.has_one_value ? 0 : problem.item_bytes());
  const std::int64_t per_page = (kPageBytes - 1) / entry_bytes;
  // Each owner has a page open besides those that are full.
  const std::int64_t full_pages = std::min(
      std::min<std::int64_t>(kMostPages, kMostBytes / kPageBytes / readers.size()) - ranges.size(),
      ceil_div(problem.loop.count, readers.size() * per_page));
  const std::int64_t own_bytes = (full_pages + ranges.size()) * kPageBytes;
  Pages* pages = nullptr;
  std::byte* memory = nullptr;
  const Scratch scratch(readers.allocator(), [&](Scratch::Cutter& cutter) {
    pages = cutter.take<Pages>(readers.size());
    memory = cutter.take<std::byte>(readers.size() * own_bytes + kPageBytes);
  });

  const std::int64_t round = readers.size() * full_pages * per_page;
  for (std::int64_t done = 0; done < problem.loop.count; done += round) {
    readers.run([&](int reader) {
      const Range share = readers.share(reader, std::min(round, problem.loop.count - done));
      Lister lister(plan, ranges.size(), pages[reader], memory + reader * own_bytes, entry_bytes);
      with_copy_of(problem.item_bytes(), false, [&](auto copy) {
        lister.list({done + share.begin, done + share.end}, table, copy);
      });
      for (int owner = 0; owner < ranges.size(); ++owner) lister.close_page(owner);
    });
    readers.at_most(ranges.size()).run([&](int owner) {
      std::span<const std::byte> due;
      for (int reader = 0; reader < readers.size(); ++reader) {
        for (int page = 0; page < pages[reader].count; ++page) {
          if (pages[reader].owners[page] != owner) continue;
          const std::span<const std::byte> next(memory + reader * own_bytes + page * kPageBytes,
                                                pages[reader].bytes[page]);
          for (std::size_t at = 0; at < next.size(); at += 64) __builtin_prefetch(&next[at], 0, 2);
          apply_page(plan, std::exchange(due, next), entry_bytes);
        }
      }
      apply_page(plan, due, entry_bytes);
    });
  }
}

}  // namespace gemcut::cpu
