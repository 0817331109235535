// topk, quantiles and medians.
#pragma once

#include "call.h"
#include "gemcut/detail/key_histogram.h"
#include "gemcut/select.h"
#include "quantile.h"

namespace gemcut::dlpack::select_family {

inline nb::handle topk_result;

inline nb::object topk(nb::handle x, std::int64_t k, std::int64_t axis, bool largest) {
  Call call("topk");
  const Array input = call.take(x, "x", Use::copied);
  const View view = input.view();
  const TopkOptions options{.dim = input.checked_axis(axis), .largest = largest};
  Dims sizes = input.rank() == 0 ? Dims{1} : input.sizes;
  if (k < 0 || k > sizes[options.dim]) {
    fail(PyExc_ValueError, "topk",
         "k must be in [0, " + std::to_string(sizes[options.dim]) + "], not " + std::to_string(k));
  }
  sizes[options.dim] = k;
  if (input.rank() == 0 && k == 1) sizes = {};
  Result values = call.values(input, sizes);
  Result indices = call.indices(input, sizes);
  call.run([&](const Context& context) {
    gemcut::topk(view, k, values.view(), indices.view(), options, context);
  });
  return publish_as(topk_result, values, indices);
}

/// For gemcut.distributed.
inline void count_keys(nb::handle x, nb::handle starts, int shift, nb::handle counts) {
  Call call("quantile");
  const std::array arrays{call.take(x, "input"), call.take(starts, "starts"),
                          call.take(counts, "counts")};
  const std::array views{arrays[0].view(), arrays[1].view(), arrays[2].view()};
  call.run([&](const Context& context) {
    detail::count_keys(views[0], views[1], shift, views[2], context);
  });
}

inline void define_in(nb::module_& module) {
  module.def("_count_keys", count_keys);
  topk_result = result_type("TopkResult");
  module.def("topk", topk, "x"_a, "k"_a, nb::kw_only(), "axis"_a = -1, "largest"_a = true,
             "The k largest or smallest elements along an axis, best first, and their indices.");
  const auto define_quantile = [&](const char* name, auto function, const char* doc) {
    module.def(name, function, "x"_a, "q"_a, nb::kw_only(), "axis"_a = nb::none(),
               "keepdims"_a = false, "method"_a = "linear", doc);
  };
  define_quantile(
      "quantile", quantile<false>,
      "Quantiles over some or all axes. If q is a sequence, it is the result's first axis.");
  define_quantile("nanquantile", quantile<true>,
                  "Like quantile, among the elements that are not NaN.");
  const auto define_median = [&](const char* name, auto function, const char* doc) {
    module.def(name, function, "x"_a, nb::kw_only(), "axis"_a = nb::none(), "keepdims"_a = false,
               doc);
  };
  define_median("median", median<false>,
                "The middle element over some or all axes, or the mean of the two middle ones.");
  define_median("nanmedian", median<true>, "Like median, among the elements that are not NaN.");
}

}  // namespace gemcut::dlpack::select_family
