#include "core/cache_folder.h"

#include <pwd.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <string>

namespace gemcut {
namespace {

std::string variable(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

/// Expands a leading tilde. Settings from a container's or a service's file never pass through a
/// shell that would.
std::string with_home_expanded(const std::string& path) {
  if (!path.starts_with('~')) return path;
  const std::string user = path.substr(1, path.find('/') - 1);
  const std::string rest = path.substr(1 + user.size());
  if (user.empty() && !variable("HOME").empty()) return variable("HOME") + rest;
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> texts{};
  if (user.empty()) {
    getpwuid_r(getuid(), &entry, texts.data(), texts.size(), &found);
  } else {
    getpwnam_r(user.c_str(), &entry, texts.data(), texts.size(), &found);
  }
  return found != nullptr ? found->pw_dir + rest : path;
}

}  // namespace

std::filesystem::path cache_folder() {
  std::string folder = variable("GEMCUT_CACHE_DIR");
  if (folder.empty()) {
    const std::string caches = variable("XDG_CACHE_HOME");
    folder = (caches.empty() ? "~/.cache" : caches) + "/gemcut";
  }
  return std::filesystem::absolute(with_home_expanded(folder));
}

}  // namespace gemcut
