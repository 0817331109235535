// Arithmetic that IEEE 754 fixes, element by element, on host or GPU memory.
//
// Inputs are broadcast to the output, and may have any dtypes but the unsigned ones of more than 8
// bits. They are computed with in float64 if any view has that, else in float32 if any is floating,
// else as integers that wrap. The result is then converted as `gemcut::copy` does. A NaN's payload,
// and the sign of the greater or lesser of two zeros, are unspecified.
//
// An input may be the output itself, or one element on the host. Otherwise all views are on one
// device, and the output overlaps no input, nor itself.
#pragma once

#include <cstdint>

#include "gemcut/context.h"
#include "gemcut/detail/export.h"
#include "gemcut/view.h"

namespace gemcut {

enum class Unary : std::uint8_t {
  negate,
  absolute,
  square,
  logical_not,
  bit_not,      ///< Of integers.
  square_root,  ///< Of floats, like those below.
  floor,
  ceil,
  round,  ///< A tie goes to the even neighbour.
  truncate,
};

enum class Binary : std::uint8_t {
  add,
  subtract,
  multiply,
  remainder,  ///< It has the divisor's sign.
  minimum,    ///< A NaN wins this and the next.
  maximum,
  equal,
  not_equal,
  less,
  less_equal,
  logical_and,
  logical_or,
  logical_xor,
  divide,        ///< Of floats.
  floor_divide,  ///< Of integers, like those below.
  truncate_divide,
  bit_and,
  bit_or,
  bit_xor,
};

GEMCUT_API void pointwise(Unary operation, const View& input, const View& output,
                          const Context& context = {});

/// On the host, an integer division by zero is an error of kind `out_of_range`, and the output may
/// have been written. On a GPU its result is unspecified.
GEMCUT_API void pointwise(Binary operation, const View& first, const View& second,
                          const View& output, const Context& context = {});

/// The bounds are each one element on the host. The greatest wins if they cross.
GEMCUT_API void clamp(const View& input, const View& least, const View& greatest,
                      const View& output, const Context& context = {});

}  // namespace gemcut
