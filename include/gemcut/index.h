// Reading elements by their indices, on host or GPU memory.
//
// Elements keep their bits, so a type that DType lacks can be passed as an integer of its width,
// and a 16-byte type as uint64 with a last dimension of two. The one exception is a boolean: any
// true byte becomes 1.
//
// Indices and counts are int32 or int64. All views of a call are on one device. The output has the
// input's dtype, and overlaps no other view, nor itself.
//
// An index that is out of range is never used to read memory. On the host it is an error of kind
// `out_of_range`. On a GPU the call doesn't wait, so it fails a device-side assertion.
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

/// As `torch.gather`: for `dim` 1, `output[i][j][k] = input[i][indices[i][j][k]][k]`. The views
/// have the same rank. Indices and an input of size 1 in a dimension are broadcast to the output.
/// Along dimensions other than `dim`, the input may be longer than the output.
GEMCUT_API void gather(const View& input, int dim, const View& indices, const View& output,
                       const IndexOptions& options = {}, const Context& context = {});

/// Indices count the input's elements in row-major order, and the output has the sizes of
/// `indices`. The output may also end in some of the input's last sizes. Those dimensions are then
/// copied whole, and the indices count the others.
GEMCUT_API void take(const View& input, const View& indices, const View& output,
                     const IndexOptions& options = {}, const Context& context = {});

struct IndexedDim {
  int dim;
  View indices;
};

inline constexpr int kMaxIndexedDims = 8;

/// NumPy's indexing by arrays, for ascending dims. The indices are broadcast to one shape. In the
/// output, that shape replaces the indexed dimensions if they are neighbours, and otherwise comes
/// first.
GEMCUT_API void index(const View& input, std::span<const IndexedDim> indexed, const View& output,
                      const IndexOptions& options = {}, const Context& context = {});

/// Repeats each slice along `dim` as often as the 1-dim `counts` say, fewer than 2^40 times. The
/// output's size along `dim` is their sum. A bad count is reported like an index that is out of
/// range.
GEMCUT_API void repeat_interleave(const View& input, int dim, const View& counts,
                                  const View& output, const Context& context = {});

/// The same, for a caller that doesn't know the sum, which is passed to `make_output`. On a GPU
/// this waits for the stream, so a bad count is an error there too.
GEMCUT_API void repeat_interleave(const View& input, int dim, const View& counts,
                                  const std::function<View(std::int64_t)>& make_output,
                                  const Context& context = {});

}  // namespace gemcut
