// Floating-point reductions, on host or GPU memory. They belong to the fast tier: sums are kept in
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
  /// A norm's order. 0 counts the elements that are not zero. +inf and -inf give the greatest and
  /// the least magnitude.
  double order = 2;
  /// An extra output for the means, with a variance or a deviation. It has the output's dtype,
  /// sizes and strides.
  std::optional<View> means;
  /// Whether a result's bits depend on its own elements alone, whatever the other sizes and the
  /// strides. That is slower for some layouts.
  bool is_invariant = false;
};

/// The input is floating and not empty. The output may have any floating dtype. It has size 1 along
/// the dimensions to reduce, and the input's size along the others.
GEMCUT_API void reduce(Statistic statistic, const View& input, const View& output,
                       const ReduceOptions& options = {}, const Context& context = {});

}  // namespace gemcut
