#include "stock.h"

#include <dlfcn.h>

#include <string>
#include <string_view>

namespace gemcut::torch_adapter {
namespace {

/// Looked up by its mangled name, because the headers that declare it come and go between versions,
/// and the adapter doesn't link to the CUDA library. Null if there is none.
AnyFunction find_atens(const c10::OperatorHandle& handle, bool is_cuda, std::string_view mangled) {
  const auto counted = [](const std::string& word) { return std::to_string(word.size()) + word; };
  const std::string name = handle.operator_name().name.substr(std::string_view("aten::").size());
  mangled.remove_prefix(mangled.find("IJ") + 2);
  mangled.remove_suffix(std::string_view("EEE").size());
  void* const library =
      dlopen(is_cuda ? "libtorch_cuda.so" : "libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
  // In the order that the dispatcher prefers them.
  for (const char* const space :
       {is_cuda ? "cuda" : "cpu", "compositeexplicitautogradnonfunctional",
        "compositeexplicitautograd", "compositeimplicitautograd"}) {
    for (const char* const suffix : {"", "_outf", "_symint", "_symint_outf"}) {
      const std::string symbol =
          "_ZN2at" + counted(space) + counted(name + suffix) + "E" + std::string(mangled);
      if (void* const found = dlsym(library, symbol.c_str()))
        return reinterpret_cast<AnyFunction>(found);
    }
  }
  return nullptr;
}

}  // namespace

Stock::Stock(const c10::OperatorHandle& handle, c10::DispatchKey key, const char* mangled_arguments)
    : captured_(handle.getComputedKernelForDispatchKey(key)),
      atens_(find_atens(handle, key == c10::DispatchKey::CUDA, mangled_arguments)),
      function_(captured_.debug().find("aten/src/ATen/Register") != std::string::npos ? atens_
                                                                                      : nullptr) {}

bool Stock::call_boxed(c10::DispatchKeySet keys, c10::Stack& stack) const {
  try {
    captured_.callBoxed(captured_.opHandle(), keys, &stack);
    return true;
  } catch (const c10::Error& error) {
    if (error.msg().find("has been invalidated " + captured_.debug()) == std::string::npos) throw;
  }
  TORCH_CHECK(atens_ != nullptr, "gemcut: the ", captured_.opHandle().operator_name(),
              " kernel that another library had registered is gone. Call gemcut.enable() before "
              "that library registers its kernels.");
  function_ = atens_;
  return false;
}

}  // namespace gemcut::torch_adapter
