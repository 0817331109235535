// Layers one after another: on the CPU with a crew of threads, and on a GPU as a graph if they can.

#include "core/checks.h"
#include "cpu/models/crew.h"
#include "gemcut/detail/overrides.h"
#include "ops/devices.h"
#include "ops/models_layer.h"
#include "ops/models_replays.h"
#include "ops/models_stack.h"

namespace gemcut::detail {
namespace {

/// With more tokens, arithmetic takes longer than reading the weights, so fetching them ahead gains
/// nothing.
constexpr std::int64_t kMostTokensForCrew = 64;

void check_call(const LayersCall& call, std::size_t layers) {
  const View& input = call.input;
  require_device(kLayerOp, input.device());
  require(call.steps.size() == layers, kLayerOp, "each layer must have a step");
  require(input.rank() == 3 && input.element_count() > 0 && is_row_major(input), kLayerOp,
          "the input must have three dimensions and dense rows");
  for (const auto& [output, cache] : call.steps) {
    require(output.sizes() == input.sizes() && output.dtype() == input.dtype() &&
                output.device() == input.device() && is_row_major(output),
            kLayerOp, "the outputs must be like the input");
  }
}

/// The matrices of the layers' projections, in their order. Which experts are read isn't known yet.
std::vector<std::span<const std::byte>> matrices_of(std::span<const Layer> layers) {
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
  for (const auto& [attention, feed_forward] : layers) {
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

void run_each(std::span<const Layer> layers, const LayersCall& call, cpu::Crew* crew,
              const Context& context) {
  for (std::size_t i = 0; i < layers.size(); ++i) {
    const View& input = i == 0 ? call.input : call.steps[i - 1].output;
    run_layer(layers[i], {input, call.steps[i], call.surroundings, nullptr, crew}, context);
  }
}

}  // namespace

Layers::Layers(std::vector<Layer> layers, Allocator& keeper)
    : layers_(std::move(layers)), replays_(std::make_unique<Replays>(layers_, keeper)) {}

Layers::~Layers() = default;

bool Layers::run(const LayersCall& call, const Context& context) const {
  check_call(call, layers_.size());
  if (call.input.device() == Device::cpu()) {
    cpu::Crew crew(matrices_of(layers_));
    const auto lead = [&](const Context& own) { run_each(layers_, call, &crew, own); };
    const bool is_brief = call.input.sizes()[0] * call.input.sizes()[1] <= kMostTokensForCrew;
    is_brief ? crew.run(context, lead) : lead(context);
    return false;
  }
  // The tuner would time its candidates, which a graph can't record.
  const Overrides built_in_choices;
  Context own = context;
  if (own.overrides == nullptr) own.overrides = &built_in_choices;
  if (replays_->run(call, own)) return true;
  DeviceAllocator source(call.input.device(), context);
  Stack scratch(source);
  own.allocator = &scratch;
  run_each(layers_, call, nullptr, own);
  return false;
}

}  // namespace gemcut::detail
