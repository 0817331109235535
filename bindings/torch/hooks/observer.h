// Tells a Python function of each call.
#pragma once

#include <c10/util/python_stub.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>

// From Python's stable ABI. Declaring them spares users Python's headers.
extern "C" {
int PyGILState_Ensure();
void PyGILState_Release(int state);
PyObject* PyObject_CallFunction(PyObject* function, const char* format, ...);
void Py_DecRef(PyObject* object);
void PyErr_Fetch(PyObject** type, PyObject** value, PyObject** traceback);
void PyErr_Restore(PyObject* type, PyObject* value, PyObject* traceback);
int Py_AddPendingCall(int (*function)(void*), void* argument);
}

namespace gemcut::torch_adapter {

/// Python keeps it alive.
inline std::atomic<PyObject*> observer = nullptr;

/// Signal handlers run inside the observer, so what it raises, such as Ctrl-C's exception, must
/// reach the program. A ctypes callback would drop it.
inline void raise_in_program() {
  struct Raised {
    PyObject* type = nullptr;
    PyObject* value = nullptr;
    PyObject* traceback = nullptr;
  };
  auto raised = std::make_unique<Raised>();
  PyErr_Fetch(&raised->type, &raised->value, &raised->traceback);
  Py_AddPendingCall(
      [](void* pending) {
        const std::unique_ptr<Raised> error(static_cast<Raised*>(pending));
        PyErr_Restore(error->type, error->value, error->traceback);
        return -1;
      },
      raised.release());
}

/// The fields of `Call`, and then of `Tally`, in python/gemcut/_report/journal.py.
struct Observation {
  const char* name = "";
  const char* verdict = "";
  const char* variant = "";
  const char* device = "";
  const char* shapes = "";
  const char* text = "";
  int threads = 0;
  const char* difference = nullptr;
  bool ties_differ = false;
  std::uint64_t likeness = 0;
  std::chrono::nanoseconds taken{};
  std::chrono::nanoseconds overhead{};
  std::optional<std::chrono::nanoseconds> saved = std::nullopt;
};

inline void tell_observer(const Observation& seen) {
  PyObject* const function = observer;
  if (function == nullptr) return;
  const auto count = [](std::chrono::nanoseconds time) {
    return static_cast<long long>(time.count());
  };
  const int state = PyGILState_Ensure();
  PyObject* const result = PyObject_CallFunction(
      function, "(ssssssiziK)(iLLiL)", seen.name, seen.verdict, seen.variant, seen.device,
      seen.shapes, seen.text, seen.threads, seen.difference, static_cast<int>(seen.ties_differ),
      static_cast<unsigned long long>(seen.likeness), 1, count(seen.taken), count(seen.overhead),
      static_cast<int>(seen.saved.has_value()),
      count(seen.saved.value_or(std::chrono::nanoseconds())));
  if (result == nullptr) raise_in_program();
  Py_DecRef(result);
  PyGILState_Release(state);
}

}  // namespace gemcut::torch_adapter
