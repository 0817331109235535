#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#include "gemcut/detail/export.h"

namespace gemcut {

/// What gemcut throws. Arguments are checked before anything is written.
class GEMCUT_API Error : public std::runtime_error {
 public:
  enum class Kind : std::uint8_t {
    invalid_argument,  ///< The arguments contradict each other or pass a stated limit.
    unsupported,       ///< This build or this machine can't run the call.
    device_failure,    ///< The GPU's runtime reported an error.
    out_of_range,      ///< An index or a count in the data is out of range.
  };

  Error(Kind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  [[nodiscard]] Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

}  // namespace gemcut
