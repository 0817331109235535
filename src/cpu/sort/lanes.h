// Many short rows. Sixteen at a time are laid side by side, a row to a lane, and their words go
// through one fixed network. A row that its prefixes leave out of order is sorted again alone.
#pragma once

#include "core/scratch.h"
#include "core/sorting_network.h"
#include "cpu/buffer.h"
#include "cpu/sort/row_order.h"
#include "cpu/sort/tile.h"
#include "cpu/sort/variants.h"
#include "cpu/workers.h"

namespace gemcut::cpu {

/// A tile's elements and words then stay in the L1 cache.
inline constexpr int kMaxLaneLength = 256;

/// The comparators that sort a tile of rows of one length.
class LaneNetwork {
 public:
  LaneNetwork(int length, Allocator& allocator)
      : size_(count_for(length)), scratch_(allocator, [this](Scratch::Cutter& cutter) {
          comparators_ = cutter.take<Comparator>(static_cast<std::int64_t>(size_));
        }) {
    for_each_comparator(length, [next = comparators_](int low, int high) mutable {
      *next++ = {.low = static_cast<std::uint16_t>(low * kNetworkLanes),
                 .high = static_cast<std::uint16_t>(high * kNetworkLanes)};
    });
  }

  [[nodiscard]] std::span<const Comparator> comparators() const { return {comparators_, size_}; }

 private:
  static std::size_t count_for(int length) {
    std::size_t count = 0;
    for_each_comparator(length, [&](int /*low*/, int /*high*/) { ++count; });
    return count;
  }

  std::size_t size_;
  Comparator* comparators_ = nullptr;
  Scratch scratch_;
};

template <class Bits>
class LaneSorter {
 public:
  LaneSorter(const RowOrder<Bits>& order, int length, Bits* elements, Word* words)
      : order_(order),
        length_(length),
        layout_{.index_bits = order.layout_for(length).index_bits, .lane_bits = kNetworkLaneBits},
        elements_(elements),
        words_(words) {}

  [[nodiscard]] WordLayout layout() const { return layout_; }

  void sort(std::span<const Comparator> network) const {
    const auto size = static_cast<std::size_t>(length_) * kNetworkLanes;
    const bool is_exact = order_.make_words({elements_, size}, layout_, words_);
    order_.integers().run_network(network, words_);
    if (is_exact) return;
    for (unsigned lanes = unsettled_lanes(); lanes != 0; lanes &= lanes - 1) {
      sort_alone(std::countr_zero(lanes));
    }
  }

 private:
  [[nodiscard]] unsigned unsettled_lanes() const {
    const auto element = [&](int slot) {
      return elements_[layout_.index_in(words_[slot]) * kNetworkLanes + slot % kNetworkLanes];
    };
    unsigned lanes = 0;
    const int pairs = (length_ - 1) * kNetworkLanes;
    for (int first = 0; first < pairs; first += 64) {
      for (std::uint64_t shared = order_.kernels().shared_prefixes(
               words_ + first, std::min(pairs - first, 64), kNetworkLanes, layout_.index_bits);
           shared != 0; shared &= shared - 1) {
        const int slot = first + std::countr_zero(shared);
        if (order_.descends(element(slot), element(slot + kNetworkLanes))) {
          lanes |= 1U << (slot % kNetworkLanes);
        }
      }
    }
    return lanes;
  }

  void sort_alone(int lane) const {
    std::array<Bits, kMaxLaneLength> row;
    std::array<Word, kMaxLaneLength + kWordSlack> words;
    for (int i = 0; i < length_; ++i) row[i] = elements_[i * kNetworkLanes + lane];
    order_.find(std::span(row).first(length_), words.data());
    for (int i = 0; i < length_; ++i) words_[i * kNetworkLanes + lane] = words[i];
  }

  const RowOrder<Bits>& order_;
  int length_;
  WordLayout layout_;
  Bits* elements_;
  Word* words_;
};

/// Calls `use(tile, elements, words, layout)` for each tile, once its words are in order.
template <class Bits, class Use>
void order_in_lanes(const Rows& keys, const KeyCodec& codec, const Context& context,
                    const Use& use) {
  const std::int64_t count = keys.count;
  const auto length = static_cast<int>(keys.length);
  const Workers workers = Workers(context).at_most(count * length / kSortGrain);
  const RowOrder<Bits> order(codec, isa_for(context));

  const LaneNetwork network(length, workers.allocator());

  Dealer tiles(ceil_div(count, kNetworkLanes), workers);
  workers.run([&](int worker) {
    // Lanes that the last tile leaves unused keep earlier elements, or these zeros.
    const Buffer<Bits> elements(workers, std::int64_t{length} * kNetworkLanes);
    const Buffer<Word> words(workers, length * kNetworkLanes + kWordSlack);
    std::fill_n(elements.data(), length * kNetworkLanes, 0);
    const LaneSorter<Bits> sorter(order, length, elements.data(), words.data());
    tiles.drain(worker, [&](std::int64_t index) {
      const std::int64_t first = index * kNetworkLanes;
      const auto rows = static_cast<int>(std::min<std::int64_t>(kNetworkLanes, count - first));
      const Tile<Bits, kNetworkLanes> tile(keys, first, rows, 1);
      tile.load(elements.data());
      sorter.sort(network.comparators());
      use(tile, elements.data(), words.data(), sorter.layout());
    });
  });
}

}  // namespace gemcut::cpu
