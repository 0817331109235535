// Internal: steers the tuner, which is one for the process.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "gemcut/detail/export.h"
#include "gemcut/view.h"

namespace gemcut::detail {

/// Which shape classes are tuned by the first call that falls in them.
enum class Autotuning : std::uint8_t { none, unknown_classes, all_classes };

GEMCUT_API void set_autotuning(Autotuning autotuning);

/// The timing of one problem's variants.
struct Contest {
  struct Lap {
    std::string_view variant;
    double seconds;
  };

  std::string shape_class;
  std::vector<Lap> laps;  ///< The built-in choice is the first.
  std::string_view winner;
  bool is_saved = false;
};

/// The contests that were held under `all_classes` since this was last called.
GEMCUT_API std::vector<Contest> take_contests();

/// Forgets all choices and warnings, so that the next call reads the tuning file again.
GEMCUT_API void reset_tuner();

/// Where warnings about the tuning file go; by default, to stderr.
GEMCUT_API void set_warning_handler(void (*handler)(const char* message));

/// The name under which a device's choices are stored.
GEMCUT_API std::string device_name(Device device);

}  // namespace gemcut::detail
