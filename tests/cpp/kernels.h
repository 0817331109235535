// Runs a call with the built-in choice, and then on every variant and instruction set.
#pragma once

#include <gtest/gtest.h>

#include <set>
#include <span>

#include "gemcut/context.h"
#include "gemcut/detail/overrides.h"
#include "gemcut/error.h"

namespace gemcut::test {

/// Calls `run(context)`, then `check()` unless the variant declined. Returns those that didn't.
template <class Run, class Check>
std::set<std::string_view> on_every_kernel(std::span<const std::string_view> variants,
                                           Device device, int threads, const Run& run,
                                           const Check& check) {
  std::vector<detail::Overrides> kernels{{}};
  const auto widest =
      device.kind == Device::Kind::cpu ? detail::active_isa() : detail::Isa::baseline;
  for (const std::string_view variant : variants) {
    for (const auto isa : {detail::Isa::baseline, detail::Isa::avx2, detail::Isa::avx512}) {
      if (isa <= widest) kernels.push_back({.variant = variant, .max_isa = isa});
    }
  }
  std::set<std::string_view> supported;
  for (const detail::Overrides& kernel : kernels) {
    SCOPED_TRACE(testing::Message() << kernel.variant << " on " << detail::name_of(kernel.max_isa));
    try {
      run(Context{.threads = threads, .overrides = &kernel});
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::unsupported || kernel.variant.empty()) throw;
      continue;
    }
    if (!kernel.variant.empty()) supported.insert(kernel.variant);
    check();
  }
  return supported;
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
