// Argument checks that every family makes.
#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>

#include "gemcut/view.h"

namespace gemcut {

/// Throws `invalid_argument`, as "<subject>: <complaint>".
[[noreturn]] void refuse(std::string_view subject, std::string_view complaint);

inline void require(bool condition, std::string_view subject, std::string_view complaint) {
  if (!condition) refuse(subject, complaint);
}

/// Turns a dim that may count from the end into an axis. A 0-dim view acts as one element.
int checked_axis(std::string_view op, const View& view, int dim);

inline const View* pointer_to(const std::optional<View>& view) { return view ? &*view : nullptr; }

/// Requires one device for all views, and outputs that can be written in any order.
/// Null entries stand for operands that the call doesn't have.
void check_operands(std::string_view op, std::initializer_list<const View*> inputs,
                    std::initializer_list<const View*> outputs);

}  // namespace gemcut
