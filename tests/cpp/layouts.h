// Sizes and strides: places among them, and random ones.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "array.h"

namespace gemcut::test {

struct Shape {
  Sizes sizes;
  Sizes strides;
};

inline Sizes coordinates_of(std::int64_t number, const Sizes& sizes) {
  Sizes coordinates(sizes.size());
  for (std::size_t dim = sizes.size(); dim-- > 0; number /= sizes[dim]) {
    coordinates[dim] = number % sizes[dim];
  }
  return coordinates;
}

/// `sizes` line up with the last coordinates, and are broadcast where they are 1.
inline std::int64_t number_of(std::span<const std::int64_t> coordinates, const Sizes& sizes) {
  std::int64_t number = 0;
  for (std::size_t dim = 0; const std::int64_t coordinate : coordinates.last(sizes.size())) {
    number = number * sizes[dim] + (sizes[dim] > 1 ? coordinate : 0);
    ++dim;
  }
  return number;
}

/// Up to four sizes whose product is at most `room`.
inline Sizes any_sizes(std::size_t least_rank, std::int64_t room, std::mt19937_64& random) {
  Sizes sizes(least_rank + random() % (5 - least_rank));
  for (std::int64_t& size : sizes) {
    size = static_cast<std::int64_t>(std::pow(room, std::generate_canonical<double, 32>(random)));
    if (size > 16 && random() % 3 == 0) size -= size % 16;
    room /= size;
  }
  std::ranges::shuffle(sizes, random);
  return sizes;
}

/// Dimensions in any order, some with gaps, some backwards and, for an input, some expanded.
inline Sizes any_strides(const Sizes& sizes, bool is_input, std::mt19937_64& random) {
  if (random() % 3 == 0) return {};
  std::vector<std::size_t> order(sizes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, random);
  Sizes strides(sizes.size());
  std::int64_t stride = 1;
  for (const std::size_t dim : order) {
    if (is_input && random() % 10 == 0) continue;
    if (random() % 5 == 0) ++stride;
    strides[dim] = random() % 8 == 0 ? -stride : stride;
    stride *= sizes[dim];
  }
  return strides;
}

}  // namespace gemcut::test
