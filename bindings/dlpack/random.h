// permutation.
#pragma once

#include <random>

#include "call.h"
#include "gemcut/random.h"

namespace gemcut::dlpack::random_family {

inline std::uint64_t checked_seed(nb::handle seed) {
  std::uint64_t number = 0;
  if (seed.is_none()) {
    std::random_device entropy;
    return std::uniform_int_distribution<std::uint64_t>()(entropy);
  }
  if (!nb::try_cast(seed, number)) {
    fail(PyIndex_Check(seed.ptr()) != 0 ? PyExc_ValueError : PyExc_TypeError, "permutation",
         "seed must be an integer in [0, 2^64), or None");
  }
  return number;
}

inline nb::object permutation(std::int64_t n, nb::handle seed, nb::handle like) {
  Call call("permutation");
  if (n < 0) fail(PyExc_ValueError, "permutation", "n must not be negative");
  const Philox state{.seed = checked_seed(seed)};
  const Array model = like.is_none() ? call.on_host_with_numpy() : call.take(like, "like");
  Result order = call.indices(model, {n});
  call.expect_elements(n);
  call.run([&](const Context& context) { randperm(order.view(), state, context); });
  return order.publish();
}

inline void define_in(nb::module_& module) {
  module.def("permutation", permutation, "n"_a, nb::kw_only(), "seed"_a = nb::none(),
             "like"_a = nb::none(),
             "0 to n - 1 in a random order, which a seed fixes on every device. The result has the "
             "library and device of `like`, or is NumPy's.");
}

}  // namespace gemcut::dlpack::random_family
