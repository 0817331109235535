// What gemcut/_models does for every layer and token: it asks whether the layer is still the one
// that was recognised, and runs it. Weights have just swept the caches, so the first reads as few
// objects as it can.
#pragma once

#include "fused.h"
#include "gemcut/detail/layer.h"
#include "gemcut/detail/product.h"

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

inline void run_layers(Call& call, const View& /*input*/, Fields fields) {
  const nb::handle given = fields.next();
  const auto tables =
      fields.optional_part([](Fields both) { return std::array{both.view(), both.view()}; });
  const std::optional<View> mask = fields.optional_view();
  const bool is_invariant = fields.number<bool>();
  const auto step_from = [&](Fields own) {
    return detail::LayerStep{own.part(attention_from),
                             own.part(feed_forward_from),
                             {.input = own.view(),
                              .output = own.view(),
                              .cosines = tables ? std::optional(tables->front()) : std::nullopt,
                              .sines = tables ? std::optional(tables->back()) : std::nullopt,
                              .mask = mask,
                              .cache = own.optional_part(fused_family::cache_from),
                              .is_invariant = is_invariant}};
  };
  std::vector<detail::LayerStep> steps;
  steps.reserve(nb::len(given));
  Fields each(call, given);
  for (std::size_t i = nb::len(given); i > 0; --i) steps.push_back(each.part(step_from));
  call.run([&](const Context& context) { detail::run_layers(steps, context); });
}

/// Empty unless the tensor is dense and on the CPU.
inline nb::bytes bytes_of(nb::handle tensor) {
  const View view = Call("bytes_of", false).take(tensor, "the tensor").view();
  const bool is_dense =
      view.device() == Device::cpu() && view.strides() == View::row_major_strides(view.sizes());
  return nb::bytes(view.data(), is_dense ? view.element_count() * size_of(view.dtype()) : 0);
}

/// An object or a dict, and a snapshot of it from gemcut/_models/guards.py.
struct Comparison {
  nb::handle owner;
  nb::handle snapshot;
  nb::object entries;
};

/// Compares one level, and lists what is nested in it.
inline bool entries_match(const Comparison& own, std::vector<Comparison>& nested) {
  const Py_ssize_t count = PyTuple_Size(own.snapshot.ptr()) - 1;
  if (PyDict_Size(own.entries.ptr()) != count) return false;
  Py_ssize_t position = 0;
  PyObject* value = nullptr;
  for (Py_ssize_t i = 1; i <= count; ++i) {
    if (PyDict_Next(own.entries.ptr(), &position, nullptr, &value) == 0) return false;
    const nb::handle expected = PyTuple_GetItem(own.snapshot.ptr(), i);
    if (expected.is(value) || expected.is(Py_Ellipsis)) continue;
    __builtin_prefetch(value);
    __builtin_prefetch(expected.ptr());
    nested.push_back({value, expected});
  }
  return true;
}

/// It goes level by level, so that the cache misses of a level overlap.
inline bool matches(nb::handle root, const nb::tuple& snapshot) {
  constexpr int kRoom = 128;
  std::vector<Comparison> level;
  std::vector<Comparison> next;
  level.reserve(kRoom);
  next.reserve(kRoom);
  for (level.push_back({root, snapshot}); !level.empty(); std::swap(level, next), next.clear()) {
    for (Comparison& own : level) {
      if (!own.snapshot.type().is(snapshot.type()) ||
          !own.owner.type().is(PyTuple_GetItem(own.snapshot.ptr(), 0)))
        return false;
      own.entries = PyDict_Check(own.owner.ptr()) != 0
                        ? nb::borrow(own.owner)
                        : nb::steal(PyObject_GenericGetDict(own.owner.ptr(), nullptr));
      if (!own.entries.is_valid()) throw nb::python_error();
    }
    for (const Comparison& own : level) {
      Py_ssize_t position = 0;
      PyDict_Next(own.entries.ptr(), &position, nullptr, nullptr);  // Only to fetch its table.
    }
    for (const Comparison& own : level) {
      if (!entries_match(own, next)) return false;
    }
  }
  return true;
}

/// For an owner, a name and a value in turn, whether each attribute is still that very object.
inline bool still_hold(const nb::tuple& facts) {
  for (std::size_t i = 0; i + 2 < facts.size(); i += 3) {
    const auto at = [&](std::size_t offset) {
      return nb::handle(PyTuple_GetItem(facts.ptr(), static_cast<Py_ssize_t>(i + offset)));
    };
    if (!nb::getattr(at(0), at(1), nb::ellipsis()).is(at(2))) return false;
  }
  return true;
}

inline void define_in(nb::module_& module) {
  fused_family::define(module, "_run_layers", "transformer_layer", run_layers, false);
  module.def("_bytes_of", bytes_of);
  module.def("_matches", matches);
  module.def("_still_hold", still_hold);
  module.def("_product_units", [] {
    const detail::ProductUnits units = detail::product_units();
    return nb::make_tuple(units.has_bfloat16_dots, units.has_bfloat16_tiles);
  });
}

}  // namespace gemcut::dlpack::models_family
