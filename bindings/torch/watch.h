// The slow way through a hook, taken while calls are profiled, logged, timed or checked.
#pragma once

#include <ATen/record_function.h>
#include <c10/util/FunctionRef.h>

#include <chrono>
#include <optional>
#include <string>
#include <tuple>

#include "call.h"
#include "check.h"
#include "gemcut/detail/overrides.h"
#include "gemcut/detail/streams.h"
#include "observer.h"
#include "tensors.h"

namespace gemcut::torch_adapter {

inline bool is_watched() {
  return settings.checks.load(std::memory_order_relaxed) ||
         observer.load(std::memory_order_relaxed) != nullptr ||
         at::getStepCallbacksUnlessEmpty(at::RecordScope::FUNCTION);
}

class Watch {
 public:
  explicit Watch(const Call& call) : call_(call), is_ours_(call.verdict == Verdict::ours) {
    const at::Device device = call.device();
    const bool wants_to_wait = settings.times || (settings.checks && is_ours_);
    if (device.is_cuda() && wants_to_wait && call.verdict != Verdict::device) {
      device_ = Device::cuda(device.index());
      stream_ = Loans(device).context().stream;
      if (!detail::can_wait_for(device_, stream_)) device_ = Device::cpu();
    }
    const bool can_wait = device.is_cpu() || device_ != Device::cpu();
    if (settings.checks && is_ours_ && can_wait) prepare_check();
    detail::last_variant() = {};
    start_ = now();
  }

  template <class Result>
  Result run(c10::function_ref<Result()> kernel) {
    if (!is_ours_) return kernel();
    const std::string name = std::string("gemcut::") + call_.owner.name;
    RECORD_FUNCTION(name.c_str(), call_.arguments);
    return kernel();
  }

  void end(const Results& results) {
    const std::chrono::nanoseconds taken = now() - start_;
    const std::string variant(is_ours_ ? detail::last_variant() : "");
    // The operators that compare results, and those that log handlers call, are not the program's.
    const Scoped inside(is_inside_stock, true);
    const std::optional<std::string> difference =
        check_ ? check_->difference_from(results) : std::nullopt;
    if (difference && !difference->empty()) {
      TORCH_WARN("gemcut: ", call_.owner.name, " differs from stock: ", *difference,
                 ". The call: ", call_.text());
    }
    tell(variant.c_str(), taken, difference ? difference->c_str() : nullptr);
  }

  void end_in_error() const {
    const Scoped inside(is_inside_stock, true);
    tell(is_ours_ ? "error" : "", {}, nullptr);
  }

 private:
  void prepare_check() {
    const Scoped inside(is_inside_stock, true);
    try {
      check_.emplace(call_);
    } catch (const c10::Error& error) {
      if (!is_out_of_memory(error)) throw;
    }
  }

  [[nodiscard]] std::chrono::steady_clock::time_point now() const {
    if (settings.times) detail::wait_for(device_, stream_);
    return std::chrono::steady_clock::now();
  }

  void tell(const char* variant, std::chrono::nanoseconds taken, const char* difference) const {
    if (observer == nullptr) return;
    tell_observer("ssssssizL", call_.owner.name, kVerdictNames.at(static_cast<int>(call_.verdict)),
                  variant, c10::DeviceTypeName(call_.device().type(), true).c_str(),
                  call_.shapes().c_str(), call_.text().c_str(), Loans(at::kCPU).context().threads,
                  difference, static_cast<long long>(taken.count()));
  }

  const Call& call_;
  bool is_ours_;
  Device device_;  ///< The one to wait for.
  void* stream_ = nullptr;
  std::optional<Check> check_;
  std::chrono::steady_clock::time_point start_;
};

template <class Result>
Result run_watched(const Call& call, c10::function_ref<Result()> kernel) {
  Watch watch(call);
  const auto run = [&]() -> Result {
    try {
      return watch.run(kernel);
    } catch (const std::exception&) {
      watch.end_in_error();
      throw;
    }
  };
  if constexpr (std::is_void_v<Result>) {
    run();
    watch.end({});
  } else {
    Result result = run();
    if constexpr (std::is_same_v<std::remove_reference_t<Result>, at::Tensor>) {
      watch.end({result});
    } else {
      watch.end(std::apply([](const auto&... tensors) { return Results{tensors...}; }, result));
    }
    return result;
  }
}

}  // namespace gemcut::torch_adapter
