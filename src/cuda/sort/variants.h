#pragma once

#include "core/variant.h"
#include "problems/sort.h"

namespace gemcut::cuda {

/// Rows of one element.
void copy_lone_elements(const SortProblem& problem, const Context& context);

/// Rows that fit on one multiprocessor, with 16 or 32 elements to a thread.
bool fits_network_16(const SortProblem& problem);
void sort_by_network_16(const SortProblem& problem, const Context& context);
bool fits_network_32(const SortProblem& problem);
void sort_by_network_32(const SortProblem& problem, const Context& context);

/// Long rows of 32- and 64-bit keys.
bool fits_partition(const SortProblem& problem);
void sort_by_partition(const SortProblem& problem, const Context& context,
                       TileSize tile_size = TileSize::usual);
/// The same with buckets that are too large on purpose, to test what chance almost never causes.
void sort_by_coarse_partition(const SortProblem& problem, const Context& context);

/// Long rows of 64-bit integers; best if all lie within 2^24 of each other.
bool fits_narrowing(const SortProblem& problem);
void sort_by_narrowing(const SortProblem& problem, const Context& context);

/// Any rows; best for keys of few bits.
void sort_by_radix(const SortProblem& problem, const Context& context,
                   TileSize tile_size = TileSize::usual);

/// One contiguous row of unsigned or int32 keys, ascending, with a payload or, if of 32 bits,
/// alone.
bool fits_cub(const SortProblem& problem);
void sort_by_cub(const SortProblem& problem, const Context& context);
/// The same for float32 keys alone. CUB orders NaNs by their bits, at both ends.
void sort_numbers_by_cub(const SortProblem& problem, const Context& context);
/// From here on, the keys of a row outgrow the L2 cache, and CUB is ahead.
inline constexpr std::int64_t kLeastLengthForCub = 4'000'000;

}  // namespace gemcut::cuda
