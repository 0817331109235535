// The array API's unique functions, and searchsorted.
#pragma once

#include <nanobind/stl/string_view.h>

#include "call.h"
#include "gemcut/sets.h"

namespace gemcut::dlpack::sets_family {

inline nb::handle unique_all_result;
inline nb::handle unique_counts_result;
inline nb::handle unique_inverse_result;

/// Fills `result` once the number of entries is known.
inline UniqueOutputs::Maker maker(Call& call, const Array& like, bool are_indices, Result& result) {
  return [&call, &like, &result, are_indices](std::int64_t count) {
    const nb::gil_scoped_acquire locked;
    result = are_indices ? call.indices(like, {count}) : call.values(like, {count});
    return result.view();
  };
}

/// One call of any of the unique functions.
struct Uniques {
  Uniques(const char* op, nb::handle x, bool wants_indices, bool wants_inverse, bool wants_counts) {
    Call call(op);
    const Array input = call.take(x, "x", Use::copied);
    const View view = input.view();
    UniqueOutputs outputs{.values = maker(call, input, false, values)};
    if (wants_indices) outputs.first_indices = maker(call, input, true, indices);
    if (wants_inverse) outputs.inverse = (inverse = call.indices(input, input.sizes)).view();
    if (wants_counts) outputs.counts = maker(call, input, true, counts);
    call.run([&](const Context& context) { gemcut::unique(view, outputs, {}, context); });
  }

  Result values;
  Result indices;
  Result inverse;
  Result counts;
};

inline nb::object unique_values(nb::handle x) {
  return Uniques("unique_values", x, false, false, false).values.publish();
}

inline nb::object unique_counts(nb::handle x) {
  Uniques found("unique_counts", x, false, false, true);
  return publish_as(unique_counts_result, found.values, found.counts);
}

inline nb::object unique_inverse(nb::handle x) {
  Uniques found("unique_inverse", x, false, true, false);
  return publish_as(unique_inverse_result, found.values, found.inverse);
}

inline nb::object unique_all(nb::handle x) {
  Uniques found("unique_all", x, true, true, true);
  return publish_as(unique_all_result, found.values, found.indices, found.inverse, found.counts);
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
  const bool is_number =
      Library::of(x2) == nullptr && nb::hasattr(x2, "__float__") && !nb::hasattr(x2, "__len__");
  if (!is_number) values = call.take(x2, "x2");
  if (!values || values->dtype() != dtype) {
    const nb::object wanted = values ? values->object : nb::borrow(x2);
    const nb::object common = given.library->description.attr(
        values ? "common_dtype" : "dtype_beside_number")(given.object, wanted);
    boundaries = call.converted(given.object, "x1", common, given);
    values = call.converted(wanted, "x2", common, given);
  }

  SearchOptions options{.right = side == "right"};
  std::optional<Array> order;
  if (!sorter.is_none()) {
    order = call.take(sorter, "sorter");
    if (order->dtype() == DType::boolean || order->dtype() >= DType::float16)
      order->refuse_dtype("not an integer");
    if (order->dtype() != DType::int64)
      order = call.converted(order->object, "sorter", given.library->int64, given);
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
  unique_counts_result = result_type("UniqueCountsResult");
  unique_inverse_result = result_type("UniqueInverseResult");
  module.def("unique_counts", unique_counts, "x"_a,
             "The distinct elements, and how often each occurs.");
  module.def("unique_inverse", unique_inverse, "x"_a,
             "The distinct elements, and each element's entry.");
  module.def("unique_values", unique_values, "x"_a,
             "The distinct elements in ascending order. Each NaN is distinct.");
  module.def(
      "unique_all", unique_all, "x"_a,
      "The distinct elements, where each first occurs, each element's entry, and the counts.");
  module.def("searchsorted", searchsorted, "x1"_a, "x2"_a, nb::kw_only(), "side"_a = "left",
             "sorter"_a = nb::none(), "Where in the ascending x1 each element of x2 belongs.");
}

}  // namespace gemcut::dlpack::sets_family
