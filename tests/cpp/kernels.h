// Runs one case on each of a family's kernels, and makes layouts for it.
#pragma once

#include <algorithm>
#include <numeric>
#include <random>
#include <set>
#include <string_view>
#include <vector>

#include "array.h"
#include "gemcut/context.h"
#include "gemcut/detail/overrides.h"

namespace gemcut::test {

using Names = std::set<std::string_view>;

/// Calls `run_and_check(context)` with the library's own choice, and then with each variant on each
/// instruction set up to `widest`. Returns the variants that supported the call.
template <class RunAndCheck>
Names on_each_kernel(const std::vector<std::string_view>& variants, detail::Isa widest, int threads,
                     const RunAndCheck& run_and_check) {
  run_and_check(Context{.threads = threads});
  Names supported;
  for (const std::string_view variant : variants) {
    for (const auto isa : {detail::Isa::baseline, detail::Isa::avx2, detail::Isa::avx512}) {
      if (isa > widest) continue;
      SCOPED_TRACE(testing::Message() << variant << " on " << detail::name_of(isa));
      const detail::Overrides overrides{.variant = variant, .max_isa = isa};
      try {
        run_and_check(Context{.threads = threads, .overrides = &overrides});
        supported.insert(variant);
      } catch (const Error& error) {
        if (error.kind() != Error::Kind::unsupported) throw;
      }
    }
  }
  return supported;
}

/// Up to four sizes whose product is at most `room`.
inline Sizes any_sizes(std::size_t least_rank, std::int64_t room, std::mt19937_64& random) {
  Sizes sizes(least_rank + random() % (5 - least_rank));
  for (std::int64_t& size : sizes) {
    size = static_cast<std::int64_t>(std::pow(room, std::generate_canonical<double, 32>(random)));
    if (size > 16 && random() % 3 == 0) size -= size % 16;
    room /= size;
  }
  std::ranges::shuffle(sizes, random);
  return sizes;
}

/// Dimensions in any order, some with gaps, some backwards and, for an input, some expanded.
inline Sizes any_strides(const Sizes& sizes, bool is_input, std::mt19937_64& random) {
  if (random() % 3 == 0) return {};
  std::vector<std::size_t> order(sizes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, random);
  Sizes strides(sizes.size());
  std::int64_t stride = 1;
  for (const std::size_t dim : order) {
    if (is_input && random() % 10 == 0) continue;
    if (random() % 5 == 0) ++stride;
    strides[dim] = random() % 8 == 0 ? -stride : stride;
    stride *= sizes[dim];
  }
  return strides;
}

template <class Call>
testing::AssertionResult is_refused(const Call& call) {
  try {
    call();
  } catch (const Error& error) {
    if (error.kind() == Error::Kind::invalid_argument) return testing::AssertionSuccess();
    return testing::AssertionFailure() << error.what();
  }
  return testing::AssertionFailure() << "it was accepted";
}

}  // namespace gemcut::test
