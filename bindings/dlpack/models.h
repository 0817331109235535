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

inline void run_layer(nb::handle attention, nb::handle feed_forward, nb::handle x,
                      nb::handle tables, nb::handle mask, nb::handle cache, bool is_invariant,
                      nb::handle output) {
  Call call("transformer_layer", false);
  detail::LayerCall layer{.input = call.take(x, "the input").view(),
                          .output = call.view_of(output),
                          .mask = Fields::view_if_given(call, mask),
                          .is_invariant = is_invariant};
  if (!tables.is_none()) {
    Fields both(call, tables);
    layer.cosines = both.view();
    layer.sines = both.view();
  }
  if (!cache.is_none()) layer.cache = fused_family::cache_from({call, cache});
  const detail::AttentionBlock first = attention_from({call, attention});
  const detail::FeedForwardBlock second = feed_forward_from({call, feed_forward});
  call.run([&](const Context& context) { detail::run_layer(first, second, layer, context); });
}

/// Whether an object, or a dict, is as a snapshot of gemcut/_models/guards.py has it.
inline bool matches(nb::handle owner, nb::handle snapshot) {
  if (!owner.type().is(PyTuple_GetItem(snapshot.ptr(), 0))) return false;
  const nb::object entries = PyDict_Check(owner.ptr()) != 0
                                 ? nb::borrow(owner)
                                 : nb::steal(PyObject_GenericGetDict(owner.ptr(), nullptr));
  if (!entries.is_valid()) throw nb::python_error();
  const Py_ssize_t count = PyTuple_Size(snapshot.ptr()) - 1;
  if (PyDict_Size(entries.ptr()) != count) return false;
  Py_ssize_t position = 0;
  PyObject* value = nullptr;
  for (Py_ssize_t i = 1; i <= count; ++i) {
    if (PyDict_Next(entries.ptr(), &position, nullptr, &value) == 0) return false;
    const nb::handle expected = PyTuple_GetItem(snapshot.ptr(), i);
    if (expected.is(value) || expected.is(Py_Ellipsis)) continue;
    if (!expected.type().is(snapshot.type()) || !matches(value, expected)) return false;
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
  module.def("_run_layer", run_layer, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
             nb::arg().none(), nb::arg().none(), nb::arg(), nb::arg());
  module.def("_matches",
             [](nb::handle owner, const nb::tuple& snapshot) { return matches(owner, snapshot); });
  module.def("_still_hold", still_hold);
  module.def("_product_units", [] {
    const detail::ProductUnits units = detail::product_units();
    return nb::make_tuple(units.has_bfloat16_dots, units.has_bfloat16_tiles, units.is_amd);
  });
}

}  // namespace gemcut::dlpack::models_family
