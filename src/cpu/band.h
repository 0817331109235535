// Interleaved rows share their cache lines, so they are best copied several at a time.
#pragma once

#include <algorithm>
#include <array>

#include "core/rows.h"
#include "core/scratch.h"
#include "cpu/workers.h"

namespace gemcut::cpu {

/// One worker's contiguous copy of a few successive rows of an operand, which may be absent.
class Band {
 public:
  static constexpr int kMaxRows = 16;

  /// The rows in a band, or 1 if bands aren't worth it. All workers' bands together hold at most a
  /// quarter of the rows.
  static int rows_for(const Rows& rows, const Workers& workers) {
    if (!rows.is_interleaved()) return 1;
    return static_cast<int>(
        std::clamp<std::int64_t>(rows.count / (4 * std::int64_t{workers.size()}), 1, kMaxRows));
  }

  Band(const Rows& operand, int size, Allocator& allocator)
      : operand_(operand),
        // The pitch is an odd number of cache lines, so that rows fall in different cache sets.
        pitch_(operand ? (ceil_div(operand.length * operand.width, 64) | 1) * 64 / operand.width
                       : 0),
        scratch_(allocator, [&](Scratch::Cutter& cutter) {
          data_ = cutter.take<std::byte>(size * pitch_ * operand.width);
        }) {}

  [[nodiscard]] Rows rows() const {
    Rows rows = Rows::packed(data_, operand_.width, 1, operand_.length);
    rows.set_pitch(pitch_);
    return rows;
  }

  void load(Range rows) const {
    walk(rows, [](auto& own, auto& theirs) { own = theirs; });
  }
  void store(Range rows) const {
    walk(rows, [](auto& own, auto& theirs) { theirs = own; });
  }

 private:
  template <class Copy>
  void walk(Range rows, Copy copy) const {
    constexpr std::int64_t kColumnsAhead = 16;
    if (!operand_) return;
    const auto count = static_cast<int>(rows.size());
    std::array<std::int64_t, kMaxRows> offsets;
    operand_.offsets(rows.begin, count, offsets.data());
    with_width(operand_.width, [&, pitch = pitch_, step = operand_.step,
                                length = operand_.length]<class Bits>(Bits) {
      Bits* const own = static_cast<Bits*>(data_);
      Bits* const theirs = operand_.elements<Bits>();
      for (std::int64_t i = 0; i < length; ++i) {
        const Bits* const ahead = theirs + std::min(i + kColumnsAhead, length - 1) * step;
        __builtin_prefetch(ahead + offsets[0]);
        __builtin_prefetch(ahead + offsets[count - 1]);
        for (int row = 0; row < count; ++row)
          copy(own[row * pitch + i], theirs[offsets[row] + i * step]);
      }
    });
  }

  const Rows& operand_;
  std::int64_t pitch_;
  void* data_ = nullptr;
  Scratch scratch_;
};

/// Deals out `count` rows, `size` at a time.
class BandDealer {
 public:
  BandDealer(std::int64_t count, int size, const Workers& workers)
      : dealer_(ceil_div(count, size), workers), count_(count), size_(size) {}

  template <class Visit>
  void drain(int worker, const Visit& visit) {
    dealer_.drain(worker, [&](std::int64_t band) {
      visit(Range{.begin = band * size_, .end = std::min((band + 1) * size_, count_)});
    });
  }

 private:
  Dealer dealer_;
  std::int64_t count_;
  int size_;
};

}  // namespace gemcut::cpu
