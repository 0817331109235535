// What the family `models` shares with the fused operators.
#pragma once

#include <string_view>

#include "gemcut/fused.h"

namespace gemcut {

void check_norm(std::string_view op, const View& input, const Norm& norm, const View& output,
                const ResidualOptions& options = {});
void check_rotation(std::string_view op, const View& input, const View& cosines, const View& sines,
                    RotaryPairs pairs, const View& output);
/// Checks that the cache has room for new keys and values of these sizes.
void check_room(std::string_view op, const KeyValueCache& cache, DType dtype, const Dims& key_sizes,
                const Dims& value_sizes);

/// Some of the tokens of a [batch, heads, tokens, size] view.
View tokens_of(const View& heads, std::int64_t first, std::int64_t count);

/// Projections of the input's norm, if there is one. That goes to `spare`, which is like the input,
/// unless the kernel folds it in.
void norm_and_project(const View& input, const Norm* norm, const View& spare,
                      std::span<const Projection> projections, const ProjectOptions& options,
                      const Context& context);

}  // namespace gemcut
