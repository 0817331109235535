// Times every operator that the program itself calls, hooked or not, for a profile.

#include <ATen/record_function.h>

#include <exception>

#include "gemcut/detail/streams.h"
#include "loans.h"
#include "observer.h"
#include "stopwatch.h"

namespace gemcut::torch_adapter {
namespace {

struct Timing : at::ObserverContext {
  Stopwatch stopwatch;
  int exceptions = std::uncaught_exceptions();
  std::optional<at::Device> gpu;

  void look_for_gpu(const auto& values) {
    for (const c10::IValue& value : values) {
      const bool is_list = value.isTensorList() && !value.toListRef().empty();
      const c10::IValue& first = is_list ? value.toListRef().front() : value;
      if (first.isTensor() && first.toTensor().defined() && first.toTensor().is_cuda() &&
          !first.toTensor().key_set().has(c10::DispatchKey::Python)) {
        gpu = first.toTensor().device();
      }
    }
  }

  void wait() const {
    if (!gpu || !can_run_on(*gpu)) return;
    const Device device = Device::cuda(gpu->index());
    void* const stream = Loans(*gpu).context().stream;
    if (detail::can_wait_for(device, stream)) detail::wait_for(device, stream);
  }
};

std::unique_ptr<at::ObserverContext> begin_operator(const at::RecordFunction& call) {
  // Other records span Python or autograd, and the array module tells of `gemcut::sample` itself.
  if (!call.operator_name() || std::string_view(call.name()).starts_with("gemcut::") ||
      this_thread.caller == Caller::gemcut)
    return nullptr;
  auto timing = std::make_unique<Timing>();
  timing->look_for_gpu(call.inputs());
  timing->wait();  // For kernels that no operator launched, such as a compiled function's.
  at::enableRecordFunction(false);  // Watching its parts would lengthen a tiny call severalfold.
  timing->stopwatch.start();
  return timing;
}

void end_operator(const at::RecordFunction& call, at::ObserverContext* context) {
  if (context == nullptr) return;
  auto& timing = *static_cast<Timing*>(context);
  at::enableRecordFunction(true);
  if (std::uncaught_exceptions() > timing.exceptions) return;
  timing.look_for_gpu(call.outputs());
  timing.wait();
  const Nanoseconds taken = timing.stopwatch.stop();
  // If a hook has already reported this operator, the remaining time is mostly dispatch.
  const bool is_around = timing.stopwatch.inner() > taken;
  tell_observer({.name = call.name(),
                 .verdict = is_around ? "around" : "uncovered",
                 .device = timing.gpu ? "cuda" : "cpu",
                 .taken = taken,
                 .overhead = timing.stopwatch.take_overhead()});
}

}  // namespace

extern "C" GEMCUT_API void gemcut_profile(bool is_on) {
  static at::CallbackHandle handle;
  if (settings.profiles.exchange(is_on) == is_on) return;
  if (!is_on) return at::removeCallback(handle);
  handle = at::addGlobalCallback(at::RecordFunctionCallback(begin_operator, end_operator)
                                     .needsInputs(true)
                                     .needsOutputs(true)
                                     .scopes({at::RecordScope::FUNCTION}));
}

}  // namespace gemcut::torch_adapter
