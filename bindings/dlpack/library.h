// An array's library, as gemcut/_arrays/libraries.py describes it, with what every call needs at
// hand.
#pragma once

#include <cstdint>
#include <map>

#include "exchange.h"
#include "gemcut/context.h"

namespace gemcut::dlpack {

/// The attributes have the meanings that the Python class gives them.
class Library : public Executor {
 public:
  /// Null if the object is no DLPack array.
  static Library* of(nb::handle object) {
    // Types and libraries are never freed: a type's address must not come to mean another.
    static auto& by_type = *new std::map<PyObject*, Library*>;
    static auto& by_description = *new std::map<PyObject*, Library*>;
    const nb::handle type = object.type();
    if (const auto known = by_type.find(type.ptr()); known != by_type.end()) return known->second;
    if (!nb::hasattr(type, "__dlpack__")) return nullptr;

    const nb::object found = nb::module_::import_("gemcut._arrays.libraries").attr("of")(object);
    if (found.is_none()) return nullptr;
    if (!by_description.contains(found.ptr())) by_description[found.ptr()] = new Library(found);
    return by_type[type.inc_ref().ptr()] = by_description[found.ptr()];
  }

  /// The library of results that follow no argument.
  static Library& numpy() {
    static Library* library = nullptr;
    if (library == nullptr) library = of(nb::module_::import_("numpy").attr("empty")(0));
    return *library;
  }

  void parallel_for(std::int64_t count, Task task, void* state) override {
    if (parallel_for_(0, count, 1, task, state) != 0)
      throw std::runtime_error("a parallel step failed");
  }

  [[nodiscard]] bool lends_threads() const { return parallel_for_ != nullptr; }

  nb::object description;
  const Exchange* exchange;
  nb::object host_empty;
  nb::object int64;
  nb::object is_negated;
  nb::object needs_gradient;
  nb::object thread_count;

 private:
  using ParallelFor = std::int32_t (*)(std::int64_t begin, std::int64_t end, std::int64_t grain,
                                       Task task, void* state);

  explicit Library(const nb::object& found)
      : description(found),
        exchange(Exchange::in(found.attr("exchange"))),
        host_empty(found.attr("host_empty")),
        int64(found.attr("dtype")("int64")),
        is_negated(found.attr("is_negated")),
        needs_gradient(found.attr("needs_gradient")),
        thread_count(found.attr("thread_count")),
        parallel_for_(reinterpret_cast<ParallelFor>(
            PyLong_AsVoidPtr(nb::object(found.attr("parallel_for")).ptr()))) {}

  ParallelFor parallel_for_;
};

}  // namespace gemcut::dlpack
