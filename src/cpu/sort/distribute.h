// Moves a run of elements into buckets of consecutive keys, keeping the order within each.
//
// Keys are first counted in fine cells, their prefixes, and cells are then joined into buckets of
// about the wanted size, so skewed data gets even buckets without a subsample. Only a bucket of one
// cell can come out larger. Workers take consecutive shares, and own a place in every bucket.
//
// The run is read twice, and another thread may change it in between. No place then lies past the
// end, and the caller is told that some were missed.
#pragma once

#include <array>
#include <atomic>
#include <numeric>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "core/scratch.h"
#include "cpu/sort/vector_kernels.h"
#include "cpu/workers.h"

namespace gemcut::cpu {

/// An element and where it stood in its row. Records may live in an output that is not yet written.
#pragma pack(push, 4)
template <class Bits, class Position>
struct [[gnu::may_alias]] Record {
  Bits element;
  Position position;
};
#pragma pack(pop)

/// Contiguous elements of one row. With no `positions` they are the whole row.
template <class Bits, class Position>
struct Run {
  std::span<const Bits> elements;
  const Position* positions = nullptr;

  [[nodiscard]] std::int64_t size() const { return std::ssize(elements); }
  [[nodiscard]] std::span<const Bits> part(Range range) const {
    return elements.subspan(range.begin, range.size());
  }
};

template <class Bits, class Position>
class Distribution {
 public:
  using Key = KeyOf<Bits>;

  Distribution(const Run<Bits, Position>& run, const KeyCodec& codec, const KeyPrefix<Key>& prefix,
               const VectorKernels<Bits>& kernels, const Workers& workers)
      : run_(run),
        codec_(codec),
        prefix_(prefix),
        kernels_(kernels),
        workers_(workers),
        cells_(2 * prefix.limit),
        pitch_(round_up(cells_, kCountsPerLine)),
        scratch_(workers.allocator(), [this](Scratch::Cutter& cutter) {
          counts_ = cutter.take<Position>(pitch_ * workers_.size());
          ends_ = cutter.take<Position>(pitch_ * workers_.size());
          buckets_ = cutter.take<std::uint16_t>(prefix_.is_exact() ? 0 : cells_);
        }) {}

  /// For an exact prefix: each cell is a bucket, so this calls `put(rank, element, position)`.
  /// Returns false if the run has changed.
  template <class Put>
  [[nodiscard]] bool sort_into(Put put) {
    count();
    Position place = 0;
    for (std::int64_t cell = 0; cell < cells_; ++cell) {
      for (int worker = 0; worker < workers_.size(); ++worker) {
        place += std::exchange(counts_of(worker)[cell], place);
        ends_of(worker)[cell] = place;
      }
    }
    return scatter(cells_, [limit = prefix_.limit](Word prefix) { return prefix + limit; }, put);
  }

  /// Calls `put(place, element, position)`, and returns the bounds of the buckets, none of them
  /// empty. There are none if the run has changed. There must be at most 2^16 cells.
  template <class Put>
  std::optional<std::vector<std::int64_t>> split_into(Put put, std::int64_t bucket_size) {
    count();
    std::vector<std::int64_t> bounds = join_cells(bucket_size);
    const auto bucket_of = [buckets = buckets_ + prefix_.limit](Word prefix) {
      return buckets[prefix];
    };
    if (!scatter(std::ssize(bounds) - 1, bucket_of, put)) return std::nullopt;
    return bounds;
  }

 private:
  static constexpr int kCountsPerLine = 16;
  /// Prefixes are made for this many elements at a time, and stay in the L1 cache.
  static constexpr std::int64_t kBatch = 512;

  [[nodiscard]] Position* counts_of(int worker) const { return counts_ + worker * pitch_; }
  [[nodiscard]] Position* ends_of(int worker) const { return ends_ + worker * pitch_; }

  /// Calls `visit(range, its prefixes)` over a worker's share.
  template <class Visit>
  void for_each_batch(int worker, const Visit& visit) const {
    std::array<Word, kBatch + kWordSlack> prefixes;
    const Range share = workers_.share(worker, run_.size());
    for (std::int64_t first = share.begin; first < share.end; first += kBatch) {
      const Range batch{.begin = first, .end = std::min(first + kBatch, share.end)};
      kernels_.make_words(run_.part(batch), codec_, prefix_, {}, prefixes.data());
      visit(batch, prefixes.data());
    }
  }

  void count() const {
    workers_.run([&](int worker) {
      std::fill_n(counts_of(worker), cells_, 0);
      Position* const counts = counts_of(worker) + prefix_.limit;
      for_each_batch(worker, [counts](Range batch, const Word* prefixes) {
        const std::int64_t size = batch.size();
#pragma GCC unroll 8
        for (std::int64_t i = 0; i < size; ++i) ++counts[prefixes[i]];
      });
    });
  }

  /// Gives each cell its bucket, and turns the counts into each worker's first place in each
  /// bucket.
  [[nodiscard]] std::vector<std::int64_t> join_cells(std::int64_t bucket_size) const {
    std::vector<std::int64_t> bounds{0};
    std::int64_t place = 0;
    std::int64_t first_cell = 0;
    const auto close_bucket = [&](std::int64_t end_cell) {
      const std::size_t bucket = bounds.size() - 1;
      auto next = static_cast<Position>(bounds.back());
      for (int worker = 0; worker < workers_.size(); ++worker) {
        Position* const counts = counts_of(worker);
        const Position own = std::reduce(counts + first_cell, counts + end_cell, Position{0});
        counts[bucket] = next;  // No bucket's number is above that of its first cell.
        next += own;
        ends_of(worker)[bucket] = next;
      }
      std::fill(buckets_ + first_cell, buckets_ + end_cell, bucket);
      bounds.push_back(place);
      first_cell = end_cell;
    };
    for (std::int64_t cell = 0; cell < cells_; ++cell) {
      std::int64_t size = 0;
      for (int worker = 0; worker < workers_.size(); ++worker) size += counts_of(worker)[cell];
      if (place + size - bounds.back() > bucket_size && size != 0 && place != bounds.back()) {
        close_bucket(cell);
      }
      place += size;
    }
    close_bucket(cells_);
    return bounds;
  }

  template <class BucketOf, class Put>
  [[nodiscard]] bool scatter(std::int64_t buckets, BucketOf bucket_of, Put given_put) const {
    const auto put = [given_put, last = static_cast<Position>(run_.size() - 1)](
                         Position place, Bits element, Position position) {
      given_put(std::min(place, last), element, position);
    };
    std::atomic<bool> is_as_counted = true;
    workers_.run([&](int worker) {
      for_each_batch(worker, [&](Range batch, const Word* prefixes) {
        const std::span<const Bits> elements = run_.part(batch);
        if (run_.positions == nullptr) {
          scatter_batch(
              elements, prefixes, counts_of(worker), bucket_of, put,
              [first = static_cast<Position>(batch.begin)](Position i) { return first + i; });
        } else {
          scatter_batch(elements, prefixes, counts_of(worker), bucket_of, put,
                        [from = run_.positions + batch.begin](Position i) { return from[i]; });
        }
      });
      if (!std::equal(ends_of(worker), ends_of(worker) + buckets, counts_of(worker)))
        is_as_counted = false;
    });
    return is_as_counted;
  }

  /// Takes all by value, so that the compiler knows that no store changes it.
  static void scatter_batch(std::span<const Bits> elements, const Word* prefixes, Position* places,
                            auto bucket_of, auto put, auto position_of) {
    const std::size_t size = elements.size();
#pragma GCC unroll 4
    for (std::size_t i = 0; i < size; ++i) {
      put(places[bucket_of(prefixes[i])]++, elements[i], position_of(static_cast<Position>(i)));
    }
  }

  const Run<Bits, Position>& run_;
  const KeyCodec& codec_;
  KeyPrefix<Key> prefix_;
  const VectorKernels<Bits>& kernels_;
  const Workers& workers_;
  std::int64_t cells_;
  std::int64_t pitch_;
  Position* counts_ = nullptr;
  Position* ends_ = nullptr;  ///< Where each worker's places in each bucket should end.
  std::uint16_t* buckets_ = nullptr;
  Scratch scratch_;
};

}  // namespace gemcut::cpu
