// Tells a Python function of each call.
#pragma once

#include <c10/util/python_stub.h>

#include <atomic>
#include <memory>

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

/// `format` describes the arguments, as for `Py_BuildValue`.
template <class... Arguments>
void tell_observer(const char* format, Arguments... arguments) {
  PyObject* const function = observer;
  if (function == nullptr) return;
  const int state = PyGILState_Ensure();
  PyObject* const result = PyObject_CallFunction(function, format, arguments...);
  if (result == nullptr) raise_in_program();
  Py_DecRef(result);
  PyGILState_Release(state);
}

}  // namespace gemcut::torch_adapter
