// gemcut._arrays.native: the operators for any array that supports DLPack. One translation unit,
// with a header for each family.

#include <pthread.h>

#include "extrema.h"
#include "fused.h"
#include "models.h"
#include "random.h"
#include "sample.h"
#include "select.h"
#include "sets.h"
#include "sort.h"
#include "triangle.h"

namespace gemcut::dlpack {
namespace {

void set_num_threads(int count) {
  if (count < 1 || count > kMaxThreads) {
    fail(PyExc_ValueError, "set_num_threads", "count must be in [1, 1024]");
  }
  thread_count = count;
}

void define_all(nb::module_& module) {
  pthread_atfork(nullptr, nullptr, [] { is_forked_child = true; });
  module.def(
      "_observe",
      [](nb::handle function) { observer = function.is_none() ? nb::handle() : function; },
      "function"_a.none());
  axis_error = result_type("AxisError");
  nb::register_exception_translator(translate_error);
  module.def("set_num_threads", set_num_threads, "count"_a,
             "Sets the most threads that a call uses. PyTorch's tensors use PyTorch's instead.");
  module.def(
      "get_num_threads", [] { return thread_count.load(); }, "The most threads that a call uses.");
  extrema_family::define_in(module);
  fused_family::define_in(module);
  models_family::define_in(module);
  random_family::define_in(module);
  sample_family::define_in(module);
  select_family::define_in(module);
  sets_family::define_in(module);
  sort_family::define_in(module);
  triangle_family::define_in(module);
}

}  // namespace
}  // namespace gemcut::dlpack

// NOLINTNEXTLINE(performance-unnecessary-value-param): nanobind's macro decides.
NB_MODULE(native, module) { gemcut::dlpack::define_all(module); }
