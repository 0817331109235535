// From a layer's projections to what its attention reads.

#include "core/checks.h"
#include "core/variant.h"
#include "cuda/models/kernels.h"
#include "gemcut/layout.h"
#include "ops/devices.h"
#include "ops/fused_steps.h"
#include "ops/models_layer.h"

namespace gemcut::detail {
namespace {

constexpr std::string_view kOp = kLayerOp;

/// [batch, tokens, turned] for each head.
View table_for(const View& heads, const std::optional<View>& table) {
  if (!table || table->rank() != 3) refuse(kOp, "the cosines and sines must have three dimensions");
  const Dims& own = table->sizes();
  const Dims& steps = table->strides();
  return broadcast({table->data(),
                    table->dtype(),
                    {own[0], 1, own[1], own[2]},
                    {steps[0], 0, steps[1], steps[2]},
                    table->device()},
                   {heads.sizes()[0], heads.sizes()[1], heads.sizes()[2], own[2]});
}

struct Placing {
  View queries;
  View keys;
  View values;
  const Norm* query_norm;
  const Norm* key_norm;
  const std::optional<RotaryPairs>& pairs;
  const std::optional<KeyValueCache>& cache;
  const Surroundings& surroundings;

  void run_in_steps(const Context& context) const {
    for (const auto& [heads, norm] : {std::pair(&queries, query_norm), {&keys, key_norm}}) {
      if (norm != nullptr) add_and_norm(*heads, *norm, *heads, {}, context);
      if (!pairs) continue;
      rotate(*heads, table_for(*heads, surroundings.cosines), table_for(*heads, surroundings.sines),
             *pairs, *heads, context);
    }
    if (!cache) return;
    copy(keys, tokens_of(cache->keys, cache->length, keys.sizes()[2]), context);
    copy(values, tokens_of(cache->values, cache->length, keys.sizes()[2]), context);
  }

  [[nodiscard]] PlacingProblem checked_problem(const History* history) const {
    require_device(kOp, queries.device());
    const Dims& sizes = queries.sizes();
    if (sizes[3] > cuda::kMostHeadSize)
      throw Error(Error::Kind::unsupported, "run_layers: a GPU takes heads of up to 256 elements");
    check_norm(kOp, queries, query_norm != nullptr ? *query_norm : Norm(), queries);
    check_norm(kOp, keys, key_norm != nullptr ? *key_norm : Norm(), keys);
    PlacingProblem problem{queries.device(),   sizes[0],        sizes[2],
                           sizes[1],           keys.sizes()[1], sizes[3],
                           Heads::of(queries), Heads::of(keys), Heads::of(values),
                           query_norm,         key_norm};
    if (pairs) {
      const View cosines = table_for(queries, surroundings.cosines);
      const View sines = table_for(queries, surroundings.sines);
      check_rotation(kOp, queries, cosines, sines, *pairs, queries);
      problem.cosines = Heads::of(cosines);
      problem.sines = Heads::of(sines);
      problem.cosines.head_step = problem.sines.head_step = 0;
      problem.turned = cosines.sizes()[3];
      problem.pairs = *pairs;
    }
    if (cache) {
      problem.cache = {.keys = Heads::of(cache->keys),
                       .values = Heads::of(cache->values),
                       .earlier_keys = cache->length};
      problem.history = history;
    }
    return problem;
  }
};

}  // namespace

bool is_row_major(const View& view) {
  std::int64_t step = 1;
  for (int dim = view.rank() - 1; dim >= 0; step *= view.sizes()[dim--]) {
    if (view.sizes()[dim] != 1 && view.strides()[dim] != step) return false;
  }
  return true;
}

View broadcast(const View& view, const Dims& sizes) {
  require(view.rank() == sizes.rank(), kOp, "the views' sizes don't fit each other");
  Dims strides = view.strides();
  for (int dim = 0; dim < sizes.rank(); ++dim) {
    if (view.sizes()[dim] == sizes[dim]) continue;
    require(view.sizes()[dim] == 1, kOp, "the views' sizes don't fit each other");
    strides[dim] = 0;
  }
  return {view.data(), view.dtype(), sizes, strides, view.device()};
}

View heads_of(const View& rows, std::int64_t size) {
  const Dims& sizes = rows.sizes();
  require(rows.rank() == 3 && is_row_major(rows) && size > 0 && sizes[2] % size == 0, kOp,
          "the projections must be dense, and of whole heads");
  return {rows.data(),
          rows.dtype(),
          {sizes[0], sizes[2] / size, sizes[1], size},
          {sizes[1] * sizes[2], size, sizes[2], 1},
          rows.device()};
}

void place_heads(const AttentionBlock& block, const Projected& projected,
                 const std::optional<KeyValueCache>& cache, const Surroundings& surroundings,
                 const History* history, const Context& context) {
  // A norm over all heads is done here, and the others with the rest.
  const auto of_each_head = [&](const std::optional<HeadNorm>& norm,
                                const View& rows) -> const Norm* {
    if (!norm || norm->is_per_head) return norm ? &norm->norm : nullptr;
    add_and_norm(rows, norm->norm, rows, {}, context);
    return nullptr;
  };
  const Placing placing{heads_of(projected.queries, block.head_size),
                        heads_of(projected.keys, block.head_size),
                        heads_of(projected.values, block.head_size),
                        of_each_head(block.query_norm, projected.queries),
                        of_each_head(block.key_norm, projected.keys),
                        block.pairs,
                        cache,
                        surroundings};
  const View& keys = placing.keys;
  require(keys.sizes() == placing.values.sizes() && keys.dtype() == placing.values.dtype() &&
              keys.sizes()[0] == placing.queries.sizes()[0] &&
              keys.sizes()[2] == placing.queries.sizes()[2],
          kOp, "the views' sizes don't fit each other");
  if (cache) check_room(kOp, *cache, keys.dtype(), keys.sizes(), keys.sizes());
  check_operands(
      kOp, {&placing.values},
      {&placing.queries, &keys, cache ? &cache->keys : nullptr, cache ? &cache->values : nullptr});
  if (!cache && !block.pairs && placing.query_norm == nullptr && placing.key_norm == nullptr)
    return;
  if constexpr (kHasCuda) {
    if (keys.device().kind == Device::Kind::cuda)
      return cuda::place_heads(placing.checked_problem(history), context);
  }
  placing.run_in_steps(context);
}

void place_heads(const AttentionBlock& block, const Projected& projected,
                 const std::optional<KeyValueCache>& cache, const Surroundings& surroundings,
                 const Context& context) {
  place_heads(block, projected, cache, surroundings, nullptr, context);
}

}  // namespace gemcut::detail
