// triu and tril.
#pragma once

#include "call.h"
#include "gemcut/triangle.h"

namespace gemcut::dlpack::triangle_family {

template <bool IsUpper>
nb::object triangle(nb::handle x, std::int64_t k) {
  Call call(IsUpper ? "triu" : "tril");
  const Array input = call.take(x, "x", Use::copied);
  if (input.rank() < 2) input.refuse(PyExc_ValueError, "must have at least 2 dimensions");
  const View view = input.bits();
  Result output = call.values(input, input.sizes);
  call.run([&](const Context& context) {
    (IsUpper ? gemcut::triu : gemcut::tril)(view, output.bits(), {.diagonal = k}, context);
  });
  return output.publish();
}

inline void define_in(nb::module_& module) {
  module.def("triu", triangle<true>, "x"_a, nb::kw_only(), "k"_a = 0,
             "The matrices in the last two dimensions, with zeros below diagonal k.");
  module.def("tril", triangle<false>, "x"_a, nb::kw_only(), "k"_a = 0,
             "The matrices in the last two dimensions, with zeros above diagonal k.");
}

}  // namespace gemcut::dlpack::triangle_family
