// Times a problem's variants against each other, on the problem's own operands.
#pragma once

#include "core/candidates.h"
#include "gemcut/detail/tuning.h"

namespace gemcut {

/// The outputs may be left unfinished. Memory that the problem updates in place is not touched: the
/// variants run on scratch instead, and if there is no room for that, there is no contest.
/// `is_thorough` takes longer, for steadier times.
std::optional<detail::Contest> hold_contest(const Candidates& candidates, const Context& context,
                                            bool is_thorough);

}  // namespace gemcut
