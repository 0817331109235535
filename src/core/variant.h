// A back end solves a problem with one of several algorithms, all with the same result.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "core/candidates.h"
#include "core/tile_size.h"
#include "gemcut/context.h"
#include "gemcut/detail/overrides.h"
#include "gemcut/error.h"

namespace gemcut {

/// In a build without CUDA, that back end's functions are declared but not defined.
inline constexpr bool kHasCuda = GEMCUT_HAS_CUDA;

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
  bool (*supports)(const Problem&) = always;
  /// Whether it should be chosen over the rows below it in its table.
  bool (*suits)(const Problem&) = always;
  void (*run)(const Problem&, const Context&);
  /// Whether the tuner should time it: not where it is hopeless, nor if it is only for tests.
  bool (*competes)(const Problem&) = always;
  /// Whether `suits` looks at the data, which a shape class doesn't describe. Such a variant stands
  /// at the top of its table, and overrides a tuned choice.
  bool looks_at_data = false;
};

template <class Problem>
using Variants = std::span<const Variant<Problem>>;

// Each family specialises these in its variants.cpp, so no header needs to list them.
namespace cpu {
template <class Problem>
Variants<Problem> variants();
}
namespace cuda {
template <class Problem>
Variants<Problem> variants();
}

template <class Problem>
Variants<Problem> variants_for([[maybe_unused]] const Problem& problem) {
  if constexpr (kHasCuda) {
    if (problem.device.kind == Device::Kind::cuda) return cuda::variants<Problem>();
  }
  return cpu::variants<Problem>();
}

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

/// A problem that changes its output in place says so with `updated_bytes()`.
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
  [[nodiscard]] std::span<std::byte> updated_bytes() const override {
    if constexpr (kMayUpdate) return problem_.updated_bytes();
    return {};
  }
  void run(int variant, [[maybe_unused]] std::byte* stand_in,
           const Context& context) const override {
    if constexpr (kMayUpdate) {
      if (stand_in != nullptr) {
        Problem rehearsal = problem_;
        rehearsal.output =
            stand_in + (static_cast<std::byte*>(problem_.output) - updated_bytes().data());
        return variants_[variant].run(rehearsal, context);
      }
    }
    variants_[variant].run(problem_, context);
  }

 private:
  static constexpr bool kMayUpdate = requires(const Problem& problem) { problem.updated_bytes(); };

  Variants<Problem> variants_;
  const Problem& problem_;
};

/// A problem is tuned if it has a `shape_class()`, unless the context overrides anything.
template <class Problem>
int choose_variant(Variants<Problem> variants, const Problem& problem, const Context& context) {
  if (const detail::Overrides* const overrides = context.overrides) {
    if (overrides->offered != nullptr) {
      for (const Variant<Problem>& variant : variants) overrides->offered->push_back(variant.name);
    }
    return find_variant(variants, problem, overrides->variant);
  }
  const int built_in = find_variant(variants, problem);
  if constexpr (requires { problem.shape_class(); }) {
    if (variants[built_in].looks_at_data) return built_in;
    const std::optional<int> tuned = tuned_choice(CandidatesFor(variants, problem), context);
    if (tuned && variants[*tuned].supports(problem)) return *tuned;
  }
  return built_in;
}

/// Runs the variant that the context names, or else the tuned one, or else the built-in choice.
template <class Problem>
void run_variant(const Problem& problem, const Context& context) {
  const Variants<Problem> variants = variants_for(problem);
  const Variant<Problem>& variant = variants[choose_variant(variants, problem, context)];
  variant.run(problem, context);
  detail::last_variant() = variant.name;  // Afterwards, since its steps set it too.
}

/// The built-in choice, for a problem that is one step of another.
template <class Problem>
void run_best_variant(const Problem& problem, Context context) {
  detail::Overrides overrides;
  if (context.overrides != nullptr) overrides.max_isa = context.overrides->max_isa;
  context.overrides = &overrides;
  const Variants<Problem> variants = variants_for(problem);
  variants[find_variant(variants, problem)].run(problem, context);
}

}  // namespace gemcut
