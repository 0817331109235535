// What the algorithms that take a row at a time share.
#pragma once

#include <array>
#include <span>

#include "core/scratch.h"
#include "cpu/select/variants.h"
#include "cpu/sort/row_order.h"
#include "cpu/sort/variants.h"
#include "cpu/workers.h"

namespace gemcut::cpu {

/// An uninitialised array, on the stack if it is small: a short row takes less time than `malloc`.
template <class T>
class Buffer {
 public:
  Buffer(const Workers& workers, std::int64_t size)
      : scratch_(workers.allocator(), [&](Scratch::Cutter& cutter) {
          data_ = size <= kOnStack ? local_.data() : cutter.take<T>(size);
        }) {}

  [[nodiscard]] T* data() const { return data_; }
  T& operator[](std::int64_t index) const { return data_[index]; }
  [[nodiscard]] std::span<const T> first(std::int64_t size) const {
    return {data_, static_cast<std::size_t>(size)};
  }

 private:
  static constexpr std::int64_t kOnStack = 4096 / sizeof(T);

  std::array<T, kOnStack> local_;
  T* data_ = nullptr;
  Scratch scratch_;
};

/// The stable order of any number of contiguous elements.
class Order {
 public:
  template <class Bits>
  Order(std::span<const Bits> elements, const KeyCodec& codec, const Workers& workers,
        const Context& context, TileSize tile_size = TileSize::usual)
      : is_in_words_(elements.size() <= kMaxOrderedLength),
        layout_(RowOrder<Bits>::layout_for(is_in_words_ ? elements.size() : 1)),
        words_(workers, is_in_words_ ? std::ssize(elements) + kWordSlack : 0),
        indices_(workers, is_in_words_ ? 0 : std::ssize(elements)) {
    if (is_in_words_) {
      RowOrder<Bits>(codec, isa_for(context)).find(elements, words_.data());
      return;
    }
    Context narrowed = context;
    narrowed.threads = workers.size();
    sort_by_partition({.codec = codec,
                       .keys = Rows::packed(const_cast<Bits*>(elements.data()), sizeof(Bits), 1,
                                            std::ssize(elements)),
                       .sorted_payload = Rows::packed(indices_.data(), 8, 1, std::ssize(elements))},
                      narrowed, tile_size);
  }

  /// The index of the element of this rank.
  std::int64_t operator[](std::int64_t rank) const {
    return is_in_words_ ? layout_.index_in(words_[rank]) : indices_[rank];
  }

 private:
  bool is_in_words_;
  WordLayout layout_;
  Buffer<Word> words_;
  Buffer<std::int64_t> indices_;
};

/// Calls `work(row's number, its elements, team)` for each row. A strided row is copied first.
template <class Bits, class Work>
void for_each_contiguous_row(const Rows& keys, const Context& context, std::int64_t grain,
                             const Work& work) {
  const Workers workers = Workers(context).at_most(keys.count * keys.length / grain);
  share_rows(workers, keys.count, keys.length / grain, [&](std::int64_t row, const Workers& team) {
    const Bits* const start = keys.elements<Bits>() + keys.offset(row);
    const Buffer<Bits> copy(team, keys.step == 1 ? 0 : keys.length);
    if (keys.step != 1) {
      team.run([&, step = keys.step, to = copy.data()](int worker) {
        const Range share = team.share(worker, keys.length);
        for (std::int64_t i = share.begin; i < share.end; ++i) to[i] = start[i * step];
      });
    }
    work(row, std::span<const Bits>(keys.step == 1 ? start : copy.data(), keys.length), team);
  });
}

/// Calls `work(row's elements, its answers, team)` for each row.
template <class Bits, class Work>
void for_each_row(const SelectProblem& problem, const Context& context, std::int64_t grain,
                  const Work& work) {
  for_each_contiguous_row<Bits>(
      problem.keys, context, grain,
      [&](std::int64_t row, std::span<const Bits> elements, const Workers& team) {
        work(elements, Answers<Bits>(problem, row), team);
      });
}

/// Writes a top-k, given `at(rank)`.
template <class Bits, class At>
void write_leading(const Answers<Bits>& answers, std::int64_t k, const Workers& workers,
                   const At& at) {
  const Workers writers = workers.at_most(k / kSortGrain);
  writers.run([&](int worker) {
    const Range share = writers.share(worker, k);
    for (std::int64_t rank = share.begin; rank < share.end; ++rank) answers.write(rank, at(rank));
  });
}

}  // namespace gemcut::cpu
