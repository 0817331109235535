// Remembers each shape class's variant: from the tuning file, or from a contest at first sight.

#include <pthread.h>

#include <atomic>
#include <cstdio>
#include <mutex>
#include <set>
#include <thread>
#include <unordered_map>
#include <utility>

#include "core/candidates.h"
#include "core/contest.h"
#include "core/tuning_file.h"
#include "gemcut/detail/streams.h"
#include "gemcut/detail/tuning.h"

namespace gemcut {
namespace {

using detail::Autotuning;
using detail::Contest;

struct Key {
  ShapeClass shape;
  Device device;
  int threads;  ///< As in the context.

  bool operator==(const Key&) const = default;

  [[nodiscard]] std::string text() const {
    const unsigned count = threads != 0 ? threads : std::thread::hardware_concurrency();
    return detail::device_name(device) + '\t' +
           (device.kind == Device::Kind::cpu ? std::to_string(count) : "-") + '\t' + shape.text();
  }

  struct Hash {
    std::size_t operator()(const Key& key) const noexcept {
      const ShapeClass& shape = key.shape;
      const std::hash<const void*> address;
      return (address(shape.problem) * 31 + address(shape.layout)) * 0x9E3779B1 +
             (shape.bits | shape.length << 8 | shape.rows << 16 | shape.others[0] << 24);
    }
  };
};

/// Names that older tuning files may hold, and the variants that took their places.
constexpr auto kSuccessors = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"across-large", "across"},
    {"across-small", "across"},
    {"along-large", "along"},
    {"along-small", "along"},
    {"elements-small", "elements"},
    {"lines-large", "lines"},
    {"radix-large", "sort"},
    {"radix-small", "sort"},
    {"sieve", "threshold"},
    {"sifting", "radix-select"},
    {"staged-large", "staged"},
    {"staged-small", "staged"},
    {"tight-sifting", "tight-radix-select"},
    {"transposing-small", "transposing"},
});

std::optional<int> variant_named(std::string_view name, const Candidates& candidates) {
  for (int variant = 0; variant < candidates.size(); ++variant) {
    if (candidates.name(variant) == name) return variant;
  }
  for (const auto& [retired, successor] : kSuccessors) {
    if (name == retired) return variant_named(successor, candidates);
  }
  return std::nullopt;
}

class Tuner {
 public:
  static Tuner& instance() {
    static auto* const tuner = new Tuner;  // Never destroyed: threads may outlive main.
    return *tuner;
  }

  std::optional<int> choose(const Candidates& candidates, const Context& context) {
    if (is_idle_.load(std::memory_order_relaxed)) return std::nullopt;
    const Device device = candidates.device();
    const Key key{.shape = candidates.shape_class(),
                  .device = device,
                  .threads = device.kind == Device::Kind::cpu ? context.threads : 0};
    {
      const std::scoped_lock lock(mutex_);
      if (const auto met = met_.find(key); met != met_.end()) return met->second;
    }
    return meet(key, candidates, context);
  }

  void set_autotuning(Autotuning autotuning) {
    const std::scoped_lock lock(mutex_);
    if (std::exchange(autotuning_, autotuning) == autotuning) return;
    met_.clear();
    is_idle_ = false;
  }

  void reset() {
    const std::scoped_lock lock(mutex_);
    stored_.reset();
    met_.clear();
    causes_warned_of_.clear();
    is_idle_ = false;
  }

  std::vector<Contest> take_contests() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(contests_, {});
  }

  std::atomic<void (*)(const char*)> warning_handler = +[](const char* message) {
    std::fprintf(stderr, "%s\n", message);  // NOLINT(modernize-use-std-print): that is C++23.
  };

 private:
  /// A child must not be forked with the mutex held by a thread that it lacks.
  Tuner() {
    pthread_atfork([] { mutex_.lock(); }, [] { mutex_.unlock(); }, [] { mutex_.unlock(); });
  }

  std::optional<int> meet(const Key& key, const Candidates& candidates, const Context& context) {
    read_file_once();
    if (is_idle_) return std::nullopt;
    const std::string text = key.text();
    const bool can_time = detail::can_wait_for(key.device, context.stream);

    std::unique_lock lock(mutex_);
    const Autotuning autotuning = autotuning_;
    std::string name;
    if (stored_ && autotuning != Autotuning::all_classes && stored_->contains(text)) {
      name = stored_->at(text);
    }
    const std::optional<int> stored = variant_named(name, candidates);
    const bool wants_contest = !stored && autotuning != Autotuning::none;
    if (wants_contest && !can_time) return std::nullopt;
    // Other threads take the built-in choice until the contest is over.
    const bool is_first = met_.try_emplace(key, stored).second;
    lock.unlock();

    if (!stored && !name.empty()) {
      warn("unknown variant", "the tuning file " + TuningFile::path().string() +
                                  " names an unknown variant, '" + name.substr(0, kLongestName) +
                                  "', for " + key.shape.text() + "; `gemcut tune` mends it");
    }
    if (!wants_contest || !is_first) return stored;
    try {
      return tune(key, candidates, context, autotuning == Autotuning::all_classes);
    } catch (...) {
      lock.lock();
      met_.erase(key);
      throw;
    }
  }

  std::optional<int> tune(const Key& key, const Candidates& candidates, const Context& context,
                          bool is_for_report) {
    std::optional<Contest> held = hold_contest(candidates, context, is_for_report);
    if (!held) return std::nullopt;
    Contest& contest = *held;
    const std::string name(contest.winner);
    const std::string complaint = TuningFile::add(key.text(), name);
    contest.is_saved = complaint.empty();
    warn(complaint, complaint);

    const std::scoped_lock lock(mutex_);
    if (stored_) (*stored_)[key.text()] = name;
    if (is_for_report) contests_.push_back(std::move(contest));
    return met_[key] = variant_named(name, candidates);
  }

  void read_file_once() {
    std::string complaint;
    {
      const std::scoped_lock lock(mutex_);
      if (!stored_) {
        TuningFile file = TuningFile::read();
        stored_ = std::move(file.choices);
        complaint = std::move(file.complaint);
      }
      is_idle_ = stored_->empty() && autotuning_ == Autotuning::none;
    }
    warn(complaint, complaint);
  }

  void warn(const std::string& cause, const std::string& complaint) {
    if (complaint.empty()) return;
    std::unique_lock lock(mutex_);
    if (!causes_warned_of_.insert(cause).second) return;
    lock.unlock();
    warning_handler.load()(("gemcut: " + complaint).c_str());
  }

  static constexpr std::size_t kLongestName = 64;

  /// Set while there is nothing to look up and nothing to tune.
  std::atomic<bool> is_idle_ = false;
  static inline std::mutex mutex_;
  Autotuning autotuning_ = Autotuning::none;
  std::optional<Choices> stored_;
  std::unordered_map<Key, std::optional<int>, Key::Hash> met_;
  std::set<std::string> causes_warned_of_;
  std::vector<Contest> contests_;
};

}  // namespace

std::optional<int> tuned_choice(const Candidates& candidates, const Context& context) {
  return Tuner::instance().choose(candidates, context);
}

void detail::set_autotuning(Autotuning autotuning) { Tuner::instance().set_autotuning(autotuning); }

std::vector<Contest> detail::take_contests() { return Tuner::instance().take_contests(); }

void detail::reset_tuner() { Tuner::instance().reset(); }

void detail::set_warning_handler(void (*handler)(const char*)) {
  Tuner::instance().warning_handler = handler;
}

}  // namespace gemcut
