// sort, argsort and sort_by_key.
#pragma once

#include "call.h"
#include "gemcut/sort.h"

namespace gemcut::dlpack::sort_family {

inline nb::handle sort_by_key_result;

inline nb::object sort(nb::handle x, std::int64_t axis, bool descending, bool /*stable*/) {
  Call call("sort");
  const Array input = call.take(x, "x", Use::copied);
  const View view = input.view();
  const SortOptions options{.dim = input.checked_axis(axis), .descending = descending};
  Result values = call.laid_out_as(input, false);
  call.run([&](const Context& context) { gemcut::sort(view, values.view(), options, context); });
  return values.publish();
}

inline nb::object argsort(nb::handle x, std::int64_t axis, bool descending, bool /*stable*/) {
  Call call("argsort");
  const Array input = call.take(x, "x");
  const View view = input.view();
  const SortOptions options{.dim = input.checked_axis(axis), .descending = descending};
  Result indices = call.laid_out_as(input, true);
  call.run(
      [&](const Context& context) { gemcut::argsort(view, indices.view(), options, context); });
  return indices.publish();
}

inline nb::object sort_by_key(nb::handle keys_object, nb::handle values_object, std::int64_t axis,
                              bool descending, bool /*stable*/) {
  Call call("sort_by_key");
  const Array keys = call.take(keys_object, "keys", Use::copied);
  const Array values = call.take(values_object, "values", Use::copied);
  if (values.sizes != keys.sizes) values.refuse(PyExc_ValueError, "must have the shape of keys");
  if (values.type.bits > 64) values.refuse_dtype("which is wider than 8 bytes");
  const View keys_view = keys.view();
  const View values_view = values.bits();
  const SortByKeyOptions options{.dim = keys.checked_axis(axis), .descending = descending};
  Result sorted_keys = call.laid_out_as(keys, false);
  Result sorted_values = call.laid_out_as(values, false);
  call.run([&](const Context& context) {
    gemcut::sort_by_key(keys_view, values_view, sorted_keys.view(), sorted_values.bits(), options,
                        context);
  });
  return publish_as(sort_by_key_result, sorted_keys, sorted_values);
}

inline void define_in(nb::module_& module) {
  sort_by_key_result = result_type("SortByKeyResult");
  const auto define = [&](const char* name, auto function, const char* doc, auto... arrays) {
    module.def(name, function, arrays..., nb::kw_only(), "axis"_a = -1, "descending"_a = false,
               "stable"_a = true, doc);
  };
  define("sort", sort,
         "The elements in order along an axis. NaN is the largest; ties keep their order.", "x"_a);
  define("argsort", argsort, "The indices that sort along an axis, ties by lowest index.", "x"_a);
  define("sort_by_key", sort_by_key,
         "The keys in order along an axis, and the values moved along with them.", "keys"_a,
         "values"_a);
}

}  // namespace gemcut::dlpack::sort_family
