// A back end solves a problem with one of several algorithms, all with the same result.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/candidates.h"
#include "core/tile_size.h"
#include "gemcut/context.h"
#include "gemcut/detail/overrides.h"
#include "gemcut/error.h"

namespace gemcut {

template <class Problem>
bool always(const Problem& /*problem*/) {
  return true;
}

template <class Problem>
bool never(const Problem& /*problem*/) {
  return false;
}

template <class Problem>
struct Variant {
  std::string_view name;
  /// Whether it gives the right answer.
  bool (*supports)(const Problem&);
  /// Whether it should be chosen over the rows below it in its table.
  bool (*suits)(const Problem&);
  void (*run)(const Problem&, const Context&);
  /// Whether the tuner should time it: not where it is hopeless, nor if it is only for tests.
  bool (*competes)(const Problem&) = always;
};

template <class Problem>
using Variants = std::span<const Variant<Problem>>;

/// The place of the first variant that supports and suits the problem, or of the one named.
template <class Problem>
int find_variant(Variants<Problem> variants, const Problem& problem, std::string_view name = "") {
  for (int place = 0; place < std::ssize(variants); ++place) {
    const Variant<Problem>& variant = variants[place];
    if (variant.supports(problem) &&
        (name.empty() ? variant.suits(problem) : variant.name == name)) {
      return place;
    }
  }
  throw Error(Error::Kind::unsupported, "no variant '" + std::string(name) + "' for this call");
}

template <class Problem>
class CandidatesFor final : public Candidates {
 public:
  CandidatesFor(Variants<Problem> variants, const Problem& problem)
      : variants_(variants), problem_(problem) {}

  [[nodiscard]] Device device() const override { return problem_.device; }
  [[nodiscard]] ShapeClass shape_class() const override { return problem_.shape_class(); }
  [[nodiscard]] int size() const override { return static_cast<int>(variants_.size()); }
  [[nodiscard]] int built_in() const override { return find_variant(variants_, problem_); }
  [[nodiscard]] std::string_view name(int variant) const override {
    return variants_[variant].name;
  }
  [[nodiscard]] bool can_win(int variant) const override {
    return variants_[variant].supports(problem_) && variants_[variant].competes(problem_);
  }
  void run(int variant, const Context& context) const override {
    variants_[variant].run(problem_, context);
  }

 private:
  Variants<Problem> variants_;
  const Problem& problem_;
};

/// A problem is tuned if it has a `shape_class()`, unless the context overrides anything.
template <class Problem>
int choose_variant(Variants<Problem> variants, const Problem& problem, const Context& context) {
  if (context.overrides != nullptr) {
    return find_variant(variants, problem, context.overrides->variant);
  }
  if constexpr (requires { problem.shape_class(); }) {
    const std::optional<int> tuned = tuned_choice(CandidatesFor(variants, problem), context);
    if (tuned && variants[*tuned].supports(problem)) return *tuned;
  }
  return find_variant(variants, problem);
}

/// Runs the variant that the context names, or else the tuned one, or else the built-in choice.
template <class Problem>
void run_variant(Variants<Problem> variants, const Problem& problem, const Context& context) {
  const Variant<Problem>& variant = variants[choose_variant(variants, problem, context)];
  variant.run(problem, context);
  detail::last_variant() = variant.name;  // Afterwards, since its steps set it too.
}

/// The built-in choice, for a problem that is one step of another.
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
