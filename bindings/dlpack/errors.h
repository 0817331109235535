// Python's exceptions for bad arguments, as "<function>: <complaint>".
#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <string_view>

#include "gemcut/error.h"

namespace gemcut::dlpack {

namespace nb = nanobind;

/// Both a ValueError and an IndexError, as NumPy's is. Set when the module is imported.
inline nb::handle axis_error;

[[noreturn]] inline void fail(nb::handle type, std::string_view op, const std::string& complaint) {
  PyErr_SetString(type.ptr(), (std::string(op) + ": " + complaint).c_str());
  throw nb::python_error();
}

inline std::string text_of(nb::handle object) { return nb::str(object).c_str(); }

inline void translate_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    PyErr_SetString(
        error.kind() == Error::Kind::device_failure ? PyExc_RuntimeError : PyExc_ValueError,
        error.what());
  }
}

}  // namespace gemcut::dlpack
