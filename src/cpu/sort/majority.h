// Rows that are mostly one key, as masked logits and the results of a ReLU are. Those elements are
// in order already, so only the others need sorting.
//
// One pass marks the others in two bitmaps, and all later steps follow those. So a row that
// changes meanwhile can't make the three parts overlap.
#pragma once

#include <array>
#include <bit>
#include <optional>
#include <vector>

#include "cpu/buffer.h"
#include "cpu/sort/vector_kernels.h"

namespace gemcut::cpu {

struct MajorityParts {
  enum Part : std::uint8_t { kBelow, kAbove, kEqual };
};

template <class Bits>
class Majority : public MajorityParts {
 public:
  using Key = KeyOf<Bits>;

  /// The key that nearly half of a subsample has, if there is one.
  static std::optional<Key> guess(std::span<const Bits> row, const KeyCodec& codec) {
    constexpr int kSize = 32;
    constexpr int kEnough = 13;
    std::array<Key, kSize> keys;
    if (row.size() < kSize) return std::nullopt;
    // An odd spacing doesn't keep to one place in a pattern whose period is a power of two.
    const std::size_t spacing = (row.size() / kSize - 1) | 1;
    for (int i = 0; i < kSize; ++i) keys[i] = codec.encode(row[i * spacing]);
    std::ranges::sort(keys);
    for (int i = 0; i + kEnough <= kSize; ++i) {
      if (keys[i] == keys[i + kEnough - 1]) return keys[i];
    }
    return std::nullopt;
  }

  Majority(std::span<const Bits> row, Key key, const KeyCodec& codec,
           const VectorKernels<Bits>& kernels, const Workers& workers)
      : length_(std::ssize(row)),
        workers_(workers),
        marks_(workers, ceil_div(length_, kWordBits)),
        before_(workers.size() + 1) {
    workers.run([&](int worker) {
      const Range own = share(worker);
      const Counts counts = kernels.mark_unequal(row.subspan(own.begin, own.size()), codec, key,
                                                 &marks_[ceil_div(own.begin, kWordBits)]);
      before_[worker + 1] = {counts[kBelow], counts[kAbove],
                             own.size() - counts[kBelow] - counts[kAbove]};
    });
    for (int worker = 0; worker < workers.size(); ++worker) {
      for (const Part part : {kBelow, kAbove, kEqual})
        before_[worker + 1][part] += before_[worker][part];
    }
  }

  [[nodiscard]] std::int64_t size_of(Part part) const { return before_.back()[part]; }

  /// Workers call `visit(numbers, start, offsets)` for batches of a part's elements. The numbers
  /// count them within the part, and each stands at `start` plus its offset in the row.
  template <class Visit>
  void for_each_batch(Part part, const Visit& visit) const {
    constexpr std::int64_t kBatch = 1024;
    workers_.run([&](int worker) {
      std::array<std::uint16_t, kBatch> offsets;
      const Range own = share(worker);
      std::int64_t number = before_[worker][part];
      for (std::int64_t start = own.begin; start < own.end; start += kBatch) {
        const int count = list(part, {start, std::min(start + kBatch, own.end)}, offsets.data());
        if (count > 0) visit(Range{number, number + count}, start, offsets.data());
        number += count;
      }
    });
  }

 private:
  using Counts = std::array<std::int64_t, 2>;
  static constexpr std::int64_t kWordBits = 64;

  [[nodiscard]] Range share(int worker) const {
    const Range words = workers_.share(worker, ceil_div(length_, kWordBits));
    return {std::min(words.begin * kWordBits, length_), std::min(words.end * kWordBits, length_)};
  }

  int list(Part part, Range range, std::uint16_t* offsets) const {
    int count = 0;
    for (int first = 0; first < range.size(); first += kWordBits) {
      const UnequalMarks& marks = marks_[(range.begin + first) / kWordBits];
      const std::int64_t spare = std::max<std::int64_t>(first + kWordBits - range.size(), 0);
      std::uint64_t bits = part == kEqual ? ~(marks[kBelow] | marks[kAbove]) : marks[part];
      bits &= ~std::uint64_t{0} >> spare;
      if (~bits == 0) {
        for (int i = 0; i < kWordBits; ++i) offsets[count + i] = first + i;
        count += kWordBits;
        continue;
      }
      for (; bits != 0; bits &= bits - 1) offsets[count++] = first + std::countr_zero(bits);
    }
    return count;
  }

  std::int64_t length_;
  const Workers& workers_;
  Buffer<UnequalMarks> marks_;
  /// The elements of each part that come before each worker's share.
  std::vector<std::array<std::int64_t, 3>> before_;
};

}  // namespace gemcut::cpu
