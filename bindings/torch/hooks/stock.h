// The kernel that an overload had before our hook.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <atomic>

namespace at {
/// Its mangled name spells a list of argument types just as those of ATen's functions do.
template <class... Arguments>
struct GemcutArguments {};
}  // namespace at

namespace gemcut::torch_adapter {

using AnyFunction = void (*)();

/// The dispatcher lets a captured kernel be called only boxed, which takes a tenth of a tiny call,
/// and only until its library removes it. But ATen also exports its own kernels as functions, such
/// as `at::cpu::topk`, so those are called directly, also in place of a kernel that is gone.
class Stock {
 public:
  Stock(const c10::OperatorHandle& handle, c10::DispatchKey key, const char* mangled_arguments);

  /// A function with the overload's signature, or null if the kernel must be called boxed.
  [[nodiscard]] AnyFunction function() const { return function_.load(std::memory_order_relaxed); }

  /// False if the kernel is gone. There is then a `function()`.
  bool call_boxed(c10::DispatchKeySet keys, c10::Stack& stack) const;

 private:
  c10::SafeKernelFunction captured_;
  AnyFunction atens_;
  mutable std::atomic<AnyFunction> function_;
};

}  // namespace gemcut::torch_adapter
