// Runs the layers that gemcut/_models has recognised.
#pragma once

#include <memory>

#include "fused.h"
#include "gemcut/detail/layer.h"
#include "gemcut/detail/machine.h"
#include "gemcut/detail/product.h"
#include "models_guards.h"

namespace gemcut::dlpack::models_family {

using fused_family::Fields;
using fused_family::norm_from;
using fused_family::weights_from;

inline detail::Junction junction_from(Fields fields) {
  return {fields.optional_part(norm_from), fields.optional_part(norm_from),
          fields.optional_part(norm_from), fields.number<float>()};
}

inline detail::HeadNorm head_norm_from(Fields fields) {
  return {fields.part(norm_from), fields.number<bool>()};
}

inline detail::AttentionBlock attention_from(Fields fields) {
  const auto pairs_in = [](nb::handle field) -> std::optional<RotaryPairs> {
    if (field.is_none()) return {};
    return static_cast<RotaryPairs>(nb::cast<std::uint8_t>(field));
  };
  return {fields.part(junction_from),
          fields.part(weights_from),
          fields.part(weights_from),
          fields.part(weights_from),
          fields.part(weights_from),
          fields.number<std::int64_t>(),
          fields.optional_part(head_norm_from),
          fields.optional_part(head_norm_from),
          pairs_in(fields.next()),
          fields.number<float>(),
          fields.number<float>(),
          fields.number<bool>()};
}

inline detail::Router router_from(Fields fields) {
  return {fields.part(weights_from), fields.number<std::int64_t>(),
          fields.part(fused_family::routing_from)};
}

inline detail::FeedForwardBlock feed_forward_from(Fields fields) {
  return {
      fields.part(junction_from), fields.part(weights_from),   fields.optional_part(weights_from),
      fields.part(weights_from),  fields.number<Activation>(), fields.optional_part(router_from),
      fields.number<bool>()};
}

inline detail::Layer layer_from(Fields fields) {
  return {fields.part(attention_from), fields.part(feed_forward_from)};
}

inline detail::Surroundings surroundings_from(Fields& fields) {
  const auto tables =
      fields.optional_part([](Fields both) { return std::array{both.view(), both.view()}; });
  return {.cosines = tables ? std::optional(tables->front()) : std::nullopt,
          .sines = tables ? std::optional(tables->back()) : std::nullopt,
          .mask = fields.optional_view(),
          .is_invariant = fields.number<bool>()};
}

/// Layers as Python describes them, and as C++ last saw them. A parameter may be given other memory
/// at any time, so each call looks at them all again.
class Runner : Allocator {
 public:
  explicit Runner(nb::tuple layers) : described_(std::move(layers)) { list_tensors(described_); }

  /// A call holds its own reference, since another thread may replace them while it runs.
  std::shared_ptr<const detail::Layers> layers_for(Call& call) {
    std::vector<std::int64_t> look = look_at_tensors();
    if (layers_ != nullptr && look == look_) return layers_;
    std::vector<detail::Layer> layers;
    Fields each(call, described_);
    for (std::size_t i = described_.size(); i > 0; --i) layers.push_back(each.part(layer_from));
    layers_ =
        std::make_shared<const detail::Layers>(std::move(layers), static_cast<Allocator&>(*this));
    look_ = std::move(look);
    return layers_;
  }

 private:
  void list_tensors(const nb::tuple& root) {
    for (std::vector<nb::handle> left{root}; !left.empty();) {
      const nb::handle own = left.back();
      left.pop_back();
      if (nb::isinstance<nb::tuple>(own)) {
        for (const nb::handle field : own) left.push_back(field);
      } else if (const Library* const library = Library::of(own); library != nullptr) {
        if (library->exchange == nullptr) throw nb::type_error("the weights must be PyTorch's");
        library_ = library;
        tensors_.push_back(own);
      }
    }
  }

  /// Each one's address, dtype, sizes and strides.
  [[nodiscard]] std::vector<std::int64_t> look_at_tensors() const {
    std::vector<std::int64_t> look;
    look.reserve(look_.size());
    for (const nb::handle each : tensors_) {
      Tensor tensor;
      if (library_->exchange->describe(each.ptr(), &tensor) != 0) throw nb::python_error();
      look.insert(look.end(), {reinterpret_cast<std::intptr_t>(tensor.data),
                               static_cast<std::int64_t>(tensor.byte_offset), tensor.dtype.code,
                               tensor.dtype.bits, tensor.ndim});
      look.insert(look.end(), tensor.shape, tensor.shape + tensor.ndim);
      look.insert(look.end(), tensor.strides, tensor.strides + tensor.ndim);
    }
    return look;
  }

  void* allocate(std::size_t bytes) override {
    const nb::gil_scoped_acquire locked;
    nb::object block = library_->description.attr("gpu_scratch")(bytes, tensors_.front());
    void* const data = PyLong_AsVoidPtr(block.attr("data_ptr")().ptr());
    kept_[data] = std::move(block);
    return data;
  }

  void deallocate(void* data, std::size_t /*bytes*/) noexcept override {
    const nb::gil_scoped_acquire locked;
    kept_.erase(data);
  }

  nb::tuple described_;
  const Library* library_ = nullptr;
  std::vector<nb::handle> tensors_;
  std::vector<std::int64_t> look_;
  std::map<void*, nb::object> kept_;
  std::shared_ptr<const detail::Layers> layers_;
};

inline nb::capsule make_runner(nb::tuple layers) {
  return {new Runner(std::move(layers)),
          [](void* own) noexcept { delete static_cast<Runner*>(own); }};
}

inline bool run_layers(Call& call, const View& input, Fields fields) {
  auto* const runner = static_cast<Runner*>(nb::cast<nb::capsule>(fields.next()).data());
  const std::shared_ptr<const detail::Layers> layers = runner->layers_for(call);
  const nb::handle given = fields.next();
  const auto step_from = [](Fields own) {
    return detail::LayerStep{own.view(), own.optional_part(fused_family::cache_from)};
  };
  std::vector<detail::LayerStep> steps;
  steps.reserve(nb::len(given));
  Fields each(call, given);
  for (std::size_t i = nb::len(given); i > 0; --i) steps.push_back(each.part(step_from));
  const detail::LayersCall own{input, steps, surroundings_from(fields)};
  bool is_replay = false;
  call.run([&](const Context& context) { is_replay = layers->run(own, context); });
  return is_replay;
}

inline void place_heads(Call& call, const View& queries, Fields fields) {
  const detail::Projected projected{queries, fields.view(), fields.view()};
  const detail::AttentionBlock block = fields.part(attention_from);
  const auto cache = fields.optional_part(fused_family::cache_from);
  const detail::Surroundings surroundings = surroundings_from(fields);
  call.run([&](const Context& context) {
    detail::place_heads(block, projected, cache, surroundings, context);
  });
}

inline void define_in(nb::module_& module) {
  module.def("_runner", make_runner);
  fused_family::define(module, "_run_layers", "transformer_layer", run_layers, false);
  fused_family::define(module, "_place_heads", "transformer_layer", place_heads, false);
  module.def("_can_run_on_gpu", [](int index) { return detail::can_run_on(Device::cuda(index)); });
  module.def("_matches", matches);
  module.def("_still_hold", still_hold);
  module.def("_product_units", [] {
    const detail::ProductUnits units = detail::product_units();
    return nb::make_tuple(units.has_bfloat16_dots, units.has_bfloat16_tiles);
  });
}

}  // namespace gemcut::dlpack::models_family
