// Selection along one dimension, on host or GPU memory: top-k, k-th value, median and quantiles.
//
// Each result is what the stable sort of gemcut/sort.h would put at some position, so among equal
// elements the lowest index comes first. An output has the input's sizes, except that its size
// along the dimension is the number of answers for a row. With no `dim` the whole array is one row:
// its elements must then be evenly spaced in memory, in any order, and the output is 0- or 1-dim.
#pragma once

#include <cstdint>
#include <optional>

#include "gemcut/context.h"
#include "gemcut/detail/export.h"
#include "gemcut/view.h"

namespace gemcut {

struct TopkOptions {
  int dim = -1;
  bool largest = true;
};

struct KthValueOptions {
  int dim = -1;
};

struct MedianOptions {
  std::optional<int> dim = -1;
  /// Leaves NaNs out. Otherwise any NaN makes the result NaN, with the first NaN's index.
  bool skip_nan = false;
};

enum class Interpolation : std::uint8_t { linear, lower, higher, nearest, midpoint };

struct QuantileOptions {
  std::optional<int> dim = -1;
  Interpolation interpolation = Interpolation::linear;
  bool skip_nan = false;
};

/// The `k` largest or smallest elements, best first, and their int64 indices.
GEMCUT_API void topk(const View& input, std::int64_t k, const View& values, const View& indices,
                     const TopkOptions& options = {}, const Context& context = {});

/// The `k`-th smallest element, counting from 1, and its index.
GEMCUT_API void kthvalue(const View& input, std::int64_t k, const View& values, const View& indices,
                         const KthValueOptions& options = {}, const Context& context = {});

/// The middle element. If the length is even, it is the lower of the two middle ones.
GEMCUT_API void median(const View& input, const View& values, const MedianOptions& options = {},
                       const Context& context = {});

/// Also writes its index, which needs a `dim`.
GEMCUT_API void median(const View& input, const View& values, const View& indices,
                       const MedianOptions& options = {}, const Context& context = {});

/// The quantile `q`, in [0, 1], of floating-point input. Its rank, q (n - 1), is a float64.
GEMCUT_API void quantile(const View& input, double q, const View& values,
                         const QuantileOptions& options = {}, const Context& context = {});

/// One quantile for each element of `q`, a 0- or 1-dim floating-point array on the input's device.
/// On a GPU, where checking would mean waiting, `q` is clamped to [0, 1] and NaN counts as 0.
GEMCUT_API void quantile(const View& input, const View& q, const View& values,
                         const QuantileOptions& options = {}, const Context& context = {});

}  // namespace gemcut
