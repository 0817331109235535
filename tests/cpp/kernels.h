// Runs a call with the built-in choice, and then on every variant and instruction set.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <set>

#include "gemcut/context.h"
#include "gemcut/detail/overrides.h"
#include "gemcut/error.h"
#include "gemcut/view.h"

namespace gemcut::test {

/// The variants that some calls could choose from, and those that ran at least one of them.
struct Coverage {
  std::set<std::string_view> offered;
  std::set<std::string_view> reached;

  void merge(Coverage other) {
    offered.merge(other.offered);
    reached.merge(other.reached);
  }

  [[nodiscard]] testing::AssertionResult is_complete() const {
    if (!offered.empty() && reached == offered) return testing::AssertionSuccess();
    return testing::AssertionFailure() << "reached " << testing::PrintToString(reached) << " of "
                                       << testing::PrintToString(offered);
  }
};

/// Calls `run(context)`, and then `check()` unless the variant declined.
Coverage on_every_kernel(Device device, int threads, const std::function<void(const Context&)>& run,
                         const std::function<void()>& check);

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

inline testing::AssertionResult is_out_of_range(const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    if (error.kind() == Error::Kind::out_of_range) return testing::AssertionSuccess();
  }
  return testing::AssertionFailure();
}

}  // namespace gemcut::test
