// gemcut from C++, with no PyTorch. For GPU memory, give each view gemcut::Device::cuda().

#include <gemcut/gemcut.h>

#include <array>
#include <cstdint>
#include <iostream>

int main() try {
  const std::array<float, 4> scores{0.5F, 2.0F, -1.0F, 2.0F};
  std::array<std::int64_t, 4> order{};
  gemcut::argsort({scores.data(), {4}}, {order.data(), {4}}, {.descending = true});
  std::cout << "best first:";
  for (const std::int64_t index : order) std::cout << ' ' << index;

  // Four experts need two bits.
  const std::array<int, 4> experts{3, 0, 2, 0};
  const std::array<int, 4> tokens{10, 11, 12, 13};
  std::array<int, 4> sorted_experts{};
  std::array<int, 4> sorted_tokens{};
  gemcut::sort_by_key({experts.data(), {4}}, {tokens.data(), {4}}, {sorted_experts.data(), {4}},
                      {sorted_tokens.data(), {4}}, {.low_bits = 2});
  std::cout << "\ntokens by expert:";
  for (const int token : sorted_tokens) std::cout << ' ' << token;
  std::cout << '\n';
} catch (const gemcut::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
