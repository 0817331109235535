// Copies that change the layout or the dtype, on host or GPU memory.
//
// Elements that are only moved keep their bits. All views of a call are on one device, and an
// output overlaps no other view, nor itself.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "gemcut/context.h"
#include "gemcut/detail/export.h"
#include "gemcut/view.h"

namespace gemcut {

/// The input is broadcast to the output. Views with other strides make it a transposition, a flip
/// or a pixel shuffle. Conversions are those of C++, with 16-bit floats by way of float32, and a
/// true is written as 1. The unsigned dtypes of more than 8 bits can't be converted.
GEMCUT_API void copy(const View& input, const View& output, const Context& context = {});

/// The inputs have the output's dtype and sizes, except along `dim`. Their sizes along `dim` add up
/// to the output's.
GEMCUT_API void concatenate(std::span<const View> inputs, int dim, const View& output,
                            const Context& context = {});

/// What a pad puts outside the input.
enum class Border : std::uint8_t {
  constant,
  reflect,    ///< About the outermost element. It reaches less than the input's size beyond that.
  replicate,  ///< The outermost element.
  wrap,       ///< It reaches at most the input's size beyond.
};

struct PadOptions {
  Border border = Border::constant;
  /// The bits of the constant, in the views' dtype.
  std::uint64_t bits = 0;
};

/// Puts the input's first element at the coordinates `start` of the output, which may have any
/// sizes. A negative coordinate crops. With `Border::wrap` and equal sizes, this is a roll. Up to
/// three dimensions may differ in size or start.
GEMCUT_API void pad(const View& input, const Dims& start, const View& output,
                    const PadOptions& options = {}, const Context& context = {});

/// Element `i` of the output, along each of up to three dimensions, is the input's element `floor(i
/// * step)`, worked out in float32. Past the input's end, it is the last element. Other dimensions
/// have the step 1.
GEMCUT_API void resize_nearest(const View& input, std::span<const float> steps, const View& output,
                               const Context& context = {});

/// A sliding window along one dimension of an image. Each number is below 2^24.
struct Window {
  std::int64_t size = 1;
  std::int64_t stride = 1;
  std::int64_t padding = 0;
  std::int64_t dilation = 1;
};

/// For the height and the width.
using Windows = std::array<Window, 2>;

/// Copies each window of an input of sizes (batch, channels, height, width), with zeros for its
/// padding. The output's sizes are (batch, channels, window height, window width, rows, columns).
GEMCUT_API void unfold(const View& input, const Windows& windows, const View& output,
                       const Context& context = {});

/// Finds the greatest element in each window. The input is as for `unfold`, of float32 or a 16-bit
/// float, and its images have fewer than 2^31 elements. Of equal elements the first wins, but if
/// there are NaNs, the last NaN does. `indices` are int64, and count within an image. The outputs
/// may have any numbers of rows and columns, as long as each window starts before the input ends.
GEMCUT_API void max_pool(const View& input, const Windows& windows, const View& output,
                         const std::optional<View>& indices = {}, const Context& context = {});

}  // namespace gemcut
