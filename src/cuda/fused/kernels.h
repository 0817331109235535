// The fused family on a GPU. The arguments have been checked.
#pragma once

#include "problems/fused.h"

namespace gemcut::cuda {

/// A token's scores must fit shared memory.
inline constexpr std::int64_t kMostRoutedExperts = 2048;

void add_and_norm(const View& input, const Norm& norm, const View& output,
                  const ResidualOptions& options, const Context& context);
void rotate(const View& input, const View& cosines, const View& sines, RotaryPairs pairs,
            const View& output, const Context& context);
void activate_and_multiply(const View& gates, const View& values, Activation activation,
                           const View& output, const Context& context);
void project(const ProjectionProblem& problem, const Context& context);
void route(const View& logits, const View& choices, const View& shares, const RouteOptions& options,
           const Context& context);
void mix_experts(const View& input, const Experts& experts, const View& choices, const View& shares,
                 const View& output, bool is_invariant, const Context& context);

}  // namespace gemcut::cuda
