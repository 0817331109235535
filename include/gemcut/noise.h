// Fills host memory with random numbers, by the formulas of PyTorch's CPU kernels.
#pragma once

#include <cstdint>
#include <variant>

#include "gemcut/random.h"

namespace gemcut {

struct Uniform {
  double low = 0;
  double high = 1;
  /// Whether a number that is rounded up to `high` becomes `low`.
  bool excludes_high = true;
};

/// For an output of 16 elements or more.
struct Normal {
  double mean = 0;
  double deviation = 1;
};

struct Exponential {
  double rate = 1;
};

/// The remainders of random words, which are not quite uniform unless `count` is a power of two.
struct Integers {
  std::int64_t least = 0;
  std::uint64_t count = 2;
  /// Whether a word has 64 bits, and not 32.
  bool is_wide = true;
};

/// One or zero.
struct Bernoulli {
  double probability = 0.5;
};

/// The same, with floating probabilities of the output's sizes and strides. One that is not from 0
/// to 1 is an error of kind `out_of_range`, and the output may have been written.
struct Bernoullis {
  View probabilities;
};

using Distribution = std::variant<Uniform, Normal, Exponential, Integers, Bernoulli, Bernoullis>;

/// Fills an output that has no gaps, in the order of its memory. The first three distributions need
/// a floating dtype. Like the functions of gemcut/random.h, it returns the next state, and its
/// result doesn't depend on the number of threads.
GEMCUT_API Philox fill_random(const View& output, const Distribution& distribution, Philox state,
                              const Context& context = {});

}  // namespace gemcut
