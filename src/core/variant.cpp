#include "core/variant.h"

namespace gemcut {

std::string_view& detail::last_variant() {
  static thread_local std::string_view name;
  return name;
}

}  // namespace gemcut
