// Permutations and weighted draws, on host or GPU memory.
//
// Random numbers come from Philox4x32-10. Each function returns the state after its draws, so that
// the next call is independent of it. A result depends on the arguments alone, never on the number
// of threads.
#pragma once

#include <cstdint>

#include "gemcut/context.h"
#include "gemcut/detail/export.h"
#include "gemcut/view.h"

namespace gemcut {

/// A place in a stream of random numbers.
struct Philox {
  std::uint64_t seed = 0;
  /// A multiple of 4.
  std::uint64_t offset = 0;

  bool operator==(const Philox&) const = default;
};

struct MultinomialOptions {
  bool replacement = false;
};

/// Writes 0 to n - 1 in a uniformly random order, the same on every device, to the n elements of a
/// 1-dim `output`. Its dtype must hold n - 1 exactly.
GEMCUT_API Philox randperm(const View& output, Philox state, const Context& context = {});

/// Fills each row of `indices`, of dtype int64, with categories drawn in proportion to that row of
/// `weights`, which is 1- or 2-dim and floating-point. Without replacement, categories of weight
/// zero come last.
///
/// A negative, infinite or NaN weight, or a row of zeros, is an error on the host. On a GPU, where
/// reporting it would mean waiting, that row's indices are -1.
GEMCUT_API Philox multinomial(const View& weights, const View& indices, Philox state,
                              const MultinomialOptions& options = {}, const Context& context = {});

}  // namespace gemcut
