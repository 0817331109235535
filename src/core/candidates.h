// One problem and its back end's variants, as the tuner sees them: whatever the problem's type.
#pragma once

#include <optional>
#include <string_view>

#include "core/shape_class.h"
#include "gemcut/context.h"
#include "gemcut/view.h"

namespace gemcut {

/// Variants go by their places in their table.
class Candidates {
 public:
  virtual ~Candidates() = default;

  [[nodiscard]] virtual Device device() const = 0;
  [[nodiscard]] virtual ShapeClass shape_class() const = 0;
  [[nodiscard]] virtual int size() const = 0;
  [[nodiscard]] virtual int built_in() const = 0;
  [[nodiscard]] virtual std::string_view name(int variant) const = 0;
  [[nodiscard]] virtual bool can_win(int variant) const = 0;
  /// May be repeated: each run writes the same outputs.
  virtual void run(int variant, const Context& context) const = 0;
};

/// The variant that is stored for the problem's class, or that autotuning now finds. It may not
/// support this very problem.
std::optional<int> tuned_choice(const Candidates& candidates, const Context& context);

}  // namespace gemcut
