// A back end solves a problem with one of several algorithms, all with the same result.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gemcut/context.h"
#include "gemcut/detail/overrides.h"
#include "gemcut/error.h"

namespace gemcut {

template <class Problem>
struct Variant {
  std::string_view name;
  /// Whether it gives the right answer.
  bool (*supports)(const Problem&);
  /// Whether it should be chosen over the rows below it in its table.
  bool (*suits)(const Problem&);
  void (*run)(const Problem&, const Context&);
};

template <class Problem>
using Variants = std::span<const Variant<Problem>>;

template <class Problem>
bool always(const Problem& /*problem*/) {
  return true;
}

/// Runs the first variant that supports and suits the problem, or the one that the context names.
template <class Problem>
void run_variant(Variants<Problem> variants, const Problem& problem, const Context& context) {
  const std::string_view forced = context.overrides != nullptr ? context.overrides->variant : "";
  for (const Variant<Problem>& variant : variants) {
    if (variant.supports(problem) &&
        (forced.empty() ? variant.suits(problem) : variant.name == forced)) {
      return variant.run(problem, context);
    }
  }
  throw Error(Error::Kind::unsupported, "no variant '" + std::string(forced) + "' for this call");
}

/// For a problem that is one step of another, whose variant the context may name.
template <class Problem>
void run_best_variant(Variants<Problem> variants, const Problem& problem, Context context) {
  detail::Overrides overrides;
  if (context.overrides != nullptr) overrides.max_isa = context.overrides->max_isa;
  context.overrides = &overrides;
  run_variant(variants, problem, context);
}

template <class Problem>
std::vector<std::string_view> names_of(Variants<Problem> variants) {
  std::vector<std::string_view> names;
  for (const Variant<Problem>& variant : variants) names.push_back(variant.name);
  return names;
}

}  // namespace gemcut
