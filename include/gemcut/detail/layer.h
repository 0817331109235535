// Internal: a whole layer of a transformer as one call, made of the fused operators.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "gemcut/fused.h"

namespace gemcut::detail {

/// How a block joins the stream x: `around(x + scale * after(block(before(x))))`.
struct Junction {
  std::optional<Norm> before;
  std::optional<Norm> after;
  std::optional<Norm> around;
  float scale = 1;
};

/// Of queries or keys, over each head or over all of them.
struct HeadNorm {
  Norm norm;
  bool is_per_head;
};

struct AttentionBlock {
  Junction junction;
  Weights queries;
  Weights keys;
  Weights values;
  Weights output;
  std::int64_t head_size;
  std::optional<HeadNorm> query_norm;
  std::optional<HeadNorm> key_norm;
  std::optional<RotaryPairs> pairs;
  float scale;
  float cap;
  bool is_causal;
};

struct Router {
  Weights weights;
  std::int64_t choices;
  RouteOptions options;
};

/// With a router, the weights are those of experts.
struct FeedForwardBlock {
  Junction junction;
  Weights gate;
  std::optional<Weights> up;
  Weights down;
  Activation activation;
  std::optional<Router> router;
  /// Whether it reads the layer's input, and not the stream after attention.
  bool is_parallel;
};

struct LayerCall {
  /// Both are row-major [batch, tokens, width].
  View input;
  View output;
  /// [batch, tokens, turned], and [batch, heads, tokens, keys]. Their first sizes may be 1.
  std::optional<View> cosines;
  std::optional<View> sines;
  std::optional<View> mask;
  std::optional<KeyValueCache> cache;
  bool is_invariant = false;
};

struct LayerStep {
  AttentionBlock attention;
  FeedForwardBlock feed_forward;
  LayerCall call;
};

/// One after another. After an error, outputs and the caches' spare room may have been written.
GEMCUT_API void run_layers(std::span<const LayerStep> steps, const Context& context);

}  // namespace gemcut::detail
