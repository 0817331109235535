// Internal: lets tests and benchmarks reach each kernel.
#pragma once

#include <string_view>
#include <vector>

#include "gemcut/detail/export.h"
#include "gemcut/detail/machine.h"
#include "gemcut/view.h"

namespace gemcut::detail {

struct Overrides {
  /// The variant to run. If it doesn't support the call, the error is of kind `unsupported`.
  std::string_view variant;
  /// Caps the instruction set, as GEMCUT_MAX_ISA does.
  Isa max_isa = Isa::avx512;
};

/// The name of the variant that this thread ran last.
GEMCUT_API std::string_view& last_variant();

GEMCUT_API std::vector<std::string_view> extrema_variants(Device::Kind device);
GEMCUT_API std::vector<std::string_view> running_extrema_variants(Device::Kind device);
GEMCUT_API std::vector<std::string_view> triangle_variants(Device::Kind device);
GEMCUT_API std::vector<std::string_view> select_variants(Device::Kind device);
GEMCUT_API std::vector<std::string_view> sort_variants(Device::Kind device);
GEMCUT_API std::vector<std::string_view> permutation_variants(Device::Kind device);
GEMCUT_API std::vector<std::string_view> multinomial_variants(Device::Kind device);
GEMCUT_API std::vector<std::string_view> unique_variants(Device::Kind device);
GEMCUT_API std::vector<std::string_view> mode_variants(Device::Kind device);
GEMCUT_API std::vector<std::string_view> search_variants(Device::Kind device);
GEMCUT_API std::vector<std::string_view> sample_variants(Device::Kind device);

}  // namespace gemcut::detail
