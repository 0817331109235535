#pragma once

#include "core/rows.h"
#include "cpu/workers.h"

namespace gemcut::cpu {

/// Copies between two layouts of the same rows.
void copy_rows(const Rows& from, const Rows& to, const Workers& workers);

/// Writes, in the loop's order, 1 for each byte that is not zero.
void pack_truths(const std::uint8_t* bytes, const Loop<1>& loop, std::uint8_t* truths,
                 const Workers& workers);

}  // namespace gemcut::cpu
