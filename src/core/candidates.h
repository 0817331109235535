// One problem and its back end's variants, as the tuner sees them: whatever the problem's type.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string_view>

#include "core/shape_class.h"
#include "gemcut/context.h"
#include "gemcut/view.h"

namespace gemcut {

/// A variant is named by its position in its table.
class Candidates {
 public:
  virtual ~Candidates() = default;

  [[nodiscard]] virtual Device device() const = 0;
  [[nodiscard]] virtual ShapeClass shape_class() const = 0;
  [[nodiscard]] virtual int size() const = 0;
  [[nodiscard]] virtual int built_in() const = 0;
  [[nodiscard]] virtual std::string_view name(int variant) const = 0;
  [[nodiscard]] virtual bool can_win(int variant) const = 0;
  /// The memory that the problem changes in place, if any.
  [[nodiscard]] virtual std::span<std::byte> updated_bytes() const = 0;
  /// May be repeated: each run writes the same outputs. `stand_in`, if not null, takes the place of
  /// the updated bytes.
  virtual void run(int variant, std::byte* stand_in, const Context& context) const = 0;
};

/// Calls `use` with a block of zeros on the device. The back ends' owner, src/ops, defines it.
void with_zeroed_scratch(Device device, std::size_t bytes, const Context& context,
                         const std::function<void(std::byte*)>& use);

/// The variant that is stored for the problem's class, or that autotuning now finds. It may not
/// support this very problem.
std::optional<int> tuned_choice(const Candidates& candidates, const Context& context);

}  // namespace gemcut
