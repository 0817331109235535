// Keys in a small range. A bitmap holds those that occur, and an element's entry is the rank of its
// bit. Workers mark and tally in arrays of their own, which are merged afterwards.

#include <algorithm>
#include <functional>
#include <optional>

#include "core/scratch.h"
#include "cpu/sets/passes.h"

namespace gemcut::cpu {
namespace {

/// The cells then take no more than 8 bytes for each element.
constexpr std::int64_t kMaxKeysPerElement = 32;
constexpr std::int64_t kAlwaysSmall = 2048;
/// About as many misses as a core can have under way.
constexpr std::size_t kLead = 32;

/// Finds the range of keys and, for as long as that is narrow, notes them by their low bits while
/// they are still in the L1 cache. Labels and small ids then need no second read.
class KeySummary {
 public:
  KeySummary(const Elements& elements, std::int64_t count, const Workers& workers) {
    if (count < kLeastCount) {
      range_ = elements.measure(count, workers);
      return;
    }
    seen_.emplace();
    std::mutex mutex;
    workers.run([&](int worker) {
      Flags seen{};
      const KeyRange own = look(elements, workers.share(worker, count), seen);
      const std::scoped_lock lock(mutex);
      range_ = joined(range_, own);
      std::ranges::transform(*seen_, seen, seen_->begin(), std::bit_or());
    });
    if (range_.span() >= kFlags) seen_.reset();
  }

  [[nodiscard]] KeyRange range() const { return range_; }
  [[nodiscard]] bool knows_keys() const { return seen_.has_value(); }

  /// Sets bit i if the key i above the least occurs.
  void mark(const RankedBits& bits) const {
    std::fill_n(bits.cells, bits.cell_count(), RankedBits::Cell{});
    for (std::int64_t i = 0; i < bits.size; ++i) {
      const std::uint64_t flag = (*seen_)[static_cast<std::uint64_t>(range_.least + i) % kFlags];
      bits.cells[i / RankedBits::kCellBits].bits |= flag << i % RankedBits::kCellBits;
    }
  }

 private:
  static constexpr std::size_t kFlags = 4096;
  static constexpr std::int64_t kLeastCount = 8 * kFlags;
  using Flags = std::array<std::uint8_t, kFlags>;

  static KeyRange look(const Elements& elements, Range share, Flags& seen) {
    KeyRange range = kNoKeys;
    for (std::int64_t first = share.begin; first < share.end;) {
      const bool is_narrow = first == share.begin || range.span() < kFlags;
      const std::int64_t end = is_narrow ? std::min(first + kOffsetBlock, share.end) : share.end;
      range =
          joined(range, elements.kernels.measure(elements.at(first), end - first, elements.codec));
      if (range.span() < kFlags) {
        elements.for_each_block({first, end}, 0, UINT32_MAX,
                                [&](std::int64_t /*first*/, std::span<const std::uint32_t> keys) {
#pragma GCC unroll 4
                                  for (const std::uint32_t key : keys) seen[key % kFlags] = 1;
                                });
      }
      first = end;
    }
    return range;
  }

  KeyRange range_ = kNoKeys;
  std::optional<Flags> seen_;
};

class BitmapUnique {
 public:
  BitmapUnique(const UniqueProblem& problem, const Elements& elements, KeyRange range,
               const Workers& workers)
      : problem_(problem),
        elements_(elements),
        least_(range.least),
        workers_(workers),
        bits_{.size = static_cast<std::int64_t>(range.span()) + 1},
        scratch_(workers.allocator(), [&](Scratch::Cutter& cutter) {
          bits_.cells = cutter.take<RankedBits::Cell>(bits_.cell_count());
        }) {}

  void solve(const KeySummary& summary) {
    summary.knows_keys() ? summary.mark(bits_) : mark();
    bits_.cells[0].bits |= 1;  // So there is an entry even if another thread has changed all keys.
    elements_.kernels.number(bits_);
    const Entries entries = problem_.make(bits_.total);
    if (entries.values != nullptr) write_values(entries.values);
    // Each tallier has a number for each entry, and all together no more than one for each element.
    const Workers talliers = workers_.at_most(problem_.count / bits_.total);
    const bool tallies = entries.counts != nullptr || entries.first_indices != nullptr;
    const bool inverts_too = tallies && 2 * talliers.size() > workers_.size();
    if (tallies) tally(entries, inverts_too ? problem_.inverse : nullptr, talliers);
    if (!inverts_too && problem_.inverse != nullptr) tally({}, problem_.inverse, workers_);
  }

 private:
  void mark() const {
    const std::int64_t cells = bits_.cell_count();
    const Workers markers = workers_.at_most(problem_.count / (2 * cells));
    const std::int64_t pitch = round_up(cells, 8);
    std::uint64_t* words = nullptr;
    const Scratch scratch(workers_.allocator(), [&](Scratch::Cutter& cutter) {
      words = cutter.take<std::uint64_t>(markers.size() * pitch);
    });
    // With few keys nearly every bit is set already, and stores would only wait for each other.
    const bool looks_first = bits_.size * 64 < problem_.count;
    markers.run([&](int worker) {
      std::uint64_t* const own = words + worker * pitch;
      std::fill_n(own, cells, 0);
      elements_.for_each_block(markers.share(worker, problem_.count), least_, bits_.size - 1,
                               [=](std::int64_t /*first*/, std::span<const std::uint32_t> offsets) {
#pragma GCC unroll 4
                                 for (const std::uint32_t offset : offsets) {
                                   const std::uint64_t bit = std::uint64_t{1} << offset % 64;
                                   if (!looks_first || (own[offset / 64] & bit) == 0)
                                     own[offset / 64] |= bit;
                                 }
                               });
    });
    const Workers mergers = workers_.at_most(markers.size() * cells / kPassGrain);
    mergers.run([&](int worker) {
      const Range share = mergers.share(worker, cells);
      for (std::int64_t cell = share.begin; cell < share.end; ++cell) {
        std::uint64_t merged = 0;
        for (int marker = 0; marker < markers.size(); ++marker)
          merged |= words[marker * pitch + cell];
        bits_.cells[cell].bits = merged;
      }
    });
  }

  void write_values(void* values) const {
    const Workers writers = workers_.at_most(bits_.total / kPassGrain);
    writers.run([&](int worker) {
      with_width(problem_.width, [&]<class Bits>(Bits) {
        for_each_set_bit(bits_, writers.share(worker, bits_.cell_count()),
                         [values, least = least_, codec = problem_.codec](auto bit, auto rank) {
                           static_cast<Bits*>(values)[rank] =
                               element_with<Bits>(least + bit, codec);
                         });
      });
    });
  }

  void tally(const Entries& entries, std::int64_t* inverse, const Workers& team) const {
    const std::int64_t pitch = round_up(bits_.total, 16);
    std::uint32_t* counts = nullptr;
    std::uint32_t* firsts = nullptr;
    const Scratch scratch(team.allocator(), [&](Scratch::Cutter& cutter) {
      counts = cutter.take<std::uint32_t>(entries.counts != nullptr ? team.size() * pitch : 0);
      firsts =
          cutter.take<std::uint32_t>(entries.first_indices != nullptr ? team.size() * pitch : 0);
    });
    team.run([&](int worker) {
      std::uint32_t* const own_counts = counts != nullptr ? counts + worker * pitch : nullptr;
      std::uint32_t* const own_firsts = firsts != nullptr ? firsts + worker * pitch : nullptr;
      if (counts != nullptr) std::fill_n(own_counts, pitch, 0);
      if (firsts != nullptr) std::fill_n(own_firsts, pitch, problem_.count - 1);
      elements_.for_each_block(
          team.share(worker, problem_.count), least_, bits_.size - 1,
          [&](std::int64_t first, std::span<std::uint32_t> ranks) {
            elements_.kernels.replace_by_ranks(ranks.data(), static_cast<int>(ranks.size()), bits_);
            if (inverse != nullptr) std::ranges::copy(ranks, inverse + first);
            if (own_counts != nullptr) {
              for (std::size_t i = 0; i < ranks.size(); ++i) {
                __builtin_prefetch(own_counts + ranks[std::min(i + kLead, ranks.size() - 1)], 1);
                ++own_counts[ranks[i]];
              }
            }
            if (own_firsts == nullptr) return;
            for (auto index = static_cast<std::uint32_t>(first); const std::uint32_t rank : ranks) {
              own_firsts[rank] = std::min(own_firsts[rank], index++);
            }
          });
    });
    merge(counts, team.size(), pitch, entries.counts, std::plus());
    merge(firsts, team.size(), pitch, entries.first_indices, std::ranges::min);
  }

  template <class Combine>
  void merge(std::uint32_t* tallies, int number, std::int64_t pitch, std::int64_t* output,
             Combine combine) const {
    if (output == nullptr) return;
    const Workers mergers = workers_.at_most(number * pitch / kPassGrain);
    mergers.run([&](int worker) {
      const auto [begin, end] = mergers.share(worker, bits_.total);
      for (int other = 1; other < number; ++other) {
        std::transform(tallies + begin, tallies + end, tallies + other * pitch + begin,
                       tallies + begin, combine);
      }
      std::copy(tallies + begin, tallies + end, output + begin);
    });
  }

  const UniqueProblem& problem_;
  const Elements& elements_;
  std::int64_t least_;
  Workers workers_;
  RankedBits bits_;
  Scratch scratch_;
};

}  // namespace

void unique_by_bitmap(const UniqueProblem& problem, const Context& context) {
  const Workers workers = Workers(context).at_most(problem.count / kPassGrain);
  const Elements elements = Elements::of(problem, context);
  const KeySummary summary(elements, problem.count, workers);
  const KeyRange range = summary.range();
  const auto max_span =
      std::min<std::uint64_t>(kMaxKeysPerElement * problem.count + kAlwaysSmall, UINT32_MAX);
  if (range.span() > max_span || range.has_nan(problem.codec)) {
    return unique_by_sorting(problem, context);
  }
  BitmapUnique(problem, elements, range, workers).solve(summary);
}

}  // namespace gemcut::cpu
