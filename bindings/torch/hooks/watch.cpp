#include "watch.h"

#include <chrono>
#include <optional>
#include <string>

#include "check.h"
#include "gemcut/detail/overrides.h"
#include "gemcut/detail/streams.h"
#include "loans.h"
#include "observer.h"

namespace gemcut::torch_adapter {
namespace {

class Watch {
 public:
  explicit Watch(const Call& call) : call_(call), is_ours_(call.verdict == Verdict::ours) {
    const at::Device device = call.device();
    const bool wants_to_wait = settings.times || (settings.checks && is_ours_);
    if (device.is_cuda() && wants_to_wait && can_run_on(device)) {
      device_ = Device::cuda(device.index());
      stream_ = Loans(device).context().stream;
      if (!detail::can_wait_for(device_, stream_)) device_ = Device::cpu();
    }
    const bool can_wait = device.is_cpu() || device_ != Device::cpu();
    if (settings.checks && is_ours_ && can_wait) prepare_check();
    detail::last_variant() = {};
    start_ = now();
  }

  Verdict run(c10::function_ref<Verdict()> kernel) const {
    try {
      if (!is_ours_) return kernel();
      const std::string name = "gemcut::" + call_.owner.name;
      RECORD_FUNCTION(name.c_str(), call_.arguments);
      return kernel();
    } catch (const std::exception&) {
      const Scoped inside(this_thread.caller, Caller::gemcut);
      tell(is_ours_ ? "error" : "", {}, nullptr);
      throw;
    }
  }

  void end(const Results& results) {
    const std::chrono::nanoseconds taken = now() - start_;
    const std::string variant(is_ours_ ? detail::last_variant() : "");
    // The operators that compare results, and those that log handlers call, are not the program's.
    const Scoped inside(this_thread.caller, Caller::gemcut);
    const std::optional<std::string> difference =
        check_ ? check_->difference_from(results) : std::nullopt;
    if (difference && !difference->empty()) {
      TORCH_WARN("gemcut: ", call_.owner.name, " differs from stock: ", *difference,
                 ". The call: ", call_.text());
    }
    tell(variant.c_str(), taken, difference ? difference->c_str() : nullptr);
  }

 private:
  void prepare_check() {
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
    tell_observer("ssssssizL", call_.owner.name.c_str(),
                  kVerdictNames.at(static_cast<int>(call_.verdict)), variant,
                  c10::DeviceTypeName(call_.device().type(), true).c_str(), call_.shapes().c_str(),
                  call_.text().c_str(), Loans(at::kCPU).context().threads, difference,
                  static_cast<long long>(taken.count()));
  }

  const Call& call_;
  bool is_ours_;
  Device device_;  ///< The one to wait for.
  void* stream_ = nullptr;
  std::optional<Check> check_;
  std::chrono::steady_clock::time_point start_;
};

}  // namespace

Verdict watch_ours(const Call& call, c10::function_ref<Verdict()> run,
                   const c10::SmallVectorImpl<at::Tensor>& results) {
  Watch watch(call);
  const Verdict verdict = watch.run(run);
  if (verdict == Verdict::ours) watch.end({results.begin(), results.end()});
  return verdict;
}

void watch_stock(const Call& call, c10::function_ref<void()> run) {
  Watch watch(call);
  watch.run([&] {
    run();
    return call.verdict;
  });
  watch.end({});
}

}  // namespace gemcut::torch_adapter
