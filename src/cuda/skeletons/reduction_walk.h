// The ways to walk a reduction's rows. Plain C++, so that tables of variants can include it.
#pragma once

#include <cstdint>

#include "core/tile_size.h"

namespace gemcut::cuda {

enum class ReductionWalk : std::uint8_t {
  along,   ///< A team of threads to a row. For any rows.
  across,  ///< Neighbouring threads take neighbouring rows. Positions need one segment.
  staged,  ///< Short packed rows pass through shared memory, a thread to a row.
};

/// A block's rows then fit in the shared memory that a kernel gets by default.
inline constexpr int kMaxStagedRowBytes = 160;

}  // namespace gemcut::cuda
