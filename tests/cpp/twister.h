// Between the library's twister and the standard one, which is the tests' reference.
#pragma once

#include <random>

#include "gemcut/detail/draws.h"

namespace gemcut::test {

inline detail::Twister seeded_twister(std::uint32_t seed) {
  detail::Twister twister{.words = {seed}, .used = detail::Twister::kWords};
  for (int i = 1; i < detail::Twister::kWords; ++i) {
    const std::uint32_t previous = twister.words.at(i - 1);
    twister.words.at(i) = std::mt19937::initialization_multiplier * (previous ^ previous >> 30) + i;
  }
  return twister;
}

/// Whether both would draw the same word next, as far as the first swap of a permutation shows.
inline bool is_in_step(detail::Twister twister, std::mt19937 reference) {
  std::array<std::int64_t, 4096> order{};
  detail::randperm(View(order.data(), {order.size()}), {.twister = &twister}, {});
  return order[0] == static_cast<std::int64_t>(reference() % order.size());
}

}  // namespace gemcut::test
