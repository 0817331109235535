#pragma once

#include "core/variant.h"
#include "problems/select.h"

namespace gemcut::cuda {

/// The median of rows of up to 32 elements, of up to 32 bits.
bool fits_middle(const SelectProblem& problem);
void select_middle(const SelectProblem& problem, const Context& context);

/// A top-k of up to 16 from aligned rows of up to 512 elements, of 16 or 32 bits.
bool fits_leaders(const SelectProblem& problem);
void select_leaders(const SelectProblem& problem, const Context& context);

/// A top-k of up to 32 from contiguous rows of up to 1024 elements, of up to 32 bits.
bool fits_extraction(const SelectProblem& problem);
void select_by_extraction(const SelectProblem& problem, const Context& context);

/// A top-k of up to 32, from many rows of any length.
bool fits_threshold(const SelectProblem& problem);
void select_by_threshold(const SelectProblem& problem, const Context& context);

/// Up to 16 answers other than a top-k, from contiguous rows of up to 16,384 elements, of 16 or 32
/// bits.
bool fits_binning(const SelectProblem& problem);
void select_by_binning(const SelectProblem& problem, const Context& context);

/// Rows that fit in shared memory.
bool fits_select_network(const SelectProblem& problem);
void select_by_network(const SelectProblem& problem, const Context& context);

/// A top-k that wants a small part of contiguous rows of up to 2^20 elements.
bool fits_tournament(const SelectProblem& problem);
bool suits_tournament(const SelectProblem& problem);
void select_by_tournament(const SelectProblem& problem, const Context& context);

/// Anything but a top-k, from 32-bit elements; best for a few answers from a few long rows.
bool fits_radix_select(const SelectProblem& problem);
void select_by_radix(const SelectProblem& problem, const Context& context);
/// The same with margins that are too narrow on purpose, to test what chance almost never causes.
void select_by_tight_radix(const SelectProblem& problem, const Context& context);

/// Any number of answers, from rows of under 2^32 elements; best for few of them.
bool fits_bracket(const SelectProblem& problem);
void select_by_bracket(const SelectProblem& problem, const Context& context);
/// The same with margins that are too narrow on purpose, to test what chance almost never causes.
void select_by_tight_bracket(const SelectProblem& problem, const Context& context);

/// Any problem; best where much of a row is wanted.
void select_by_sorting(const SelectProblem& problem, const Context& context);

}  // namespace gemcut::cuda
