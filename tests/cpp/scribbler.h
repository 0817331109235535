// For tests of indices and counts that another thread changes during a call.
#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <thread>

namespace gemcut::test {

/// For as long as it lives, it makes one of the numbers after another huge, and then one again.
inline std::jthread scribble_on(std::span<std::int64_t> numbers) {
  return std::jthread([numbers](const std::stop_token& token) {
    for (std::int64_t turn = 0; !token.stop_requested(); ++turn) {
      const std::atomic_ref number(numbers[turn * 7919 % std::ssize(numbers)]);
      number = turn % 2 == 0 ? 1 << 30 : -(1 << 30);
      number = 1;
    }
  });
}

}  // namespace gemcut::test
