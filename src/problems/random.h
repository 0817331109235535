// Permutations and weighted draws.
#pragma once

#include <cmath>
#include <span>

#include "core/floats.h"
#include "core/rows.h"
#include "gemcut/detail/draws.h"
#include "problems/fill.h"

namespace gemcut {

/// From Philox, a permutation is the order of random keys, in which equal keys are then shuffled.
struct PermutationKeys {
  int bits;
  std::uint64_t seed;
  std::uint64_t tie_counter;

  /// Enough that nine permutations in ten have no equal keys.
  static int bits_for(std::int64_t length) {
    const auto n = static_cast<double>(length);
    const double keys = n - (6 * n * n + 1) / (std::log(0.9) * 12);
    return std::min(64, static_cast<int>(std::ceil(std::log2(keys))));
  }

  /// One of a block's two keys, in the high bits.
  [[nodiscard]] GEMCUT_PORTABLE std::uint64_t key(const PhiloxBlock& block, bool is_second) const {
    const std::uint64_t pair = is_second ? std::uint64_t{block.words[2]} << 32 | block.words[3]
                                         : std::uint64_t{block.words[0]} << 32 | block.words[1];
    return (bits <= 32 ? pair % UINT32_MAX : pair % UINT64_MAX) << (64 - bits);
  }

  /// Where the shuffle sends member `member` of the `size` equal keys from place `start` on.
  [[nodiscard]] GEMCUT_PORTABLE std::int64_t place_of_tie(std::int64_t start, std::uint32_t size,
                                                          std::uint32_t member) const {
    for (std::uint32_t last = size - 1, drawn = 0; last > 0; --last, ++drawn) {
      const std::uint32_t other =
          philox(seed, tie_counter + drawn / 4, start).words[drawn % 4] % (last + 1);
      if (member == last || member == other) member ^= last ^ other;
    }
    return start + member;
  }
};

/// An array of any dtype that is written with whole numbers.
struct Numbers {
  void* data;
  std::int64_t step;
  DType dtype;
  int width;

  GEMCUT_PORTABLE void put(std::int64_t place, std::int64_t number) const {
    auto bits = static_cast<std::uint64_t>(number);
    if (dtype == DType::float64) {
      bits = same_bits<std::uint64_t>(static_cast<double>(number));
    } else if (dtype >= DType::float16) {
      bits = bits_from(dtype, static_cast<float>(number));
    }
    with_width(width, [&]<class Bits>(Bits) {
      static_cast<Bits*>(data)[place * step] = static_cast<Bits>(bits);
    });
  }
};

/// `length` is at least one.
struct PermutationProblem {
  Device device;
  std::int64_t length;
  Numbers output;
  /// If null, the other two say what to draw.
  detail::Twister* twister = nullptr;
  std::span<const Fill> fills;
  PermutationKeys keys{};
};

/// Without replacement, and for one draw, draws are keyed: each category gets the key weight / E
/// for an exponential E, and the largest keys win. With replacement each draw inverts the running
/// sums of the weights. There is at least one row, one category and one draw.
struct MultinomialProblem {
  Device device;
  DType dtype;
  /// Dense, and packed unless the draws are keyed.
  Rows weights;
  Rows indices;
  bool is_keyed;

  /// What E and the key are rounded to.
  DType key_dtype;
  /// The key of a weight of zero. If that is zero, it ties with keys that underflow.
  float zero_key;
  bool sums_in_float64;
  /// If not null, it orders equal keys.
  const detail::TorchTopk* topk;
  /// On a GPU, bad weights fail an assertion instead of giving -1.
  bool asserts;

  /// The host advances this itself.
  detail::TorchState state;
  /// A GPU gets a number for each weight if draws are keyed, and otherwise for each draw.
  std::span<const Fill> fills;

  [[nodiscard]] std::int64_t draws() const { return indices.length; }
};

inline bool is_keyed(const MultinomialProblem& problem) { return problem.is_keyed; }
inline bool is_not_keyed(const MultinomialProblem& problem) { return !problem.is_keyed; }

/// Packed or interleaved rows, as PyTorch's top-k takes them.
inline View matrix_of(const Rows& rows, DType dtype, Device device) {
  return {rows.data, dtype, {rows.count, rows.length}, {rows.pitch(), rows.step}, device};
}

}  // namespace gemcut
