// The adapter's one translation unit, compiled on the user's machine for the installed PyTorch,
// and the C functions through which Python drives it.

#include <pthread.h>

#include <exception>
#include <string_view>

#include "extrema.h"
#include "gemcut/detail/tuning.h"
#include "hook.h"
#include "random.h"
#include "select.h"
#include "sets.h"
#include "sort.h"
#include "triangle.h"

namespace gemcut::torch_adapter {
namespace {

const Registrar* registered = nullptr;  // Never freed, since that would remove the hooks.

}  // namespace

extern "C" {

/// Registers the hooks, all switched off. If that fails, calls `complain` and leaves PyTorch stock.
GEMCUT_API void gemcut_install(bool is_rocm, void (*complain)(const char* message)) {
  if (registered != nullptr) return;
  try {
    detail::active_isa();  // A bad setting should fail here, not in every operator.
    is_rocm_build = is_rocm;
    auto registrar = std::make_unique<Registrar>();
    sort_family::register_with(*registrar);
    select_family::register_with(*registrar);
    extrema_family::register_with(*registrar);
    triangle_family::register_with(*registrar);
    random_family::register_with(*registrar);
    sets_family::register_with(*registrar);
    registered = registrar.release();
    detail::set_warning_handler([](const char* message) { TORCH_WARN(message); });
    pthread_atfork(nullptr, nullptr, [] { is_forked_child = true; });
  } catch (const std::exception& error) {
    complain(error.what());
  }
}

GEMCUT_API void gemcut_switch(const char* name, bool is_on) {
  for (Operator* const op : registered->operators()) {
    if (std::string_view(name) == op->name) op->is_on = is_on;
  }
}

GEMCUT_API void gemcut_configure(bool is_strict, bool checks) {
  settings.is_strict = is_strict;
  settings.checks = checks;
}

/// A null function ends the observing.
GEMCUT_API void gemcut_observe(PyObject* function, bool times) {
  observer = function;
  settings.times = times;
}

GEMCUT_API void gemcut_report_counts(void (*report)(const char* op, const char* verdict,
                                                    std::uint64_t count)) {
  for (const Operator* const op : registered->operators()) {
    for (std::size_t i = 0; i < kVerdictNames.size(); ++i) {
      report(op->name, kVerdictNames.at(i), op->counts.at(i));
    }
  }
}

}  // extern "C"
}  // namespace gemcut::torch_adapter
