#pragma once

#include <span>

#include "cpu/buffer.h"
#include "cpu/sort/row_order.h"
#include "cpu/sort/variants.h"

namespace gemcut::cpu {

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

}  // namespace gemcut::cpu
