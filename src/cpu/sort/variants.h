#pragma once

#include "core/variant.h"
#include "problems/sort.h"

namespace gemcut::cpu {

/// Elements that make a thread worth waking: some 20 us of sorting.
inline constexpr std::int64_t kSortGrain = 8192;

/// Keys alone, which need no positions: many short rows, narrow keys, and rows of any length.
bool fits_key_network(const SortProblem& problem);
bool suits_key_network(const SortProblem& problem);
void sort_keys_by_network(const SortProblem& problem, const Context& context);
bool fits_key_counting(const SortProblem& problem);
bool suits_key_counting(const SortProblem& problem);
void sort_keys_by_counting(const SortProblem& problem, const Context& context);
bool has_keys_alone(const SortProblem& problem);
void sort_keys_by_quicksort(const SortProblem& problem, const Context& context);

/// Rows of one element.
void copy_lone_elements(const SortProblem& problem, const Context& context);

/// Many short rows.
bool fits_network(const SortProblem& problem);
void sort_by_network(const SortProblem& problem, const Context& context);

/// Rows that fit in the cache.
bool fits_quicksort(const SortProblem& problem);
void sort_by_quicksort(const SortProblem& problem, const Context& context);

/// Keys of up to 16 bits.
bool fits_counting(const SortProblem& problem);
void sort_by_counting(const SortProblem& problem, const Context& context);

/// Rows of any length. The tiles are its buckets.
void sort_by_partition(const SortProblem& problem, const Context& context,
                       TileSize tile_size = TileSize::usual);
/// The same with the 64-bit positions of rows past 2^32 elements, so that small tests reach them.
void sort_by_wide_partition(const SortProblem& problem, const Context& context);

}  // namespace gemcut::cpu
