// The passes over a row that are compiled once per instruction set.
#pragma once

#include <cstdint>
#include <span>

#include "cpu/isa.h"
#include "problems/sample.h"

namespace gemcut::cpu {

/// A pass skips each run of this many tokens whose peak is too low to matter.
inline constexpr int kTokenRun = 64;

/// A row as floats, filled up to whole runs with -inf.
struct LogitRow {
  const float* logits;
  std::span<const float> peaks;
  float best;
  float octaves_per_logit;
};

struct Token {
  float logit;
  std::int32_t index;
  Weight weight;
};

struct SampleKernels {
  static const SampleKernels& of(Isa isa);

  /// Converts contiguous logits, and finds each run's peak. Returns whether there is a NaN.
  bool (*read)(const void* row, DType dtype, std::int32_t length, float* logits, float* peaks);
  /// The weight of the tokens from `lowest` up.
  Mass (*weigh)(const LogitRow& row, float lowest);
  /// Adds the binned tokens' weights to `bins`. Returns the weight of the tokens from `lowest` up.
  Mass (*weigh_bins)(const LogitRow& row, float lowest, const Binning& binning, Mass* bins);
  /// Adds one to its bin for each binned token.
  void (*count_bins)(const LogitRow& row, const Binning& binning, Mass* bins);
  /// Lists a bin's tokens, and returns their number.
  std::int32_t (*collect)(const LogitRow& row, const Binning& binning, int bin, Token* tokens);
};

}  // namespace gemcut::cpu
