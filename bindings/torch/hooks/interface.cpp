// The C functions through which Python drives the adapter. It calls them under one lock. Those that
// can fail return the error's text, or null.

#include <pthread.h>

#include <exception>
#include <map>

#include "gemcut/detail/tuning.h"
#include "hook.h"
#include "loans.h"
#include "observer.h"
#include "stopwatch.h"

namespace gemcut::torch_adapter {
namespace {

const char* error_of(c10::function_ref<void()> step) {
  static auto* const text = new std::string;
  try {
    step();
    return nullptr;
  } catch (const std::exception& error) {
    return (*text = error.what()).c_str();
  }
}

}  // namespace

extern "C" {

GEMCUT_API const char* gemcut_install(bool is_rocm) {
  return error_of([&] {
    detail::active_isa();  // A bad setting should fail here, not in every operator.
    detail::is_forked();   // Its first call must not race a fork.
    is_rocm_build = is_rocm;
    detail::set_warning_handler([](const char* message) { TORCH_WARN(message); });
    pthread_atfork(nullptr, nullptr, [] { is_forked_child = true; });
  });
}

/// It starts switched off, and is never freed.
GEMCUT_API Operator* gemcut_new_operator(const char* name, bool serves_stock) {
  return new Operator{.name = name, .serves_stock = serves_stock};
}

GEMCUT_API const char* gemcut_hook(Operator* op, void (*bind_family)(Bindings&),
                                   const char* overload) {
  static auto* const families = new std::map<void (*)(Bindings&), Bindings>;
  return error_of([&] {
    const auto [family, is_new] = families->try_emplace(bind_family);
    if (is_new) bind_family(family->second);
    family->second.hook(overload, *op);
  });
}

GEMCUT_API void gemcut_switch(Operator* op, bool is_on) { op->is_on = is_on; }

GEMCUT_API void gemcut_configure(bool is_strict, bool is_invariant, bool checks) {
  settings.is_invariant = is_invariant;
  settings.is_strict = is_strict;
  settings.checks = checks;
}

GEMCUT_API void gemcut_take_small_calls(bool takes) { settings.takes_small_calls = takes; }

/// Marks this thread's calls as gemcut's own, so that they go to stock uncounted. Returns the
/// earlier setting.
GEMCUT_API bool gemcut_own_calls(bool are_own) {
  return std::exchange(this_thread.caller, are_own ? Caller::gemcut : Caller::program) ==
         Caller::gemcut;
}

/// A null function ends the observing.
GEMCUT_API void gemcut_observe(PyObject* function, bool times) {
  Stopwatch().take_overhead();  // What is left over was an earlier observer's.
  observer = function;
  settings.is_observed = function != nullptr;
  settings.times = times;
}

/// Null for a number past the last verdict.
GEMCUT_API const char* gemcut_verdict_name(std::size_t verdict) {
  return verdict < kVerdictNames.size() ? kVerdictNames.at(verdict) : nullptr;
}

GEMCUT_API void gemcut_read_counts(const Operator* op, std::uint64_t* counts) {
  std::ranges::copy(op->counts, counts);
}

GEMCUT_API void gemcut_reset_counts(Operator* op) { std::ranges::fill(op->counts, 0); }

}  // extern "C"
}  // namespace gemcut::torch_adapter
