// Reading elements by their indices, on host or GPU memory.
//
// Elements keep their bits, so a type that DType lacks can be passed as an integer of its width,
// and a 16-byte type as uint64 with a last dimension of two. Only a boolean's true always
// becomes 1.
//
// Indices and counts are int32 or int64. All views of a call are on one device. The output has the
// input's dtype, and overlaps no other view, nor itself.
//
// An index that is out of range is never read through. On the host it is an error of kind
// `out_of_range`. On a GPU, which is not waited for, it fails a device-side assertion.
#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "gemcut/context.h"
#include "gemcut/detail/export.h"
#include "gemcut/view.h"

namespace gemcut {

/// What an index outside [0, size) means.
enum class IndexWrap : std::uint8_t {
  none,      ///< It is out of range.
  negative,  ///< From -size on, it counts from the end.
  modulo,    ///< It is taken modulo the size.
};

struct IndexOptions {
  IndexWrap wrap = IndexWrap::none;
  /// On the host, whether to check all indices before anything is written. That reads them twice.
  bool checks_first = true;
};

/// The output has the input's sizes, with those of `indices` in place of `dim`.
GEMCUT_API void index_select(const View& input, int dim, const View& indices, const View& output,
                             const IndexOptions& options = {}, const Context& context = {});

/// Each element of the output is the input's at the same place, but along `dim` at the index that
/// stands at that place. The views have one rank. Indices of size 1 in a dimension are broadcast to
/// the output, and so is the input; along dimensions other than `dim` it may also be longer.
GEMCUT_API void gather(const View& input, int dim, const View& indices, const View& output,
                       const IndexOptions& options = {}, const Context& context = {});

/// Indices count the input's elements in row-major order. The output has the sizes of `indices`,
/// and after them may have some of the input's last, which are then taken whole and not counted.
GEMCUT_API void take(const View& input, const View& indices, const View& output,
                     const IndexOptions& options = {}, const Context& context = {});

struct IndexedDim {
  int dim;
  View indices;
};

inline constexpr int kMaxIndexedDims = 8;

/// NumPy's indexing by arrays, for ascending dims. The indices are broadcast to one shape. In the
/// output that stands in place of the indexed dimensions if they are neighbours, and else first.
GEMCUT_API void index(const View& input, std::span<const IndexedDim> indexed, const View& output,
                      const IndexOptions& options = {}, const Context& context = {});

/// Repeats each slice along `dim` as often as the 1-dim `counts` say, fewer than 2^40 times. The
/// output's size along `dim` is their sum. Bad counts are treated as indices out of range are.
GEMCUT_API void repeat_interleave(const View& input, int dim, const View& counts,
                                  const View& output, const Context& context = {});

/// The same for a caller that doesn't know the sum: `make_output` is told it. This waits for a GPU,
/// so bad counts are an error there too.
GEMCUT_API void repeat_interleave(const View& input, int dim, const View& counts,
                                  const std::function<View(std::int64_t)>& make_output,
                                  const Context& context = {});

}  // namespace gemcut
