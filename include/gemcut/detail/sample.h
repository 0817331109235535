// Internal: what the binding and the tests need of the sample family.
#pragma once

#include <string_view>
#include <vector>

#include "gemcut/detail/export.h"
#include "gemcut/random.h"

namespace gemcut::detail {

/// The first float64 that PyTorch's `uniform_` draws on a GPU from this state.
GEMCUT_API double first_uniform(Philox state);

GEMCUT_API std::vector<std::string_view> sample_variants(Device::Kind device);

}  // namespace gemcut::detail
