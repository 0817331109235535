// argmax and argmin.
#pragma once

#include <nanobind/stl/optional.h>

#include "call.h"
#include "gemcut/extrema.h"

namespace gemcut::dlpack::extrema_family {

template <bool IsMax>
nb::object find_extreme(nb::handle x, std::optional<std::int64_t> axis, bool keepdims) {
  Call call(IsMax ? "argmax" : "argmin");
  const Array input = call.take(x, "x");
  const View view = input.view();
  const Axes axes = axis ? Axes{1} << input.checked_axis(*axis) : input.all_axes();
  const Dims kept = reduced(input.sizes, axes);
  Result indices = call.indices(input, keepdims ? kept : without(kept, axes));
  call.run([&](const Context& context) {
    (IsMax ? gemcut::argmax : gemcut::argmin)(view, indices.view_as(kept), context);
  });
  return indices.publish();
}

inline void define_in(nb::module_& module) {
  const auto define = [&](const char* name, auto function, const char* doc) {
    module.def(name, function, "x"_a, nb::kw_only(), "axis"_a = nb::none(), "keepdims"_a = false,
               doc);
  };
  define("argmax", find_extreme<true>,
         "The index of the first NaN, or else of the first maximum; with no axis, in row-major "
         "order.");
  define("argmin", find_extreme<false>,
         "The index of the first NaN, or else of the first minimum; with no axis, in row-major "
         "order.");
}

}  // namespace gemcut::dlpack::extrema_family
