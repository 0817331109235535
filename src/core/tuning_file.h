// The file of tuned choices: a line with its version, a line for each choice, and "end".
#pragma once

#include <filesystem>
#include <map>
#include <string>

namespace gemcut {

/// From a line's device, threads and shape class, with tabs between them, to its variant.
using Choices = std::map<std::string, std::string>;

struct TuningFile {
  Choices choices;
  /// What is wrong with it, for the user; empty if nothing is. A missing file is an empty one.
  std::string complaint;
  /// False for a file that is not known to be ours to replace.
  bool is_replaceable = true;

  static std::filesystem::path path();
  static TuningFile read();

  /// Stores a choice beside those that the file has by then. Returns a complaint if it couldn't.
  static std::string add(const std::string& key, const std::string& variant);
};

}  // namespace gemcut
