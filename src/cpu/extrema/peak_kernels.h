// The loops that are compiled once per instruction set. The operations around them are plain C++.
#pragma once

#include <array>
#include <cstddef>
#include <span>

#include "cpu/extrema/ranking.h"
#include "cpu/isa.h"
#include "cpu/skeletons/block.h"

namespace gemcut::cpu {

/// Arrays with an entry for each row of a block need room for a multiple of this many.
inline constexpr int kMaxVectorLanes = 64;

template <class T>
using PerRow = std::array<T, kMaxBlockRows<T>>;

/// No run or block is empty.
template <class Order>
struct PeakKernels {
  using Element = Order::Element;
  using Key = Order::Key;
  using Run = std::span<const Element>;

  /// The best keys under `N` orders, in one pass.
  template <std::size_t N>
  struct Best {
    std::array<Key, N> (*along)(const std::array<Order, N>& orders, Run run);
    void (*across)(const std::array<Order, N>& orders, const Block<Element>& block,
                   std::array<Key*, N> keys);
  };

  static const PeakKernels& of(Isa isa);

  Best<1> one;
  Best<2> both;
  std::size_t (*first_along)(const Order& order, Run run);
  /// An Element must be able to hold the block's length.
  void (*first_across)(const Order& order, const Block<Element>& block, PerRow<Element>& columns);
};

}  // namespace gemcut::cpu
