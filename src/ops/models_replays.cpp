// A graph works on memory of its own. Before each replay the host sends it a table: the copies that
// bring its inputs in and its outputs out, and each layer's cache and mask.

#include "ops/models_replays.h"

#include <cstring>

#include "core/variant.h"
#include "cuda/graph.h"
#include "cuda/models/kernels.h"
#include "cuda/streams.h"
#include "ops/models_layer.h"
#include "ops/models_stack.h"

namespace gemcut::detail {

#if GEMCUT_HAS_CUDA

namespace {

constexpr std::size_t kMostReplays = 8;
constexpr std::size_t kFormsRemembered = 4;
/// With more tokens, a graph needs much memory, and the launches that it saves no longer matter.
constexpr std::int64_t kMostTokens = 64;

std::int64_t bytes_of(const View& view) { return view.element_count() * size_of(view.dtype()); }

bool are_alike(const View& first, const View& second) {
  return first.sizes() == second.sizes() && first.dtype() == second.dtype() &&
         first.device() == second.device() && is_row_major(first) && is_row_major(second);
}

bool suits_graphs(const LayersCall& call) {
  const auto& [cosines, sines, mask, is_invariant] = call.surroundings;
  const bool has_plain_tables =
      cosines && sines ? are_alike(*cosines, *sines) && cosines->device() == call.input.device()
                       : !cosines && !sines;
  return has_plain_tables && call.input.sizes()[0] * call.input.sizes()[1] <= kMostTokens &&
         std::ranges::all_of(call.steps,
                             [](const LayerStep& step) { return step.cache.has_value(); });
}

std::vector<const View*> inputs_of(const LayersCall& call) {
  std::vector inputs{&call.input, pointer_to(call.surroundings.cosines),
                     pointer_to(call.surroundings.sines)};
  std::erase(inputs, nullptr);
  return inputs;
}

}  // namespace

class Replays::Replay {
 public:
  Replay(const Form& form, std::span<const Layer> layers, const LayersCall& call, Allocator& keeper,
         Context context)
      : form_(form), memory_(keeper), graph_(form.device.index, memory_) {
    const auto own_like = [&](const View& view) {
      return View(memory_.allocate(bytes_of(view)), view.dtype(), view.sizes(),
                  View::row_major_strides(view.sizes()), view.device());
    };
    std::int64_t most_bytes = 0;
    for (const View* const input : inputs_of(call)) {
      inputs_.push_back(own_like(*input));
      most_bytes = std::max(most_bytes, bytes_of(*input));
    }
    for (const LayerStep& step : call.steps) outputs_.push_back(own_like(step.output));
    const std::size_t move_count = inputs_.size() + outputs_.size();
    table_ = memory_.allocate(move_count * sizeof(Move) + layers.size() * sizeof(History));
    const auto* const moves = static_cast<const Move*>(table_);
    const auto* const histories = reinterpret_cast<const History*>(moves + move_count);
    Surroundings surroundings = call.surroundings;
    if (surroundings.cosines) {
      surroundings.cosines = inputs_[1];
      surroundings.sines = inputs_[2];
    }

    context.allocator = &graph_;
    cuda::make_moves(moves, std::ssize(inputs_), most_bytes, form.device.index, context);
    for (std::size_t i = 0; i < layers.size(); ++i) {
      run_layer(layers[i],
                {i == 0 ? inputs_[0] : outputs_[i - 1],
                 {outputs_[i], call.steps[i].cache},
                 surroundings,
                 histories + i},
                context);
    }
    cuda::make_moves(moves + inputs_.size(), std::ssize(outputs_), bytes_of(call.input),
                     form.device.index, context);
    graph_.finish();
  }

  [[nodiscard]] const Form& form() const { return form_; }

  void run(const LayersCall& call, std::span<const History> histories,
           const Context& context) const {
    std::vector<Move> moves;
    for (const View* const input : inputs_of(call))
      moves.push_back({input->data(), inputs_[moves.size()].data(), bytes_of(*input)});
    for (std::size_t i = 0; i < outputs_.size(); ++i)
      moves.push_back({outputs_[i].data(), call.steps[i].output.data(), bytes_of(outputs_[i])});
    const std::size_t move_words = moves.size() * sizeof(Move) / sizeof(std::uint64_t);
    std::vector<std::uint64_t> table(move_words + histories.size_bytes() / sizeof(std::uint64_t));
    std::memcpy(table.data(), moves.data(), moves.size() * sizeof(Move));
    std::memcpy(table.data() + move_words, histories.data(), histories.size_bytes());
    cuda::send(table, table_, form_.device.index, context);
    graph_.replay(context.stream);
  }

 private:
  Form form_;
  Stack memory_;
  cuda::Graph graph_;
  std::vector<View> inputs_;
  std::vector<View> outputs_;
  void* table_;
};

Replays::Replay* Replays::replay_for(const Form& form, const LayersCall& call,
                                     const Context& context) {
  if (const auto known = std::ranges::find(replays_, form, &Replay::form);
      known != replays_.end()) {
    replays_.splice(replays_.begin(), replays_, known);
    return &replays_.front();
  }
  if (std::erase(lately_, form) == 0) {
    lately_.push_back(form);
    if (lately_.size() > kFormsRemembered) lately_.pop_front();
    return nullptr;
  }
  if (replays_.size() == kMostReplays) replays_.pop_back();
  try {
    return &replays_.emplace_front(form, layers_, call, keeper_, context);
  } catch (const std::exception&) {
    return nullptr;  // Launches need less memory, and raise any error of the arguments.
  }
}

bool Replays::run(const LayersCall& call, const Context& context) {
  const Device device = call.input.device();
  // A program's own capture must get the kernels themselves.
  if (!suits_graphs(call) || !cuda::can_wait_for(device.index, context.stream)) return false;
  Form form{context.stream, device, call.input.dtype(), call.input.sizes(), {}, {}, true};
  if (const std::optional<View>& cosines = call.surroundings.cosines) {
    form.table_dtype = cosines->dtype();
    form.table_sizes = cosines->sizes();
  }
  std::vector<History> histories;
  histories.reserve(layers_.size());
  for (std::size_t i = 0; i < layers_.size(); ++i) {
    const History& own = histories.emplace_back(
        history_of(layers_[i].attention, {call.input, call.steps[i], call.surroundings}));
    const bool is_packed = own.keys.has_packs() && own.values.has_packs();
    // All of them, or else the layers' kernels might differ from those of an equal form.
    if (i > 0 && is_packed != form.has_packed_caches) return false;
    form.has_packed_caches = is_packed;
  }
  const std::scoped_lock locked(mutex_);
  const Replay* const replay = replay_for(form, call, context);
  if (replay != nullptr) replay->run(call, histories, context);
  return replay != nullptr;
}

#else

class Replays::Replay {};

bool Replays::run(const LayersCall& /*call*/, const Context& /*context*/) { return false; }

#endif

Replays::Replays(std::span<const Layer> layers, Allocator& keeper)
    : layers_(layers), keeper_(keeper) {}

Replays::~Replays() = default;

}  // namespace gemcut::detail
