// Keys alone, in rows of any length: they are sorted as integers, in the output's own memory where
// it allows. Threads first partition a long row together, into a piece for each.

#include <atomic>
#include <limits>
#include <vector>

#include "core/scratch.h"
#include "cpu/sort/integers.h"
#include "cpu/sort/plain_keys.h"
#include "cpu/sort/tile.h"
#include "cpu/sort/variants.h"
#include "cpu/workers.h"

namespace gemcut::cpu {
namespace {

/// Sharing one row among threads costs five wake-ups.
constexpr std::int64_t kTeamGrain = 2 * kSortGrain;
/// Stays in the L1 cache.
constexpr std::int64_t kBatch = 1024;
/// Tiles of longer rows would outgrow the caches.
constexpr std::int64_t kMaxTiledLength = 1 << 16;

template <class Key>
class TeamSorter {
 public:
  TeamSorter(Key* keys, const IntegerKernels<Key>& kernels, const Workers& team)
      : keys_(keys), kernels_(kernels), team_(team) {}

  void sort(std::int64_t length) {
    if (team_.size() == 1) return kernels_.sort(part({.begin = 0, .end = length}));
    fair_share_ = length / team_.size();
    divide({.begin = 0, .end = length}, 2 * team_.size());
    std::ranges::sort(pieces_, std::greater(), &Range::size);
    std::atomic<std::size_t> next = 0;
    team_.run([&](int /*worker*/) {
      for (std::size_t i = 0; (i = next++) < pieces_.size();) kernels_.sort(part(pieces_[i]));
    });
  }

 private:
  [[nodiscard]] std::span<Key> part(Range range) const {
    return {keys_ + range.begin, keys_ + range.end};
  }

  void divide(Range range, int depth) {
    const std::int64_t shares = (range.size() + fair_share_ * 3 / 4) / fair_share_;
    if (shares < 2 || depth == 0) return pieces_.push_back(range);
    const std::int64_t lower_shares = shares / 2;
    const Key pivot = kernels_.estimate(
        part(range), static_cast<double>(lower_shares) / static_cast<double>(shares),
        kMaxPivotSubsample);
    std::int64_t middle = partition(range, pivot);
    if (middle > range.begin) {
      divide({.begin = range.begin, .end = middle}, depth - 1);
    } else {  // The pivot is the least key, and its equals are in their place.
      middle = pivot == std::numeric_limits<Key>::max() ? range.end : partition(range, pivot + 1);
    }
    divide({.begin = middle, .end = range.end}, depth - 1);
  }

  /// Each worker partitions a share, and then the keys on the wrong side change places.
  [[nodiscard]] std::int64_t partition(Range range, Key pivot) const {
    const Workers team = team_.at_most(range.size() / kTeamGrain);
    const auto share_of = [&](int worker) {
      const Range share = team.share(worker, range.size());
      return Range{.begin = range.begin + share.begin, .end = range.begin + share.end};
    };
    std::vector<std::int64_t> below(team.size());
    team.run(
        [&](int worker) { below[worker] = kernels_.partition(part(share_of(worker)), pivot); });
    std::int64_t middle = range.begin;
    for (const std::int64_t count : below) middle += count;

    std::vector<Range> too_early;
    std::vector<Range> too_late;
    std::int64_t misplaced = 0;
    for (int worker = 0; worker < team.size(); ++worker) {
      const Range share = share_of(worker);
      const std::int64_t cut = share.begin + below[worker];
      too_early.push_back({.begin = cut, .end = std::clamp(middle, cut, share.end)});
      too_late.push_back({.begin = std::clamp(middle, share.begin, cut), .end = cut});
      misplaced += too_early.back().size();
    }
    team.run([&](int worker) {
      const Range share = team.share(worker, misplaced);
      for (std::int64_t done = share.begin; done < share.end;) {
        const Range early = rest_from(too_early, done);
        const Range late = rest_from(too_late, done);
        const std::int64_t count = std::min({early.size(), late.size(), share.end - done});
        std::swap_ranges(keys_ + early.begin, keys_ + early.begin + count, keys_ + late.begin);
        done += count;
      }
    });
    return middle;
  }

  /// From the element of that number, counted through all ranges, to the end of its range.
  static Range rest_from(const std::vector<Range>& ranges, std::int64_t number) {
    auto range = ranges.begin();
    for (; number >= range->size(); ++range) number -= range->size();
    return {.begin = range->begin + number, .end = range->end};
  }

  Key* keys_;
  const IntegerKernels<Key>& kernels_;
  const Workers& team_;
  std::int64_t fair_share_ = 0;
  std::vector<Range> pieces_;
};

template <class Bits>
class KeySorter {
 public:
  using Key = KeyOf<Bits>;

  KeySorter(const SortProblem& problem, Isa isa)
      : input_(problem.keys),
        output_(problem.sorted_keys),
        length_(input_.length),
        plain_(problem.codec, isa),
        kernels_(IntegerKernels<Key>::of(isa)) {}

  void sort_all(const Workers& workers) const {
    if (length_ <= kMaxTiledLength && (input_.is_interleaved() || output_.is_interleaved())) {
      return sort_tiles(workers.at_most(input_.count));
    }
    if (length_ <= kBatch && sizeof(Key) == sizeof(Bits) && input_.is_packed() &&
        output_.is_packed()) {
      return sort_batches(workers);
    }
    if (length_ < 2 * kTeamGrain) return sort_short_rows(workers.at_most(input_.count));
    share_rows(
        workers, input_.count, length_ / kTeamGrain, [&](std::int64_t row, const Workers& team) {
          with_spare_keys(team, output_.step, [&](Key* spare) { sort_row(row, spare, team); });
        });
  }

 private:
  /// Calls `use(spare)`, with null if an output of that step can hold the keys itself.
  template <class Use>
  void with_spare_keys(const Workers& workers, std::int64_t step, const Use& use) const {
    Key* spare = nullptr;
    const Scratch scratch(workers.allocator(), [&](Scratch::Cutter& cutter) {
      spare = cutter.take<Key>(sizeof(Key) == sizeof(Bits) && step == 1 ? 0 : length_);
    });
    use(spare);
  }

  /// Rows that follow each other are encoded and decoded together.
  void sort_batches(const Workers& workers) const {
    const std::int64_t size = kBatch / length_ * length_;
    const std::int64_t total = input_.count * length_;
    Dealer batches(ceil_div(total, size), workers);
    workers.run([&](int worker) {
      batches.drain(worker, [&](std::int64_t batch) {
        const Bits* const from = input_.elements<Bits>() + batch * size;
        Bits* const to = output_.elements<Bits>() + batch * size;
        auto* const keys = reinterpret_cast<Key*>(to);
        const std::int64_t count = std::min(size, total - batch * size);
        const bool has_ties = plain_.encode({from}, count, keys);
        for (Key* row = keys; row != keys + count; row += length_)
          kernels_.sort({row, row + length_});
        plain_.decode(keys, count, {to});
        for (std::int64_t first = 0; has_ties && first < count; first += length_) {
          plain_.restore_ties({from + first}, length_, {to + first});
        }
      });
    });
  }

  void sort_short_rows(const Workers& workers) const {
    const Workers alone = workers.at_most(1);
    Dealer rows(input_.count, workers);
    workers.run([&](int worker) {
      with_spare_keys(alone, output_.step, [&](Key* spare) {
        rows.drain(worker, [&](std::int64_t row) { sort_row(row, spare, alone); });
      });
    });
  }

  void sort_tiles(const Workers& workers) const {
    const Workers alone = workers.at_most(1);
    const std::int64_t tile_rows =
        std::min<std::int64_t>(kMaxTileRows, ceil_div(input_.count, workers.size()));
    // The slack keeps the rows of a tile out of each other's cache sets.
    const std::int64_t pitch = length_ + kWordSlack;
    Dealer tiles(ceil_div(input_.count, tile_rows), workers);
    workers.run([&](int worker) {
      // Each row is sorted into the place of the one before it.
      Bits* sorted = nullptr;
      const Scratch scratch(workers.allocator(), [&](Scratch::Cutter& cutter) {
        sorted = cutter.take<Bits>((tile_rows + 1) * pitch);
      });
      with_spare_keys(alone, 1, [&](Key* spare) {
        tiles.drain(worker, [&](std::int64_t index) {
          const std::int64_t first = index * tile_rows;
          const auto rows = static_cast<int>(std::min(tile_rows, input_.count - first));
          const Tile<Bits, 1> tile(input_, first, rows, static_cast<int>(pitch));
          tile.load(sorted + pitch);
          for (Bits* row = sorted; row != sorted + rows * pitch; row += pitch) {
            sort({row + pitch}, {row}, spare, alone);
          }
          tile.store(output_, sorted);
        });
      });
    });
  }

  void sort_row(std::int64_t row, Key* spare, const Workers& team) const {
    sort({input_.elements<const Bits>() + input_.offset(row), input_.step},
         {output_.elements<Bits>() + output_.offset(row), output_.step}, spare, team);
  }

  void sort(Strided<const Bits> from, Strided<Bits> to, Key* spare, const Workers& team) const {
    Key* const keys = spare != nullptr ? spare : reinterpret_cast<Key*>(to.first);
    std::atomic_flag has_ties;
    team.run([&](int worker) {
      const Range share = team.share(worker, length_);
      if (plain_.encode(from.from(share.begin), share.size(), keys + share.begin)) {
        has_ties.test_and_set();
      }
    });
    TeamSorter(keys, kernels_, team).sort(length_);
    team.run([&](int worker) {
      const Range share = team.share(worker, length_);
      plain_.decode(keys + share.begin, share.size(), to.from(share.begin));
    });
    if (has_ties.test()) plain_.restore_ties(from, length_, to);
  }

  const Rows& input_;
  const Rows& output_;
  std::int64_t length_;
  PlainKeys<Bits> plain_;
  const IntegerKernels<Key>& kernels_;
};

}  // namespace

bool has_keys_alone(const SortProblem& problem) {
  return !problem.sorted_payload && problem.codec.bits == 8 * problem.keys.width;
}

void sort_keys_by_quicksort(const SortProblem& problem, const Context& context) {
  const Rows& keys = problem.keys;
  with_width(keys.width, [&]<class Bits>(Bits) {
    KeySorter<Bits>(problem, isa_for(context))
        .sort_all(Workers(context).at_most(keys.count * keys.length / kSortGrain));
  });
}

}  // namespace gemcut::cpu
