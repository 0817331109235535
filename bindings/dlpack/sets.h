// unique_values, unique_all and searchsorted.
#pragma once

#include <nanobind/stl/string_view.h>

#include "call.h"
#include "gemcut/sets.h"

namespace gemcut::dlpack::sets_family {

inline nb::handle unique_all_result;

/// Fills `result` once the number of entries is known.
inline UniqueOutputs::Maker maker(Call& call, const Array& like, bool are_indices, Result& result) {
  return [&call, &like, &result, are_indices](std::int64_t count) {
    const nb::gil_scoped_acquire locked;
    result = are_indices ? call.indices(like, {count}) : call.values(like, {count});
    return result.view();
  };
}

inline nb::object unique_values(nb::handle x) {
  Call call("unique_values");
  const Array input = call.take(x, "x", Use::copied);
  const View view = input.view();
  Result values;
  call.run([&](const Context& context) {
    gemcut::unique(view, {.values = maker(call, input, false, values)}, {}, context);
  });
  return values.publish();
}

inline nb::object unique_all(nb::handle x) {
  Call call("unique_all");
  const Array input = call.take(x, "x", Use::copied);
  const View view = input.view();
  Result values;
  Result indices;
  Result inverse = call.indices(input, input.sizes);
  Result counts;
  call.run([&](const Context& context) {
    gemcut::unique(view,
                   {.values = maker(call, input, false, values),
                    .counts = maker(call, input, true, counts),
                    .first_indices = maker(call, input, true, indices),
                    .inverse = inverse.view()},
                   {}, context);
  });
  return publish_as(unique_all_result, values, indices, inverse, counts);
}

inline nb::object searchsorted(nb::handle x1, nb::handle x2, std::string_view side,
                               nb::handle sorter) {
  Call call("searchsorted");
  if (side != "left" && side != "right")
    fail(PyExc_ValueError, "searchsorted", "side must be left or right");
  const Array given = call.take(x1, "x1");
  const DType dtype = given.dtype();
  std::optional<Array> boundaries = given;
  std::optional<Array> values;
  if (Library::of(x2) != nullptr || !nb::hasattr(x2, "__float__")) values = call.take(x2, "x2");
  if (!values || values->dtype() != dtype) {
    const nb::object common = given.library->description.attr("common_dtype")(x1, x2);
    boundaries = call.converted(x1, "x1", common, given);
    values = call.converted(x2, "x2", common, given);
  }

  SearchOptions options{.right = side == "right"};
  std::optional<Array> order;
  if (!sorter.is_none()) {
    order = call.take(sorter, "sorter");
    if (order->dtype() == DType::boolean || order->dtype() >= DType::float16)
      order->refuse_dtype("not an integer");
    if (order->dtype() != DType::int64)
      order = call.converted(sorter, "sorter", given.library->int64, given);
    options.sorter = order->view();
  }
  const View boundaries_view = boundaries->view();
  const View values_view = values->view();
  Result positions = call.indices(given, values->sizes);
  call.run([&](const Context& context) {
    gemcut::searchsorted(boundaries_view, values_view, positions.view(), options, context);
  });
  return positions.publish();
}

inline void define_in(nb::module_& module) {
  unique_all_result = result_type("UniqueAllResult");
  module.def("unique_values", unique_values, "x"_a,
             "The distinct elements in ascending order. Each NaN is distinct.");
  module.def(
      "unique_all", unique_all, "x"_a,
      "The distinct elements, where each first occurs, each element's entry, and the counts.");
  module.def("searchsorted", searchsorted, "x1"_a, "x2"_a, nb::kw_only(), "side"_a = "left",
             "sorter"_a = nb::none(), "Where in the ascending x1 each element of x2 belongs.");
}

}  // namespace gemcut::dlpack::sets_family
