#pragma once

#include <filesystem>

namespace gemcut {

/// Where adapters and the tuning file are kept. It may not exist yet.
std::filesystem::path cache_folder();

}  // namespace gemcut
