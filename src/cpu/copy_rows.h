#pragma once

#include "core/rows.h"
#include "cpu/workers.h"

namespace gemcut::cpu {

/// Copies between two layouts of the same rows.
void copy_rows(const Rows& from, const Rows& to, const Workers& workers);

}  // namespace gemcut::cpu
