// Long rows. One pass distributes a row into buckets that fit in the cache, and each bucket is then
// sorted there. Where the keys' range is small, each key gets a bucket, which is counting sort.
// A bucket that is still too large holds one cell, a far smaller range, and is distributed again.

#include <mutex>
#include <optional>

#include "cpu/band.h"
#include "cpu/sort/distribute.h"
#include "cpu/sort/majority.h"
#include "cpu/sort/output.h"
#include "cpu/sort/row_order.h"
#include "cpu/sort/variants.h"

namespace gemcut::cpu {
namespace {

/// Sharing one row costs each thread a table of counts and four wake-ups.
constexpr std::int64_t kTeamGrain = 2 * kSortGrain;
/// Signed 16-bit keys take one bit more as prefixes.
constexpr int kAnyNarrowKeyBits = 17;
/// The counts of that many cells are twice the L1 cache, but the cells in use are far fewer.
constexpr int kMaxCellBits = 14;
/// Each bucket is a stream of writes, bounded by the TLB.
constexpr std::int64_t kWantedBuckets = 768;
constexpr std::int64_t kMinBucketSize = 1024;
/// Up to this many keys of one sign, counting sort can keep up a stream to each output for each.
constexpr int kMaxDirectKeys = 300;

template <class Bits, class Position>
class LongRow {
 public:
  using Entry = Record<Bits, Position>;

  /// Counting sort is used whenever prefixes of `counting_bits` bits are exact.
  LongRow(const SortProblem& problem, std::int64_t row, const RowOrder<Bits>& order,
          int counting_bits, TileSize tile_size)
      : problem_(problem),
        row_(row),
        offsets_{.sorted_keys = problem.sorted_keys.offset(row),
                 .payload = problem.payload.offset(row),
                 .sorted_payload = problem.sorted_payload.offset(row)},
        order_(order),
        counting_bits_(counting_bits),
        tile_size_(tile_size) {}

  void sort(const Workers& workers) {
    const Rows& keys = problem_.keys;
    const Rows& indices = problem_.sorted_payload;
    const bool fits_in_indices = indices.width == sizeof(Entry) && indices.step == 1;
    const Scratch scratch(workers.allocator(), [&](Scratch::Cutter& cutter) {
      records_ = fits_in_indices ? indices.elements<Entry>() + offsets_.sorted_payload
                                 : cutter.take<Entry>(keys.length);
    });
    const std::span<const Bits> row(keys.elements<Bits>() + keys.offset(row_), keys.length);
    const std::optional<Key> common = keys.step == 1 && sizeof(Bits) > 1
                                          ? Majority<Bits>::guess(row, order_.codec())
                                          : std::nullopt;
    if (common) return sort_around(*common, row, workers);
    sort_buckets(0, distribute_input(workers), workers);
  }

 private:
  using Key = KeyOf<Bits>;
  using Elements = Run<Bits, Position>;
  using Bounds = std::vector<std::int64_t>;

  /// Records that were copied out, so that their memory can be written again.
  struct Copy {
    Bits* elements = nullptr;
    Position* positions = nullptr;

    void cut(Scratch::Cutter& cutter, std::int64_t size) {
      elements = cutter.take<Bits>(size);
      positions = cutter.take<Position>(size);
    }
    void fill(const Entry* records, Range range) const {
      Bits* __restrict const to_elements = elements;
      Position* __restrict const to_positions = positions;
      for (std::int64_t i = range.begin; i < range.end; ++i) {
        to_elements[i] = records[i].element;
        to_positions[i] = records[i].position;
      }
    }
    [[nodiscard]] Elements first(std::int64_t size) const {
      return {.elements = {elements, static_cast<std::size_t>(size)}, .positions = positions};
    }
  };

  void sort_around(Key common, std::span<const Bits> row, const Workers& workers) const {
    using enum MajorityParts::Part;
    const Majority<Bits> majority(row, common, order_.codec(), order_.kernels(), workers);
    const std::int64_t below = majority.size_of(kBelow);
    majority.for_each_batch(kEqual, [&](Range numbers, std::int64_t start, const auto* offsets) {
      const std::int64_t first = below + numbers.begin;
      write({first, below + numbers.end}, [=](std::int64_t rank) {
        const std::int64_t position = start + offsets[rank - first];
        return Entry{.element = row[position], .position = static_cast<Position>(position)};
      });
    });
    for (const auto part : {kBelow, kAbove}) {
      const std::int64_t size = majority.size_of(part);
      const std::int64_t first = part == kBelow ? 0 : std::ssize(row) - size;
      if (size == 0) continue;
      const Workers team = workers.at_most(size / kTeamGrain);
      const auto fill = [&](const Copy& copy) {
        majority.for_each_batch(part, [&](Range numbers, std::int64_t start, const auto* offsets) {
          for (std::int64_t i = numbers.begin; i < numbers.end; ++i) {
            const std::int64_t position = start + offsets[i - numbers.begin];
            copy.elements[i] = row[position];
            copy.positions[i] = static_cast<Position>(position);
          }
        });
      };
      sort_buckets(first, distribute_copy({first, first + size}, fill, team), team);
    }
  }

  [[nodiscard]] Bounds distribute_input(const Workers& workers) const {
    const Rows& keys = problem_.keys;
    const Bits* const row = keys.elements<Bits>() + keys.offset(row_);
    const auto length = static_cast<std::size_t>(keys.length);
    if (keys.step == 1) {
      // If another thread changes the row meanwhile, a copy of it is sorted instead.
      if (auto bounds = distribute({.elements = {row, length}}, 0, workers))
        return *std::move(bounds);
    }
    Bits* copy = nullptr;
    const Scratch scratch(workers.allocator(),
                          [&](Scratch::Cutter& cutter) { copy = cutter.take<Bits>(keys.length); });
    workers.run([&](int worker) {
      const Range share = workers.share(worker, keys.length);
      for (std::int64_t i = share.begin; i < share.end; ++i) copy[i] = row[i * keys.step];
    });
    return distribute({.elements = {copy, length}}, 0, workers).value_or(Bounds{});
  }

  /// `fill(copy)` gives the elements that will have these ranks.
  template <class Fill>
  [[nodiscard]] Bounds distribute_copy(Range ranks, const Fill& fill,
                                       const Workers& workers) const {
    Copy copy;
    const Scratch scratch(workers.allocator(),
                          [&](Scratch::Cutter& cutter) { copy.cut(cutter, ranks.size()); });
    fill(copy);
    return distribute(copy.first(ranks.size()), ranks.begin, workers).value_or(Bounds{});
  }

  [[nodiscard]] Bounds distribute_again(Range bucket, const Workers& workers) const {
    const auto fill = [&](const Copy& copy) {
      workers.run([&](int worker) {
        copy.fill(records_ + bucket.begin, workers.share(worker, bucket.size()));
      });
    };
    return distribute_copy(bucket, fill, workers);
  }

  /// Moves `run` into the records from `first` on and returns its buckets' bounds, counted from
  /// there. If that already sorts it, writes the outputs and returns no buckets. It fails
  /// only if the run changes.
  [[nodiscard]] std::optional<Bounds> distribute(const Elements& run, std::int64_t first,
                                                 const Workers& workers) const {
    const std::optional<MagnitudeRange<Key>> range = measure_unless_sorted(run, workers);
    if (!range) {
      workers.run(
          [&](int worker) { write_unmoved(run, first, workers.share(worker, run.size())); });
      return Bounds{};
    }
    const int size_bits = bit_width(run.size() / workers.size());
    // Each distinct key is a stream of writes, and only a few streams run well once the output
    // outgrows the L2 cache.
    const int counting_bits =
        std::clamp(size_bits - 1, 4, run.size() <= 1 << 18 ? kAnyNarrowKeyBits : kMaxCellBits);
    const auto fine = KeyPrefix<Key>::fit(*range, std::max(counting_bits, counting_bits_));
    if (fine.is_exact()) {
      return count_into_outputs(run, first, fine, workers) ? std::optional(Bounds{}) : std::nullopt;
    }
    const auto cells = KeyPrefix<Key>::fit(*range, std::clamp(size_bits - 4, 4, kMaxCellBits));
    return Distribution(run, order_.codec(), cells, order_.kernels(), workers)
        .split_into(into_records(first),
                    scaled(std::max(kMinBucketSize, run.size() / kWantedBuckets), tile_size_));
  }

  [[nodiscard]] auto into_records(std::int64_t first) const {
    return [records = records_ + first](Position place, Bits element, Position position) {
      // There are too many buckets for the processor to notice that each is a stream.
      __builtin_prefetch(records + place + 8, 1);
      records[place] = {.element = element, .position = position};
    };
  }

  [[nodiscard]] bool count_into_outputs(const Elements& run, std::int64_t first,
                                        const KeyPrefix<Key>& prefix,
                                        const Workers& workers) const {
    Distribution distribution(run, order_.codec(), prefix, order_.kernels(), workers);
    if (prefix.limit <= kMaxDirectKeys && !problem_.payload) {
      bool is_done = false;
      write_keys_and_indices<Bits>(problem_, [&](auto put) {
        is_done = distribution.sort_into(
            [put, first, offsets = offsets_](Position rank, Bits element, Position position) {
              put(offsets, first + static_cast<std::int64_t>(rank), element,
                  static_cast<std::int64_t>(position));
            });
      });
      return is_done;
    }
    if (!distribution.sort_into(into_records(first))) return false;
    workers.run([&](int worker) {
      const Range share = workers.share(worker, run.size());
      write({.begin = first + share.begin, .end = first + share.end},
            [records = records_](std::int64_t rank) { return records[rank]; });
    });
    return true;
  }

  [[nodiscard]] std::optional<MagnitudeRange<Key>> measure_unless_sorted(
      const Elements& run, const Workers& workers) const {
    std::mutex mutex;
    MagnitudeRange<Key> range;
    bool is_sorted = true;
    workers.run([&](int worker) {
      Range share = workers.share(worker, run.size());
      share.begin -= share.begin > 0 ? 1 : 0;  // To see the step between two shares.
      const bool own_is_sorted = order_.kernels().is_sorted(run.part(share), order_.codec());
      const auto own_range = order_.kernels().measure(run.part(share), order_.codec());
      const std::scoped_lock lock(mutex);
      is_sorted &= own_is_sorted;
      range.include(own_range);
    });
    return is_sorted ? std::nullopt : std::optional(range);
  }

  void sort_buckets(std::int64_t first, const Bounds& bounds, const Workers& workers) const {
    if (bounds.empty()) return;
    const std::int64_t count = std::ssize(bounds) - 1;
    const auto bucket_at = [&](std::int64_t index) {
      return Range{.begin = first + bounds[index], .end = first + bounds[index + 1]};
    };
    const auto split = [&](Range bucket, const Workers& team) {
      sort_buckets(bucket.begin, distribute_again(bucket, team), team);
    };
    // A larger bucket would keep the other workers waiting.
    const std::int64_t most_alone = std::max(2 * kTeamGrain, bounds.back() / (4 * workers.size()));
    std::int64_t largest = 0;
    for (std::int64_t index = 0; index < count; ++index) {
      const Range bucket = bucket_at(index);
      if (bucket.size() > most_alone) split(bucket, workers.at_most(bucket.size() / kTeamGrain));
      if (bucket.size() <= kMaxOrderedLength) largest = std::max(largest, bucket.size());
    }

    Dealer dealer(count, workers);
    workers.run([&](int worker) {
      Copy copy;
      Word* words = nullptr;
      const Scratch scratch(workers.allocator(), [&](Scratch::Cutter& cutter) {
        copy.cut(cutter, largest);
        words = cutter.take<Word>(largest + kWordSlack);
      });
      dealer.drain(worker, [&](std::int64_t index) {
        const Range bucket = bucket_at(index);
        if (bucket.size() <= kMaxOrderedLength) {
          sort_in_cache(bucket, copy, words);
        } else if (bucket.size() <= most_alone) {
          split(bucket, workers.at_most(1));
        }
      });
    });
  }

  void sort_in_cache(Range bucket, const Copy& copy, Word* words) const {
    copy.fill(records_ + bucket.begin, {.begin = 0, .end = bucket.size()});
    const Elements run = copy.first(bucket.size());
    order_.find(run.elements, words);
    write(bucket, [=, layout = order_.layout_for(run.elements.size())](std::int64_t rank) {
      const int index = layout.index_in(words[rank - bucket.begin]);
      return Entry{.element = copy.elements[index], .position = copy.positions[index]};
    });
  }

  void write_unmoved(const Elements& run, std::int64_t first, Range share) const {
    write({.begin = first + share.begin, .end = first + share.end}, [=](std::int64_t rank) {
      const std::int64_t i = rank - first;
      return Entry{
          .element = run.elements[i],
          .position = run.positions != nullptr ? run.positions[i] : static_cast<Position>(i)};
    });
  }

  template <class RecordAt>
  void write(Range ranks, RecordAt record_at) const {
    write_sorted<Bits>(problem_, [&](auto put) { write_loop(ranks, offsets_, record_at, put); });
  }

  /// Takes all by value, so that the compiler knows that no store changes it.
  static void write_loop(Range ranks, RowOffsets offsets, auto record_at, auto put) {
#pragma GCC unroll 4
    for (std::int64_t rank = ranks.begin; rank < ranks.end; ++rank) {
      const Entry record = record_at(rank);
      put(offsets, rank, record.element, static_cast<std::int64_t>(record.position));
    }
  }

  const SortProblem& problem_;
  std::int64_t row_;
  RowOffsets offsets_;
  const RowOrder<Bits>& order_;
  int counting_bits_;
  TileSize tile_size_;
  Entry* records_ = nullptr;
};

/// Calls `sort(problem, row)` for each row of contiguous copies of the operands.
template <class Sort>
void sort_in_bands(const SortProblem& problem, int size, const Workers& workers, const Sort& sort) {
  BandDealer bands(problem.keys.count, size, workers);
  workers.run([&](int worker) {
    const Band keys(problem.keys, size, workers.allocator());
    const Band payload(problem.payload, size, workers.allocator());
    const Band sorted_keys(problem.sorted_keys, size, workers.allocator());
    const Band sorted_payload(problem.sorted_payload, size, workers.allocator());
    const SortProblem copy{.codec = problem.codec,
                           .keys = keys.rows(),
                           .payload = payload.rows(),
                           .sorted_keys = sorted_keys.rows(),
                           .sorted_payload = sorted_payload.rows()};
    bands.drain(worker, [&](Range rows) {
      keys.load(rows);
      payload.load(rows);
      for (std::int64_t row = 0; row < rows.size(); ++row) sort(copy, row);
      sorted_keys.store(rows);
      sorted_payload.store(rows);
    });
  });
}

template <class Position>
void sort_rows(const SortProblem& problem, const Context& context, int counting_bits,
               TileSize tile_size = TileSize::usual) {
  const Rows& keys = problem.keys;
  const Workers workers = Workers(context).at_most(keys.count * keys.length / kSortGrain);
  with_width(keys.width, [&]<class Bits>(Bits) {
    const RowOrder<Bits> order(problem.codec, isa_for(context));
    const auto sort = [&](const SortProblem& own, std::int64_t row, const Workers& team) {
      LongRow<Bits, Position>(own, row, order, counting_bits, tile_size).sort(team);
    };
    if (const int size = Band::rows_for(keys, workers); size > 1) {
      return sort_in_bands(problem, size, workers, [&](const SortProblem& copy, std::int64_t row) {
        sort(copy, row, workers.at_most(1));
      });
    }
    share_rows(workers, keys.count, keys.length / scaled(kTeamGrain, tile_size),
               [&](std::int64_t row, const Workers& team) { sort(problem, row, team); });
  });
}

bool has_narrow_positions(const SortProblem& problem) { return problem.keys.length <= UINT32_MAX; }

}  // namespace

bool fits_counting(const SortProblem& problem) {
  return problem.codec.bits <= 16 && has_narrow_positions(problem);
}

void sort_by_counting(const SortProblem& problem, const Context& context) {
  sort_rows<std::uint32_t>(problem, context, kAnyNarrowKeyBits + 1);
}

void sort_by_partition(const SortProblem& problem, const Context& context, TileSize tile_size) {
  if (!has_narrow_positions(problem))
    return sort_rows<std::uint64_t>(problem, context, 0, tile_size);
  sort_rows<std::uint32_t>(problem, context, 0, tile_size);
}

void sort_by_wide_partition(const SortProblem& problem, const Context& context) {
  sort_rows<std::uint64_t>(problem, context, 0);
}

}  // namespace gemcut::cpu
