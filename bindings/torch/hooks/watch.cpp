#include "watch.h"

#include <optional>
#include <string>

#include "check.h"
#include "gemcut/detail/overrides.h"
#include "gemcut/detail/streams.h"
#include "loans.h"
#include "observer.h"
#include "saving.h"
#include "stopwatch.h"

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
    if (settings.profiles && is_ours_) likeness_ = likeness_of(call);
    is_checked_ = settings.checks && is_ours_ && can_wait;
    is_timed_again_ = settings.profiles && is_ours_ && can_wait && is_due_for_timing(likeness_);
    if (is_checked_ || is_timed_again_) prepare_check();
    detail::last_variant() = {};
    wait();
    stopwatch_.start();
  }

  Verdict run(c10::function_ref<Verdict()> kernel) {
    try {
      if (!is_ours_) return kernel();
      const std::string name = "gemcut::" + call_.owner.name;
      RECORD_FUNCTION(name.c_str(), call_.arguments);
      return kernel();
    } catch (const std::exception&) {
      const Scoped inside(this_thread.caller, Caller::gemcut);
      tell({.variant = is_ours_ ? "error" : ""});
      throw;
    }
  }

  void end(const Results& results) {
    wait();
    const Nanoseconds taken = stopwatch_.stop();
    const std::string variant(is_ours_ ? detail::last_variant() : "");
    // The operators that compare results, and those that log handlers call, are not the program's.
    const Scoped inside(this_thread.caller, Caller::gemcut);
    const std::optional<Finding> found =
        check_ && is_checked_ ? check_->compare_with(results) : std::nullopt;
    if (found && !found->difference.empty()) {
      TORCH_WARN("gemcut: ", call_.owner.name, " differs from stock: ", found->difference,
                 ". The call: ", call_.text());
    }
    tell({.variant = variant.c_str(),
          .difference = found ? found->difference.c_str() : nullptr,
          .ties_differ = found && found->ties_differ,
          .taken = taken,
          .saved = check_ && is_timed_again_ && call_.verdict == Verdict::ours
                       ? time_saved(*check_, taken, [this] { wait(); })
                       : std::nullopt});
  }

 private:
  void prepare_check() {
    try {
      check_.emplace(call_);
    } catch (const c10::Error& error) {
      if (!is_out_of_memory(error)) throw;
    }
  }

  void wait() const {
    if (settings.times) detail::wait_for(device_, stream_);
  }

  /// Adds the call's own details to the observation, and passes it on.
  void tell(Observation seen) {
    if (observer == nullptr) return;
    const std::string shapes = call_.shapes();
    const std::string text = call_.text();
    seen.name = call_.owner.name.c_str();
    seen.verdict = kVerdictNames.at(static_cast<int>(call_.verdict));
    seen.device = call_.device().is_cuda() ? "cuda" : "cpu";
    seen.shapes = shapes.c_str();
    seen.text = text.c_str();
    seen.threads = Loans(at::kCPU).context().threads;
    seen.likeness = likeness_;
    seen.overhead = stopwatch_.take_overhead();
    tell_observer(seen);
  }

  Stopwatch stopwatch_;
  const Call& call_;
  bool is_ours_;
  Device device_;  ///< The one to wait for.
  void* stream_ = nullptr;
  std::optional<Check> check_;
  bool is_checked_ = false;
  bool is_timed_again_ = false;
  std::uint64_t likeness_ = 0;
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

void rehearse_on_stock(const Call& call) { Check(call).run_again(); }

}  // namespace gemcut::torch_adapter
