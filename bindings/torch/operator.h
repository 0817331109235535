// The switch and the counters of each operator, and the state that all hooks share.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <utility>

namespace gemcut::torch_adapter {

/// What became of a call: we ran it, or the reason for leaving it to stock.
enum class Verdict : std::uint8_t {
  ours,
  dtype,
  device,
  dimensions,
  layout,
  arguments,
  overlap,
  capture,
  strict
};

/// As `gemcut.stats()` spells them.
inline constexpr std::array kVerdictNames{"calls",     "dtype",   "device",  "dimensions", "layout",
                                          "arguments", "overlap", "capture", "strict"};

/// What stock leaves open in a call's results. Strict mode takes only calls where that is nothing.
enum class Ties : std::uint8_t {
  fixed,
  bits,                 ///< Which of two zeros, or of several NaNs, stands in a result.
  nan_entries,          ///< Also which NaN among unique values the inverse names.
  positions,            ///< Also which of equal elements the last result names, along `dim`.
  unordered_positions,  ///< Also the results' order.
  most_frequent,        ///< Positions, and on a GPU also which of equally frequent values it is.
};

struct Settings {
  std::atomic<bool> is_strict = false;
  std::atomic<bool> checks = false;
  std::atomic<bool> times = false;  ///< Whether observed calls wait for the GPU.
};

inline Settings settings;

struct Operator {
  const char* name;
  std::atomic<bool> is_on = false;
  std::array<std::atomic<std::uint64_t>, kVerdictNames.size()> counts{};

  void count(Verdict verdict) {
    counts[static_cast<int>(verdict)].fetch_add(1, std::memory_order_relaxed);
  }
};

/// Sets a variable until the end of the scope.
template <class T>
class Scoped {
 public:
  Scoped(T& variable, T value) : variable_(variable), before_(std::exchange(variable, value)) {}
  Scoped(const Scoped&) = delete;
  Scoped& operator=(const Scoped&) = delete;
  ~Scoped() { variable_ = before_; }

 private:
  T& variable_;
  T before_;
};

/// Set while one of stock's kernels runs, so that the operators it calls stay stock and uncounted.
inline thread_local bool is_inside_stock = false;
/// Set while stock takes a composite operator apart: its parts obey its switch, and count for it.
inline thread_local Operator* composite_in_progress = nullptr;

}  // namespace gemcut::torch_adapter
