// Whether a layer is still the one that was recognised, which gemcut/_models asks for every layer
// and token. Weights may have just swept the caches, so it reads as few objects as it can.
#pragma once

#include <vector>

#include "errors.h"

namespace gemcut::dlpack::models_family {

/// An object or a dict, and a snapshot of it from gemcut/_models/guards.py.
struct Comparison {
  nb::handle owner;
  nb::handle snapshot;
  nb::object entries;
};

/// Compares one level, and lists what is nested in it.
inline bool entries_match(const Comparison& own, std::vector<Comparison>& nested) {
  const Py_ssize_t count = PyTuple_Size(own.snapshot.ptr()) - 1;
  if (PyDict_Size(own.entries.ptr()) != count) return false;
  Py_ssize_t position = 0;
  PyObject* value = nullptr;
  for (Py_ssize_t i = 1; i <= count; ++i) {
    if (PyDict_Next(own.entries.ptr(), &position, nullptr, &value) == 0) return false;
    const nb::handle expected = PyTuple_GetItem(own.snapshot.ptr(), i);
    if (expected.is(value) || expected.is(Py_Ellipsis)) continue;
    if (PyFrozenSet_CheckExact(expected.ptr()) != 0 && PyUnicode_CheckExact(value) != 0 &&
        PySet_Contains(expected.ptr(), value) == 1)
      continue;
    __builtin_prefetch(value);
    __builtin_prefetch(expected.ptr());
    nested.push_back({value, expected});
  }
  return true;
}

/// It goes level by level, so that the cache misses of a level overlap.
inline bool matches(nb::handle root, const nb::tuple& snapshot) {
  constexpr int kRoom = 128;
  std::vector<Comparison> level;
  std::vector<Comparison> next;
  level.reserve(kRoom);
  next.reserve(kRoom);
  for (level.push_back({root, snapshot}); !level.empty(); std::swap(level, next), next.clear()) {
    for (Comparison& own : level) {
      if (!own.snapshot.type().is(snapshot.type()) ||
          !own.owner.type().is(PyTuple_GetItem(own.snapshot.ptr(), 0)))
        return false;
      own.entries = PyDict_Check(own.owner.ptr()) != 0
                        ? nb::borrow(own.owner)
                        : nb::steal(PyObject_GenericGetDict(own.owner.ptr(), nullptr));
      if (!own.entries.is_valid()) throw nb::python_error();
    }
    for (const Comparison& own : level) {
      Py_ssize_t position = 0;
      PyDict_Next(own.entries.ptr(), &position, nullptr, nullptr);  // Only to fetch its table.
    }
    for (const Comparison& own : level) {
      if (!entries_match(own, next)) return false;
    }
  }
  return true;
}

/// For an owner, a name and a value in turn, whether each attribute is still that very object.
inline bool still_hold(const nb::tuple& facts) {
  for (std::size_t i = 0; i + 2 < facts.size(); i += 3) {
    const auto at = [&](std::size_t offset) {
      return nb::handle(PyTuple_GetItem(facts.ptr(), static_cast<Py_ssize_t>(i + offset)));
    };
    if (!nb::getattr(at(0), at(1), nb::ellipsis()).is(at(2))) return false;
  }
  return true;
}

}  // namespace gemcut::dlpack::models_family
