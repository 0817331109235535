// Reads and checks indices.
#pragma once

#include "core/loop.h"
#include "gemcut/context.h"
#include "problems/lookup.h"

namespace gemcut::cpu {

/// Reads an index exactly once, so that what was checked is what is used, whoever else writes it.
template <class Index>
std::int64_t load_once(const Index* index) {
  return *static_cast<const volatile Index*>(index);
}

template <class Use>
void with_indices(const Lookup& lookup, const Use& use) {
  if (lookup.is_narrow) return use(static_cast<const std::int32_t*>(lookup.indices));
  use(static_cast<const std::int64_t*>(lookup.indices));
}

[[noreturn]] void refuse_index(std::int64_t index, std::int64_t bound);

/// The position that an index stands for. Throws if there is none.
inline std::int64_t position_of(std::int64_t index, const Lookup& lookup) {
  const std::int64_t position = lookup.wrapped(index);
  if (!lookup.holds(position)) refuse_index(index, lookup.bound);
  return position;
}

/// Throws if any of the indices that the loop reaches is out of range.
void check_indices(const Lookup& lookup, const Loop<1>& loop, const Context& context);

}  // namespace gemcut::cpu
