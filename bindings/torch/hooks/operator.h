// The switch and the counters of each operator, and the state that all hooks share.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string>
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
  strict,
  deterministic,
  version
};

/// As `gemcut.stats()` spells them.
inline constexpr std::array kVerdictNames{"calls",  "dtype",         "device",  "dimensions",
                                          "layout", "arguments",     "overlap", "capture",
                                          "strict", "deterministic", "version"};

/// What PyTorch leaves unspecified in a call's results. Strict mode runs a call only if that can't
/// affect its result.
enum class Ties : std::uint8_t {
  fixed,
  nans,                 ///< Which NaN stands in a result.
  bits,                 ///< Which of two zeros, or of several NaNs, stands in a result.
  nan_entries,          ///< Also which NaN among unique values the inverse names.
  positions,            ///< Also which of equal elements the last result names, along `dim`.
  unordered_positions,  ///< Also the results' order.
  most_frequent,        ///< Positions, and on a GPU also which of equally frequent values it is.
  updates,              ///< The order in which several updates reach one place.
  rounding,             ///< The last bits of every result, as the fast tier has it.
};

struct Settings {
  std::atomic<bool> is_strict = false;
  std::atomic<bool> is_invariant = false;
  std::atomic<bool> checks = false;
  std::atomic<bool> times = false;  ///< Whether observed calls wait for the GPU.
  std::atomic<bool> is_observed = false;
  std::atomic<bool> profiles = false;
  std::atomic<bool> takes_small_calls = false;  ///< Lets small tests reach the kernels.
};

inline Settings settings;

inline bool takes_small_calls() {
  return settings.takes_small_calls.load(std::memory_order_relaxed);
}

/// Made from a row of the operator table, python/gemcut/_operators.py.
struct Operator {
  std::string name;
  /// Whether it also takes the calls that stock's kernels make.
  bool serves_stock;
  std::atomic<bool> is_on = false;
  std::array<std::atomic<std::uint64_t>, kVerdictNames.size()> counts{};

  void count(Verdict verdict);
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

/// Whose code is calling operators.
enum class Caller : std::uint8_t {
  program,
  stock,   ///< One of its kernels. We take only what no tie can change, and count no fallbacks.
  gemcut,  ///< A plan, or check mode's run of stock. All goes to stock, uncounted.
};

struct Hook;

struct ThreadState {
  Caller caller = Caller::program;
  /// The composite that stock is taking apart. Its parts obey its switch, and count for it.
  const Hook* composite = nullptr;
  /// While a profile times a call again, or a probe runs, nobody counts it or is told.
  bool is_repeating = false;
  /// A probe's calls reach our kernels in strict mode too.
  bool is_probing = false;
};

inline constinit thread_local ThreadState this_thread;

inline void Operator::count(Verdict verdict) {
  if (!this_thread.is_repeating)
    counts[static_cast<int>(verdict)].fetch_add(1, std::memory_order_relaxed);
}

}  // namespace gemcut::torch_adapter
