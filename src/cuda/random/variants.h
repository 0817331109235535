#pragma once

#include "core/variant.h"
#include "problems/random.h"

namespace gemcut::cuda {

/// How many threads the GPU holds at once, in groups of a fill's lanes.
std::int64_t resident_lanes(int device);

/// A record has 32 bits for an index.
inline constexpr std::int64_t kMaxPermutationLength = std::int64_t{1} << 32;

void permute_by_buckets(const PermutationProblem& problem, const Context& context);
/// The same in many levels, with few bits in a record, to test at small sizes what large ones do.
void permute_by_small_buckets(const PermutationProblem& problem, const Context& context);
/// The same with buckets that overflow, to test what chance almost never causes.
void permute_by_tight_buckets(const PermutationProblem& problem, const Context& context);

/// One draw from each of some packed rows, with keys of up to 32 bits.
void draw_in_one_pass(const MultinomialProblem& problem, const Context& context);
/// Any keyed draws.
void draw_by_keys(const MultinomialProblem& problem, const Context& context);
/// With replacement.
void draw_by_inversion(const MultinomialProblem& problem, const Context& context);

}  // namespace gemcut::cuda
