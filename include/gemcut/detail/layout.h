// Internal: questions about how a view lies in memory, which bindings ask too.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "gemcut/detail/export.h"
#include "gemcut/view.h"

namespace gemcut::detail {

/// Both tests err towards yes: interleaved views count as overlapping.
GEMCUT_API bool may_overlap(const View& first, const View& second);
GEMCUT_API bool may_overlap_itself(const View& view);

/// The stride that leads through all elements in the order of their memory, if there is one.
GEMCUT_API std::optional<std::int64_t> even_spacing(const View& view);

/// Sizes or strides to be filled in. A rank that no view can have is refused.
inline Dims zeros(std::int64_t rank) {
  static constexpr std::array<std::int64_t, kMaxRank + 1> kZeros{};
  return Dims(std::span(kZeros).first(std::min<std::size_t>(rank, kZeros.size())));
}

}  // namespace gemcut::detail
