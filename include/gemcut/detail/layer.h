// Internal: whole layers of a transformer as one call, made of the fused operators.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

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

struct Layer {
  AttentionBlock attention;
  FeedForwardBlock feed_forward;
};

/// What all the layers of a call are given.
struct Surroundings {
  /// [batch, tokens, turned], and [batch, heads, tokens, keys]. Their first sizes may be 1.
  std::optional<View> cosines;
  std::optional<View> sines;
  std::optional<View> mask;
  bool is_invariant = false;
};

/// One layer's part of a call.
struct LayerStep {
  View output;
  std::optional<KeyValueCache> cache;
};

struct LayersCall {
  /// Row-major [batch, tokens, width], as the outputs are. Each output is the next layer's input.
  View input;
  std::span<const LayerStep> steps;
  Surroundings surroundings;
};

class Replays;

/// Layers that run one after another. Several threads may share them.
class GEMCUT_API Layers {
 public:
  /// On a GPU, calls of a form that recurs are replayed as a graph. `keeper` lends the memory that
  /// those keep, during a call and for its stream.
  Layers(std::vector<Layer> layers, Allocator& keeper);
  Layers(const Layers&) = delete;
  Layers& operator=(const Layers&) = delete;
  ~Layers();

  /// Returns whether it was a replay. After an error, outputs and the caches' spare room may have
  /// been written.
  [[nodiscard]] bool run(const LayersCall& call, const Context& context) const;

 private:
  std::vector<Layer> layers_;
  std::unique_ptr<Replays> replays_;
};

/// The projections are row-major [batch, tokens, width]. Queries are normed and turned in place. So
/// are keys, unless there is a cache: then they go there, with the values.
struct Projected {
  View queries;
  View keys;
  View values;
};

/// The part of a layer between its projections and its attention, for a caller that does those.
GEMCUT_API void place_heads(const AttentionBlock& block, const Projected& projected,
                            const std::optional<KeyValueCache>& cache,
                            const Surroundings& surroundings, const Context& context);

}  // namespace gemcut::detail
