// One layer of a transformer, as calls of the fused operators.
#pragma once

#include <string_view>

#include "gemcut/detail/layer.h"
#include "problems/product.h"

namespace gemcut::cpu {
class Crew;
}

namespace gemcut::detail {

inline constexpr std::string_view kLayerOp = "run_layers";

struct LayerCall {
  const View& input;
  const LayerStep& step;
  const Surroundings& surroundings;
  /// On a GPU, where a graph finds each replay's cache and mask.
  const History* history = nullptr;
  /// It is told which weights have been read.
  cpu::Crew* crew = nullptr;
};

void run_layer(const Layer& layer, const LayerCall& call, const Context& context);

/// Checks a call's cache and mask, as `run_layer` would. It must have a cache.
History history_of(const AttentionBlock& block, const LayerCall& call);

void place_heads(const AttentionBlock& block, const Projected& projected,
                 const std::optional<KeyValueCache>& cache, const Surroundings& surroundings,
                 const History* history, const Context& context);

/// The same row-major elements.
inline View reshaped(const View& view, const Dims& sizes) {
  return {view.data(), view.dtype(), sizes, View::row_major_strides(sizes), view.device()};
}

bool is_row_major(const View& view);
View broadcast(const View& view, const Dims& sizes);
/// Row-major [batch, tokens, width] as [batch, heads, tokens, size].
View heads_of(const View& rows, std::int64_t size);

}  // namespace gemcut::detail
