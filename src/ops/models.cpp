// A transformer's layer, as calls of the fused operators. They check every view, so sizes that
// don't fit each other end in an error. Values between them have the model's dtype, as on stock.

#include "core/checks.h"
#include "core/scratch.h"
#include "cpu/models/crew.h"
#include "gemcut/detail/layer.h"
#include "gemcut/pointwise.h"
#include "ops/devices.h"

namespace gemcut::detail {
namespace {

constexpr std::string_view kOp = "run_layers";
/// With more, arithmetic takes longer than memory does.
constexpr std::int64_t kMostTokensForCrew = 64;

/// The same row-major elements.
View reshaped(const View& view, const Dims& sizes) {
  return {view.data(), view.dtype(), sizes, View::row_major_strides(sizes), view.device()};
}

View heads_first(const View& view) {
  const auto swapped = [](const Dims& dims) { return Dims{dims[0], dims[2], dims[1], dims[3]}; };
  return {view.data(), view.dtype(), swapped(view.sizes()), swapped(view.strides()), view.device()};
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

/// [batch, tokens, turned] for each head.
View table_for(const View& heads, const std::optional<View>& table) {
  if (!table || table->rank() != 3) refuse(kOp, "the cosines and sines must have three dimensions");
  const Dims& own = table->sizes();
  const Dims& steps = table->strides();
  return broadcast({table->data(),
                    table->dtype(),
                    {own[0], own[1], 1, own[2]},
                    {steps[0], steps[1], 0, steps[2]},
                    table->device()},
                   {heads.sizes()[0], heads.sizes()[1], heads.sizes()[2], own[2]});
}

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

class Layer {
 public:
  Layer(const LayerCall& call, const Context& context, cpu::Crew& crew)
      : call_(call),
        context_(context),
        crew_(crew),
        options_{.is_invariant = call.is_invariant},
        allocator_(call.input.device(), context),
        input_(reshaped(call.input,
                        {call.input.sizes()[0] * call.input.sizes()[1], call.input.sizes()[2]})) {}

  void run(const AttentionBlock& attention, const FeedForwardBlock& feed_forward) {
    const Buffer stream = rows(input_.sizes()[1]);
    const Buffer spare = rows(input_.sizes()[1]);
    add_attention(attention, spare.view(), stream.view());
    const View input = normed(feed_forward.is_parallel ? input_ : stream.view(),
                              feed_forward.junction, spare.view());
    const View output = reshaped(call_.output, input_.sizes());
    if (feed_forward.router) {
      mix(feed_forward, *feed_forward.router, input, output);
      return join(feed_forward.junction, stream.view(), output);
    }
    const Buffer hidden = rows(feed_forward.gate.matrix.sizes()[0]);
    project(input, {{feed_forward.gate, hidden.view(), feed_forward.activation, feed_forward.up}});
    project_and_join(hidden.view(), feed_forward.down, feed_forward.junction, stream.view(),
                     output);
  }

 private:
  Buffer rows(std::int64_t width) { return rows(width, input_.dtype()); }
  Buffer rows(std::int64_t width, DType dtype) { return {allocator_, input_, width, dtype}; }

  void project(const View& input, std::initializer_list<Projection> projections) const {
    for (const Projection& each : projections) crew_.pass(each.values ? 2 : 1);
    gemcut::project(input, projections, options_, context_);
  }

  [[nodiscard]] View normed(const View& stream, const Junction& junction, const View& spare) const {
    if (!junction.before) return stream;
    add_and_norm(stream, *junction.before, spare, {}, context_);
    return spare;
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

  /// [batch, tokens, heads, size]
  [[nodiscard]] View heads_of(const Buffer& buffer, std::int64_t size) const {
    const std::int64_t width = buffer.view().sizes()[1];
    require(size > 0 && width % size == 0, kOp, "the projections must be of whole heads");
    return reshaped(buffer.view(),
                    {call_.input.sizes()[0], call_.input.sizes()[1], width / size, size});
  }

  [[nodiscard]] View positioned(const Buffer& buffer, const std::optional<HeadNorm>& norm,
                                const AttentionBlock& block) const {
    const View heads = heads_of(buffer, block.head_size);
    if (norm) {
      const View& own = norm->is_per_head ? heads : buffer.view();
      add_and_norm(own, norm->norm, own, {}, context_);
    }
    if (block.pairs) {
      rotate(heads, table_for(heads, call_.cosines), table_for(heads, call_.sines), *block.pairs,
             heads, context_);
    }
    return heads_first(heads);
  }

  void add_attention(const AttentionBlock& block, const View& spare, const View& stream) {
    const Buffer queries = rows(block.queries.matrix.sizes()[0]);
    const Buffer keys = rows(block.keys.matrix.sizes()[0]);
    const Buffer values = rows(block.values.matrix.sizes()[0]);
    const Buffer attended = rows(block.queries.matrix.sizes()[0]);
    project(normed(input_, block.junction, spare), {{block.queries, queries.view()},
                                                    {block.keys, keys.view()},
                                                    {block.values, values.view()}});
    const View own_queries = positioned(queries, block.query_norm, block);
    const View own_keys = positioned(keys, block.key_norm, block);
    const View own_values = heads_first(heads_of(values, block.head_size));
    const View output = heads_first(heads_of(attended, block.head_size));
    AttentionOptions options{.scale = block.scale,
                             .is_causal = block.is_causal,
                             .is_invariant = call_.is_invariant,
                             .cap = block.cap};
    if (call_.mask) {
      Dims scores = own_queries.sizes();
      scores[3] = scores[2] + (call_.cache ? call_.cache->length : 0);
      options.mask = broadcast(*call_.mask, scores);
    }
    if (call_.cache) {
      append_and_attend(own_queries, own_keys, own_values, *call_.cache, output, options, context_);
    } else {
      attend(own_queries, own_keys, own_values, output, options, context_);
    }
    project_and_join(attended.view(), block.output, block.junction, input_, stream);
  }

  void mix(const FeedForwardBlock& block, const Router& router, const View& input,
           const View& output) {
    if (!block.up) refuse(kOp, "experts must be gated");
    const Buffer logits = rows(router.weights.matrix.sizes()[0], DType::float32);
    const Buffer choices = rows(router.choices, DType::int64);
    const Buffer shares = rows(router.choices, DType::float32);
    project(input, {{router.weights, logits.view()}});
    route(logits.view(), choices.view(), shares.view(), router.options, context_);
    mix_experts(input, {block.gate, *block.up, block.down, block.activation}, choices.view(),
                shares.view(), output, options_, context_);
  }

  const LayerCall& call_;
  const Context& context_;
  cpu::Crew& crew_;
  ProjectOptions options_;
  DeviceAllocator allocator_;
  View input_;
};

void check_call(const LayerCall& call) {
  if (call.input.device() != Device::cpu())
    throw Error(Error::Kind::unsupported, "run_layers: it runs only on the CPU");
  const Dims& sizes = call.input.sizes();
  require(sizes.rank() == 3 && call.output.sizes() == sizes, kOp,
          "the input and the output must have the same three sizes");
  const Dims dense = View::row_major_strides(sizes);
  for (const View* const view : {&call.input, &call.output}) {
    for (int dim = 0; dim < 3; ++dim)
      require(sizes[dim] == 1 || view->strides()[dim] == dense[dim], kOp, "rows must be dense");
  }
}

/// The matrices of the steps' projections, in their order. Which experts are read isn't known yet.
std::vector<std::span<const std::byte>> matrices_of(std::span<const LayerStep> steps) {
  std::vector<std::span<const std::byte>> matrices;
  const auto add = [&](const Weights& weights) {
    const View& view = weights.matrix;
    const bool has_rows = view.rank() == 2 && view.strides()[0] > 0 && view.strides()[1] == 1;
    const std::int64_t elements = has_rows && view.element_count() > 0
                                      ? (view.sizes()[0] - 1) * view.strides()[0] + view.sizes()[1]
                                      : 0;
    matrices.emplace_back(static_cast<const std::byte*>(view.data()),
                          elements * size_of(view.dtype()));
  };
  for (const auto& [attention, feed_forward, call] : steps) {
    for (const Weights* each :
         {&attention.queries, &attention.keys, &attention.values, &attention.output})
      add(*each);
    if (feed_forward.router) {
      add(feed_forward.router->weights);
      continue;
    }
    add(feed_forward.gate);
    if (feed_forward.up) add(*feed_forward.up);
    add(feed_forward.down);
  }
  return matrices;
}

}  // namespace

void run_layers(std::span<const LayerStep> steps, const Context& context) {
  for (const LayerStep& step : steps) check_call(step.call);
  cpu::Crew crew(matrices_of(steps));
  const auto lead = [&](const Context& own) {
    for (const LayerStep& step : steps)
      Layer(step.call, own, crew).run(step.attention, step.feed_forward);
  };
  const bool is_brief = std::ranges::all_of(steps, [](const LayerStep& step) {
    return step.call.input.sizes()[0] * step.call.input.sizes()[1] <= kMostTokensForCrew;
  });
  is_brief ? crew.run(context, lead) : lead(context);
}

}  // namespace gemcut::detail
