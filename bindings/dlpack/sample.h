// The kernel of the PyTorch operator that gemcut/ops.py registers.
#pragma once

#include "call.h"
#include "gemcut/detail/sample.h"
#include "gemcut/sample.h"

namespace gemcut::dlpack::sample_family {

inline nb::object sample(nb::handle logits_object, nb::handle uniforms, nb::handle temperature,
                         nb::handle top_k, nb::handle top_p, nb::handle min_p) {
  Call call("sample");
  const Array logits = call.take(logits_object, "logits");
  if (logits.dtype() < DType::float16 || logits.dtype() == DType::float64) {
    logits.refuse_dtype("not float32, float16 or bfloat16");
  }
  if (logits.rank() != 1 && logits.rank() != 2) {
    logits.refuse(PyExc_ValueError, "must have 1 or 2 dimensions");
  }
  const auto per_row = [&](nb::handle given, std::string_view name) {
    if (PyFloat_Check(given.ptr()) != 0 || PyLong_Check(given.ptr()) != 0)
      return PerRow(nb::cast<double>(given));
    if (Library::of(given) != logits.library) {
      fail(PyExc_TypeError, "sample", std::string(name) + " must be a number or a tensor");
    }
    return PerRow(call.take(given, name).view());  // A tensor keeps its own memory.
  };
  const PerRow fractions = per_row(uniforms, "uniforms");
  const SampleOptions options{.temperature = per_row(temperature, "temperature"),
                              .top_k = per_row(top_k, "top_k"),
                              .top_p = per_row(top_p, "top_p"),
                              .min_p = per_row(min_p, "min_p")};
  Result tokens = call.indices(logits, without(logits.sizes, Axes{1} << (logits.rank() - 1)));
  call.run([&](const Context& context) {
    gemcut::sample(logits.view(), fractions, tokens.view(), options, context);
  });
  return tokens.publish();
}

inline void define_in(nb::module_& module) {
  module.def("_sample", sample);
  module.def("_first_uniform", [](std::uint64_t seed, std::uint64_t offset) {
    return detail::first_uniform({.seed = seed, .offset = offset});
  });
}

}  // namespace gemcut::dlpack::sample_family
