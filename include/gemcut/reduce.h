// Floating-point reductions, on host or GPU memory. They are of the fast tier: sums are kept in
// float32 or wider, in an order of our own that never depends on the number of threads.
//
// All views of a call are on one device, and an output overlaps no other view, nor itself.
#pragma once

#include <cstdint>
#include <optional>

#include "gemcut/context.h"
#include "gemcut/detail/export.h"
#include "gemcut/view.h"

namespace gemcut {

enum class Statistic : std::uint8_t { sum, mean, product, variance, deviation, norm, log_sum_exp };

struct ReduceOptions {
  /// A variance divides by the number of elements less this, or by zero if that is negative.
  double correction = 1;
  /// Of a norm. 0 counts what is not zero, and the infinities give the extreme magnitudes.
  double order = 2;
  /// Beside a variance or a deviation, with the output's dtype, sizes and strides.
  std::optional<View> means;
  /// Whether a result's bits depend on its own elements alone, whatever the other sizes and the
  /// strides. That is slower for some layouts.
  bool is_invariant = false;
};

/// The input is floating and not empty. The output has any floating dtype, and the input's sizes
/// but for 1 along the dimensions to reduce.
GEMCUT_API void reduce(Statistic statistic, const View& input, const View& output,
                       const ReduceOptions& options = {}, const Context& context = {});

}  // namespace gemcut
