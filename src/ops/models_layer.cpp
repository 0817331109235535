// The operators check every view, so sizes that don't fit each other end in an error. Values
// between them have the model's dtype, as on stock.

#include "ops/models_layer.h"

#include "core/checks.h"
#include "core/scratch.h"
#include "core/variant.h"
#include "cpu/models/crew.h"
#include "gemcut/pointwise.h"
#include "ops/devices.h"
#include "ops/fused_steps.h"
#include "ops/product_attention.h"

namespace gemcut::detail {
namespace {

constexpr std::string_view kOp = kLayerOp;

/// Rows of scratch, until the end of the scope.
class Buffer {
 public:
  Buffer(Allocator& allocator, const View& like, std::int64_t width, DType dtype)
      : scratch_(allocator,
                 [&](Scratch::Cutter& cutter) {
                   data_ = cutter.take<std::byte>(like.sizes()[0] * width * size_of(dtype));
                 }),
        view_(data_, dtype, {like.sizes()[0], width}, {width, 1}, like.device()) {}

  [[nodiscard]] const View& view() const { return view_; }

 private:
  std::byte* data_ = nullptr;
  Scratch scratch_;
  View view_;
};

/// With the sizes of the scores.
std::optional<View> mask_for(const AttentionBlock& block, const LayerCall& call) {
  const std::optional<View>& mask = call.surroundings.mask;
  if (!mask) return {};
  const std::int64_t tokens = call.input.sizes()[1];
  return broadcast(*mask, {call.input.sizes()[0], block.queries.matrix.sizes()[0] / block.head_size,
                           tokens, tokens + (call.step.cache ? call.step.cache->length : 0)});
}

class LayerRun {
 public:
  LayerRun(const LayerCall& call, const Context& context)
      : call_(call),
        context_(context),
        options_{.is_invariant = call.surroundings.is_invariant},
        allocator_(call.input.device(), context),
        input_(reshaped(call.input,
                        {call.input.sizes()[0] * call.input.sizes()[1], call.input.sizes()[2]})),
        spare_(rows(input_.sizes()[1])) {}

  void run(const AttentionBlock& attention, const FeedForwardBlock& feed_forward) {
    const Buffer stream = rows(input_.sizes()[1]);
    add_attention(attention, stream.view());
    const View& input = feed_forward.is_parallel ? input_ : stream.view();
    const View output = reshaped(call_.step.output, input_.sizes());
    if (feed_forward.router) {
      mix(feed_forward, *feed_forward.router, input, output);
      return join(feed_forward.junction, stream.view(), output);
    }
    const Buffer hidden = rows(feed_forward.gate.matrix.sizes()[0]);
    project(input, {{feed_forward.gate, hidden.view(), feed_forward.activation, feed_forward.up}},
            feed_forward.junction.before);
    project_and_join(hidden.view(), feed_forward.down, feed_forward.junction, stream.view(),
                     output);
  }

 private:
  Buffer rows(std::int64_t width) { return rows(width, input_.dtype()); }
  Buffer rows(std::int64_t width, DType dtype) { return {allocator_, input_, width, dtype}; }

  void project(const View& input, std::initializer_list<Projection> projections,
               const std::optional<Norm>& norm = {}) const {
    for (const Projection& each : projections) {
      if (call_.crew != nullptr) call_.crew->pass(each.values ? 2 : 1);
    }
    norm_and_project(input, norm ? &*norm : nullptr, spare_.view(), projections, options_,
                     context_);
  }

  /// `result` is the block's, and becomes the new stream.
  void join(const Junction& junction, const View& stream, const View& result) const {
    require(junction.scale == 1, kOp, "only a projection's result can be scaled");
    if (junction.after) add_and_norm(result, *junction.after, result, {}, context_);
    if (junction.around)
      return add_and_norm(result, *junction.around, result, {.residual = stream}, context_);
    pointwise(Binary::add, stream, result, result, context_);
  }

  void project_and_join(const View& input, const Weights& weights, const Junction& junction,
                        const View& stream, const View& output) const {
    if (junction.after) {
      project(input, {{weights, output}});
      return join(junction, stream, output);
    }
    project(input,
            {{.weights = weights, .output = output, .scale = junction.scale, .addend = stream}});
    if (junction.around) add_and_norm(output, *junction.around, output, {}, context_);
  }

  /// [batch, tokens, width]
  [[nodiscard]] View batched(const Buffer& buffer) const {
    return reshaped(buffer.view(),
                    {call_.input.sizes()[0], call_.input.sizes()[1], buffer.view().sizes()[1]});
  }

  void add_attention(const AttentionBlock& block, const View& stream) {
    const Buffer queries = rows(block.queries.matrix.sizes()[0]);
    const Buffer keys = rows(block.keys.matrix.sizes()[0]);
    const Buffer values = rows(block.values.matrix.sizes()[0]);
    const Buffer attended = rows(block.queries.matrix.sizes()[0]);
    project(
        input_,
        {{block.queries, queries.view()}, {block.keys, keys.view()}, {block.values, values.view()}},
        block.junction.before);
    const std::optional<KeyValueCache>& cache = call_.step.cache;
    place_heads(block, {batched(queries), batched(keys), batched(values)}, cache,
                call_.surroundings, call_.history, context_);
    const auto heads_in = [&](const Buffer& own) {
      return heads_of(batched(own), block.head_size);
    };
    const std::int64_t earlier = cache ? cache->length : 0;
    const std::int64_t count = earlier + call_.input.sizes()[1];
    AttentionProblem problem = attention_problem(
        kOp, heads_in(queries), cache ? tokens_of(cache->keys, 0, count) : heads_in(keys),
        cache ? tokens_of(cache->values, 0, count) : heads_in(values), heads_in(attended),
        {.scale = block.scale,
         .is_causal = block.is_causal,
         .mask = mask_for(block, call_),
         .is_invariant = options_.is_invariant,
         .cap = block.cap});
    problem.earlier_keys = earlier;
    problem.history = call_.history;
    run_variant(problem, context_);
    project_and_join(attended.view(), block.output, block.junction, input_, stream);
  }

  void mix(const FeedForwardBlock& block, const Router& router, const View& stream,
           const View& output) {
    if (!block.up) refuse(kOp, "experts must be gated");
    const Buffer logits = rows(router.weights.matrix.sizes()[0], DType::float32);
    const Buffer choices = rows(router.choices, DType::int64);
    const Buffer shares = rows(router.choices, DType::float32);
    const std::optional<Norm>& norm = block.junction.before;
    if (norm) add_and_norm(stream, *norm, spare_.view(), {}, context_);
    const View& input = norm ? spare_.view() : stream;
    project(input, {{router.weights, logits.view()}});
    route(logits.view(), choices.view(), shares.view(), router.options, context_);
    mix_experts(input, {block.gate, *block.up, block.down, block.activation}, choices.view(),
                shares.view(), output, options_, context_);
  }

  const LayerCall& call_;
  const Context& context_;
  ProjectOptions options_;
  DeviceAllocator allocator_;
  View input_;
  Buffer spare_;  ///< For a norm.
};

}  // namespace

void run_layer(const Layer& layer, const LayerCall& call, const Context& context) {
  LayerRun(call, context).run(layer.attention, layer.feed_forward);
}

History history_of(const AttentionBlock& block, const LayerCall& call) {
  const std::optional<KeyValueCache>& cache = call.step.cache;
  if (!cache || block.head_size <= 0) refuse(kOp, "it has no cache, or no heads");
  const View& input = call.input;
  const Dims sizes{input.sizes()[0], block.keys.matrix.sizes()[0] / block.head_size,
                   input.sizes()[1], block.head_size};
  check_room(kOp, *cache, input.dtype(), sizes, sizes);
  const std::optional<View> mask = mask_for(block, call);
  for (const View* const view : {&cache->keys, &cache->values, pointer_to(mask)})
    require(view == nullptr || view->device() == input.device(), kOp,
            "the views must be on one device");
  require(!mask || is_mask_for(mask->dtype(), input.dtype()), kOp, "the mask has another dtype");
  return {Heads::of(cache->keys), Heads::of(cache->values), mask ? Heads::of(*mask) : Heads(),
          cache->length + sizes[2], cache->length};
}

}  // namespace gemcut::detail
