#pragma once

#include "core/variant.h"
#include "problems/select.h"

namespace gemcut::cpu {

Variants<SelectProblem> select_variants();

/// Elements that make a thread worth waking for one pass over them: some 8 us.
inline constexpr std::int64_t kSelectGrain = 32'768;

/// Many short rows.
bool fits_select_network(const SelectProblem& problem);
void select_by_network(const SelectProblem& problem, const Context& context);

/// A top-k that wants a small part of each row.
bool fits_tournament(const SelectProblem& problem);
void select_by_tournament(const SelectProblem& problem, const Context& context);

/// Any number of answers, from rows of under 2^32 elements; best for few of them.
bool fits_bracket(const SelectProblem& problem);
void select_by_bracket(const SelectProblem& problem, const Context& context);
/// The same with margins that are too narrow on purpose, to test what chance almost never causes.
void select_by_tight_bracket(const SelectProblem& problem, const Context& context);

/// Any problem; best where much of a row is wanted.
void select_by_sorting(const SelectProblem& problem, const Context& context,
                       TileSize tile_size = TileSize::usual);

}  // namespace gemcut::cpu
