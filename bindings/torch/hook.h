// Puts a kernel of ours in front of one ATen overload, with stock's kernel behind it.
//
// Hooks are never removed, because the dispatcher's table can't be changed safely while other
// threads call through it. An operator's switch decides instead.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include "loans.h"
#include "operator.h"
#include "watch.h"

namespace gemcut::torch_adapter {

template <class... Arguments>
c10::Stack boxed(const Arguments&... arguments) {
  c10::Stack stack;
  stack.reserve(sizeof...(arguments));
  (stack.emplace_back(arguments), ...);
  return stack;
}

/// The kernels that an overload had before our hook.
template <class Overload, class Schema = typename Overload::schema>
class Stock;

template <class Overload, class Result, class... Arguments>
class Stock<Overload, Result(Arguments...)> {
 public:
  static c10::OperatorHandle handle() {
    return c10::Dispatcher::singleton().findSchemaOrThrow(Overload::name, Overload::overload_name);
  }

  static void capture(c10::DispatchKey key) {
    kernels[key == c10::DispatchKey::CUDA] =
        new c10::SafeKernelFunction(handle().getComputedKernelForDispatchKey(key));
  }

  static const c10::SafeKernelFunction& kernel_for(bool is_cuda) { return *kernels[is_cuda]; }

  static Result call(bool is_cuda, c10::DispatchKeySet keys, Arguments... arguments) {
    const c10::SafeKernelFunction& kernel = kernel_for(is_cuda);
    c10::Stack stack = boxed(arguments...);
    try {
      kernel.callBoxed(kernel.opHandle(), keys, &stack);
    } catch (const c10::Error& error) {
      TORCH_CHECK(error.msg().find("has been invalidated") == std::string::npos, "gemcut: the ",
                  Overload::name,
                  " kernel that another library had registered is gone. Call gemcut.enable() "
                  "before that library registers its kernels.");
      throw;
    }
    return unbox(stack, std::tie(arguments...));
  }

 private:
  /// Results that are references are the last arguments, or in place the first.
  static Result unbox(c10::Stack& stack, const auto& arguments) {
    constexpr std::size_t kLast = sizeof...(Arguments) - 1;
    if constexpr (std::is_void_v<Result>) {
      return;
    } else if constexpr (std::is_same_v<Result, at::Tensor&>) {
      using Last = std::tuple_element_t<kLast, std::tuple<Arguments...>>;
      return std::get<(std::is_same_v<Last, at::Tensor&> ? kLast : 0)>(arguments);
    } else if constexpr (std::is_same_v<Result, std::tuple<at::Tensor&, at::Tensor&>>) {
      return {std::get<kLast - 1>(arguments), std::get<kLast>(arguments)};
    } else if constexpr (std::is_same_v<Result, at::Tensor>) {
      return std::move(stack[0]).toTensor();
    } else if constexpr (std::tuple_size_v<Result> == 3) {
      return {stack[0].toTensor(), stack[1].toTensor(), stack[2].toTensor()};
    } else {
      return {std::move(stack[0]).toTensor(), std::move(stack[1]).toTensor()};
    }
  }

  /// For CPU and CUDA. Never freed, since operators may run while the process exits.
  static inline const c10::SafeKernelFunction* kernels[2];
};

/// `Kernel::judge(arguments...)` gives a verdict and changes nothing; `Kernel::run` does the call.
/// Where stock leaves ties open, `Kernel::ties(arguments...)` says which.
template <class Overload, Operator& Owner, class Kernel, class Schema = typename Overload::schema>
struct Hook;

template <class Overload, Operator& Owner, class Kernel, class Result, class... Arguments>
struct Hook<Overload, Owner, Kernel, Result(Arguments...)> {
  // NOLINTNEXTLINE(performance-unnecessary-value-param): the schema decides.
  static Result on_device(c10::DispatchKeySet keys, Arguments... arguments) {
    Operator& owner = composite_in_progress != nullptr ? *composite_in_progress : Owner;
    const bool is_cuda = keys.has_backend(c10::BackendComponent::CUDABit);
    if (owner.is_on.load(std::memory_order_relaxed) && !is_inside_stock) {
      return carry_out(Kernel::judge(arguments...), owner, is_cuda, keys, arguments...);
    }
    const Scoped inside(is_inside_stock, true);
    return Stock<Overload>::call(is_cuda, keys, arguments...);
  }

  /// A composite's own kernel is a short cut for plain tensors. For the rest, and for all when it
  /// is `void`, stock takes the operator apart, so autograd and subclasses see what they always
  /// did.
  static Result as_composite(c10::DispatchKeySet keys, Arguments... arguments) {
    if constexpr (!std::is_void_v<Kernel>) {
      if (Owner.is_on.load(std::memory_order_relaxed) && !is_inside_stock) {
        const Verdict verdict = Kernel::judge(arguments...);
        if (verdict != Verdict::layout) return carry_out(verdict, Owner, false, keys, arguments...);
      }
    }
    const Scoped in_progress(composite_in_progress, &Owner);
    return Stock<Overload>::call(false, keys, arguments...);
  }

 private:
  static Result carry_out(Verdict verdict, Operator& owner, bool is_cuda, c10::DispatchKeySet keys,
                          const Arguments&... arguments) {
    Ties ties = Ties::fixed;
    if constexpr (requires { Kernel::ties(arguments...); }) ties = Kernel::ties(arguments...);
    if (verdict == Verdict::ours && ties != Ties::fixed && settings.is_strict)
      verdict = Verdict::strict;
    owner.count(verdict);
    const auto run = [&]() -> Result {
      if (verdict == Verdict::ours) return Kernel::run(arguments...);
      const Scoped inside(is_inside_stock, true);
      return Stock<Overload>::call(is_cuda, keys, arguments...);
    };
    if (!is_watched()) return run();
    return run_watched<Result>({.owner = owner,
                                .verdict = verdict,
                                .ties = ties,
                                .stock = Stock<Overload>::kernel_for(is_cuda),
                                .keys = keys,
                                .arguments = boxed(arguments...)},
                               run);
  }
};

class Registrar {
 public:
  [[nodiscard]] const std::set<Operator*>& operators() const { return operators_; }

  template <class Overload, Operator& Owner, class Kernel>
  void on_devices() {
    operators_.insert(&Owner);
    for (const c10::DispatchKey key : {c10::DispatchKey::CPU, c10::DispatchKey::CUDA}) {
      if (key == c10::DispatchKey::CUDA && !torch_has_cuda()) continue;
      Stock<Overload>::capture(key);
      add<Overload>(key, TORCH_FN((Hook<Overload, Owner, Kernel>::on_device)));
    }
  }

  template <class Overload, Operator& Owner, class Kernel = void>
  void as_composite() {
    operators_.insert(&Owner);
    constexpr auto kKey = c10::DispatchKey::CompositeImplicitAutograd;
    // The composite kernel can be reached only as the CPU's. If the CPU has another, leave it be.
    const c10::OperatorHandle handle = Stock<Overload>::handle();
    if (!handle.hasKernelForDispatchKey(kKey) ||
        handle.hasKernelForDispatchKey(c10::DispatchKey::CPU)) {
      return;
    }
    Stock<Overload>::capture(c10::DispatchKey::CPU);
    add<Overload>(kKey, TORCH_FN((Hook<Overload, Owner, Kernel>::as_composite)));
  }

 private:
  /// PyTorch warns of an override once per process. Dropping ours under `WarnAlways` leaves that
  /// one warning for an override of the user's.
  class OverrideWarningFilter : public c10::WarningHandler {
   public:
    void process(const c10::Warning& warning) override {
      if (warning.msg().find("Overriding a previously registered kernel") == std::string::npos) {
        next_->process(warning);
      }
    }

   private:
    c10::WarningHandler* next_ = c10::WarningUtils::get_warning_handler();
  };

  template <class Overload, class Function>
  void add(c10::DispatchKey key, Function function) {
    std::string name = Overload::name;
    if (!std::string_view(Overload::overload_name).empty()) {
      name.append(".").append(Overload::overload_name);
    }
    OverrideWarningFilter filter;
    const c10::WarningUtils::WarningHandlerGuard filtering(&filter);
    const c10::WarningUtils::WarnAlways always;
    library_.impl(name.c_str(), torch::dispatch(key, function));
  }

  std::set<Operator*> operators_;
  torch::Library library_{torch::Library::IMPL, "aten", std::nullopt, __FILE__, __LINE__};
};

}  // namespace gemcut::torch_adapter
