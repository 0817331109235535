#include "core/tuning_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <fstream>
#include <stdexcept>
#include <string_view>
#include <system_error>

#include "core/cache_folder.h"

namespace gemcut {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFormat = "gemcut-tuning ";
constexpr int kVersion = 1;
constexpr std::string_view kLastLine = "end";
/// Some 40,000 choices, which take a few hundredths of a second to read.
constexpr std::uintmax_t kMaxBytes = 4 << 20;

[[noreturn]] void throw_errno() { throw std::system_error(errno, std::generic_category()); }

/// Without what editors add: a byte order mark, a carriage return, blanks.
std::string_view trimmed(std::string_view line) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
  return line.substr(0, line.find_last_not_of(" \t\r") + 1);
}

void check_version(std::string_view line) {
  int version = 0;
  if (line.starts_with(kFormat)) {
    std::from_chars(line.data() + kFormat.size(), line.data() + line.size(), version);
  }
  if (version < 1) throw std::runtime_error("it is not a gemcut tuning file");
  if (version > kVersion) {
    throw std::runtime_error("it has version " + std::to_string(version) + ", of a newer gemcut");
  }
}

/// Returns the damage that it passed over. Throws if the file is none that we can read.
std::string parse(const fs::path& path, Choices& choices) {
  if (!fs::is_regular_file(path)) throw std::runtime_error("it is not a regular file");
  if (fs::file_size(path) > kMaxBytes) throw std::runtime_error("it is too large (over 4 MiB)");
  std::ifstream stream(path);
  if (!stream) throw_errno();

  constexpr std::string_view kTruncated = "is truncated";
  std::string text;
  std::getline(stream, text);
  if (stream.eof() && kFormat.starts_with(text)) return std::string(kTruncated);
  check_version(trimmed(text));

  std::string damage;
  bool has_ended = false;
  for (int number = 2; std::getline(stream, text); ++number) {
    const std::string_view line = trimmed(text);
    if (line.empty() || line.starts_with('#')) continue;
    if (line == kLastLine) {
      has_ended = true;
    } else if (stream.eof() && !has_ended) {
      break;  // The variant's name may be cut short, and yet be another's.
    } else if (std::ranges::count(line, '\t') == 3) {
      const std::size_t tab = line.rfind('\t');
      choices[std::string(line.substr(0, tab))] = line.substr(tab + 1);
    } else if (damage.empty()) {
      damage = "is damaged: line " + std::to_string(number) + " is not four fields between tabs";
    }
  }
  return has_ended ? damage : std::string(kTruncated);
}

/// Keeps other processes, and other threads, from writing the file.
class WriteLock {
 public:
  explicit WriteLock(fs::path path)
      : descriptor_(open(path.concat(".lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)) {
    if (descriptor_ < 0) throw_errno();
    while (flock(descriptor_, LOCK_EX) != 0) {
      if (errno == EINTR) continue;
      const std::system_error error(errno, std::generic_category());
      close(descriptor_);
      throw error;  // NOLINT(misc-throw-by-value-catch-by-reference): close may change errno.
    }
  }
  WriteLock(const WriteLock&) = delete;
  WriteLock& operator=(const WriteLock&) = delete;
  ~WriteLock() {
    flock(descriptor_, LOCK_UN);  // Closing is not enough if a forked child has the descriptor too.
    close(descriptor_);
  }

 private:
  int descriptor_;
};

/// Readers take no lock, so they must see the old file or the new.
void replace(const fs::path& path, const Choices& choices) {
  const fs::path unfinished = fs::path(path).concat(".partial");
  std::ofstream stream(unfinished);
  stream << kFormat << kVersion << "\n# device\tthreads\tshape class\tvariant\n";
  for (const auto& [key, variant] : choices) stream << key << '\t' << variant << '\n';
  stream << kLastLine << '\n';
  stream.close();
  if (!stream) throw_errno();
  if (fs::file_size(unfinished) > kMaxBytes) throw std::runtime_error("it would pass 4 MiB");
  fs::rename(unfinished, path);
}

}  // namespace

fs::path TuningFile::path() { return cache_folder() / "tuning.tsv"; }

TuningFile TuningFile::read() {
  TuningFile file;
  std::string subject = "the tuning file ";
  try {
    subject += path().string();
    if (std::error_code unreachable; !fs::exists(path(), unreachable)) return file;
    const std::string damage = parse(path(), file.choices);
    if (!damage.empty()) file.complaint = subject + " " + damage + "; `gemcut tune` mends it";
  } catch (const std::runtime_error& error) {
    file.complaint = subject + " is neither used nor changed: " + error.what();
    file.is_replaceable = false;
  }
  return file;
}

std::string TuningFile::add(const std::string& key, const std::string& variant) {
  std::string subject = "the tuning file ";
  try {
    subject += path().string();
    fs::create_directories(path().parent_path());
    const WriteLock lock(path());
    TuningFile file = read();
    if (!file.is_replaceable) return file.complaint;
    file.choices[key] = variant;
    replace(path(), file.choices);
    return "";
  } catch (const std::runtime_error& error) {
    return "can't write " + subject + ", so choices last only for this process (" + error.what() +
           "); GEMCUT_CACHE_DIR names another folder";
  }
}

}  // namespace gemcut
