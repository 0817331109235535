// Internal: lets tests and benchmarks reach each kernel.
#pragma once

#include <string_view>
#include <vector>

#include "gemcut/detail/export.h"
#include "gemcut/detail/machine.h"

namespace gemcut::detail {

struct Overrides {
  /// The variant to run. If it doesn't support the call, the error is of kind `unsupported`.
  std::string_view variant;
  /// Caps the instruction set, as GEMCUT_MAX_ISA does.
  Isa max_isa = Isa::avx512;
  /// If not null, it gets the names of the variants that the call could choose from.
  std::vector<std::string_view>* offered = nullptr;
};

/// The name of the variant that this thread ran last.
GEMCUT_API std::string_view& last_variant();

}  // namespace gemcut::detail
