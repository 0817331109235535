// Some of stock's bits depend on its version, its build or the processor. Where we can't know them,
// a few calls are tried once on both sides, and a mismatch leaves such calls to stock for good.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/FunctionRef.h>
#include <torch/headeronly/version.h>

#include <array>
#include <atomic>
#include <vector>

#include "operator.h"

namespace gemcut::torch_adapter {

inline constexpr int kTorchVersion = 100 * TORCH_VERSION_MAJOR + TORCH_VERSION_MINOR;

class Probe {
 public:
  /// Makes calls for one dtype and device, with a seeded generator of its own.
  using Trial = c10::function_ref<std::vector<at::Tensor>(at::TensorOptions, const at::Generator&)>;

  /// Runs the trial once for each dtype and kind of device, and remembers whether both sides
  /// agreed.
  Verdict judge(const at::Tensor& like, Trial trial);

  /// Skips the trial on the PyTorch versions that our tests have run on.
  Verdict judge_if_unseen(const at::Tensor& like, Trial trial) {
    const bool is_seen =
        kTorchVersion == 211 ||
        (like.is_cpu() && (kTorchVersion == 210 || kTorchVersion == 214 || kTorchVersion == 216));
    return is_seen ? Verdict::ours : judge(like, trial);
  }

 private:
  enum class Finding : std::uint8_t { none, agrees, differs };

  std::array<std::array<std::atomic<Finding>, static_cast<int>(at::ScalarType::NumOptions)>, 2>
      findings_{};
};

/// Numbers of many sizes and both signs, the same in every run. None is zero.
at::Tensor trial_numbers(at::IntArrayRef sizes, at::TensorOptions options,
                         const at::Generator& generator);

}  // namespace gemcut::torch_adapter
