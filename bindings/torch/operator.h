// The switch and the counters of one operator.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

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
  capture
};

/// As `gemcut.stats()` spells them.
inline constexpr std::array kVerdictNames{"calls",  "dtype",     "device",  "dimensions",
                                          "layout", "arguments", "overlap", "capture"};

struct Operator {
  const char* name;
  std::atomic<bool> is_on = false;
  std::array<std::atomic<std::uint64_t>, kVerdictNames.size()> counts{};

  void count(Verdict verdict) {
    counts[static_cast<int>(verdict)].fetch_add(1, std::memory_order_relaxed);
  }
};

}  // namespace gemcut::torch_adapter
