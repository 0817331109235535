#include "core/tuning_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <fstream>
#include <random>
#include <stdexcept>
#include <string_view>
#include <system_error>
#include <vector>

#include "core/cache_folder.h"
#include "core/shape_class.h"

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

/// The lines that are written back, so that what a person wrote stays where it stood.
using Lines = std::vector<std::string>;

/// Says what is wrong with the key, or is empty if a call on some machine could have it.
std::string_view mistake_in(std::string_view key) {
  const std::size_t first_tab = key.find('\t');
  const std::size_t last_tab = key.rfind('\t');
  const std::string_view threads = key.substr(first_tab + 1, last_tab - first_tab - 1);
  const bool is_count = !threads.empty() && threads[0] != '0' &&
                        threads.find_first_not_of("0123456789") == std::string_view::npos;
  if (!is_count && threads != "-") return "its threads are neither a count nor '-'";
  return ShapeClass::is_text_of_one(key.substr(last_tab + 1)) ? "" : "there is no such shape class";
}

/// Returns the first damaged line's complaint, and skips such lines. Throws if this is not a tuning
/// file that we can read.
std::string parse(const fs::path& path, Choices& choices, Lines& lines) {
  if (!fs::is_regular_file(path)) throw std::runtime_error("it is not a regular file");
  if (fs::file_size(path) > kMaxBytes) throw std::runtime_error("it is too large (over 4 MiB)");
  std::ifstream stream(path);
  if (!stream) throw_errno();

  constexpr std::string_view kTruncated = "is truncated; `gemcut tune` mends it";
  std::string text;
  std::getline(stream, text);
  if (stream.eof() && kFormat.starts_with(text)) return std::string(kTruncated);
  check_version(trimmed(text));

  std::string damage;
  bool has_ended = false;
  for (int number = 2; std::getline(stream, text); ++number) {
    const std::string_view line = trimmed(text);
    if (line.empty() || line.starts_with('#')) {
      lines.emplace_back(line);
    } else if (line == kLastLine) {
      has_ended = true;
    } else if (stream.eof() && !has_ended) {
      break;  // The variant's name may be cut short, and yet be another's.
    } else if (std::ranges::count(line, '\t') == 3) {
      const std::size_t tab = line.rfind('\t');
      choices[std::string(line.substr(0, tab))] = line.substr(tab + 1);
      lines.emplace_back(line);
      if (const std::string mistake(mistake_in(line.substr(0, tab)));
          damage.empty() && !mistake.empty()) {
        damage =
            "has a choice that no call can use, in line " + std::to_string(number) + ": " + mistake;
      }
    } else if (damage.empty()) {
      damage = "is damaged: line " + std::to_string(number) +
               " is not four fields between tabs; `gemcut tune` mends it";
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
    // Where locks don't work, a choice may be lost, but the file stays whole.
    while (flock(descriptor_, LOCK_EX) != 0 && errno == EINTR) {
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
void replace(const fs::path& path, const Lines& lines) {
  // On a shared file system a lock may not reach other machines, so each writer uses its own
  // temporary name.
  const fs::path unfinished =
      fs::path(path).concat(".partial-").concat(std::to_string(std::random_device()()));
  try {
    std::ofstream stream(unfinished);
    stream << kFormat << kVersion << '\n';
    for (const std::string& line : lines) stream << line << '\n';
    stream << kLastLine << '\n';
    stream.close();
    if (!stream) throw_errno();
    if (fs::file_size(unfinished) > kMaxBytes) throw std::runtime_error("it would pass 4 MiB");
    if (fs::exists(path)) fs::permissions(unfinished, fs::status(path).permissions());
    fs::rename(unfinished, path);
  } catch (...) {
    std::error_code ignored;
    fs::remove(unfinished, ignored);
    throw;
  }
}

/// Follows symbolic links, even if the last one leads to a file that doesn't exist yet.
fs::path behind_links(fs::path path) {
  constexpr int kMostLinks = 40;
  for (int links = 0; links < kMostLinks && fs::is_symlink(path); ++links) {
    path = path.parent_path() / fs::read_symlink(path);
  }
  return path;
}

TuningFile read_with(Lines& lines) {
  TuningFile file;
  std::string subject = "the tuning file ";
  try {
    const fs::path path = TuningFile::path();
    subject += path.string();
    if (std::error_code unreachable; !fs::exists(path, unreachable)) return file;
    const std::string damage = parse(path, file.choices, lines);
    if (!damage.empty()) file.complaint = subject + " " + damage;
  } catch (const std::runtime_error& error) {
    file.complaint = subject + " is neither used nor changed: " + error.what();
    file.is_replaceable = false;
  }
  return file;
}

}  // namespace

fs::path TuningFile::path() { return cache_folder() / "tuning.tsv"; }

TuningFile TuningFile::read() {
  Lines lines;
  return read_with(lines);
}

std::string TuningFile::add(const std::string& key, const std::string& variant) {
  std::string subject = "the tuning file ";
  try {
    subject += path().string();
    fs::create_directories(path().parent_path());
    const fs::path target = behind_links(path());
    const WriteLock lock(target);
    Lines lines;
    const TuningFile file = read_with(lines);
    if (!file.is_replaceable) return file.complaint;
    if (lines.empty()) lines.emplace_back("# device\tthreads\tshape class\tvariant");
    const std::string start = key + '\t';
    if (!file.choices.contains(key)) lines.push_back(start);
    std::ranges::replace_if(
        lines, [&](const std::string& line) { return line.starts_with(start); }, start + variant);
    replace(target, lines);
    return "";
  } catch (const std::runtime_error& error) {
    return "can't write " + subject + ", so choices last only for this process (" + error.what() +
           "); GEMCUT_CACHE_DIR names another folder";
  }
}

}  // namespace gemcut
