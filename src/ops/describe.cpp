// What `gemcut info` prints about the library. A C function, so that Python can call it.

#include <exception>
#include <string>

#include "cpu/isa.h"
#include "cuda/gpu.h"
#include "gemcut/detail/machine.h"
#include "ops/devices.h"

namespace gemcut {
namespace {

using Report = void (*)(const char* topic, const char* text);

void describe_gpus(Report report) {
  if constexpr (kHasCuda) {
    if (cuda::Gpu::count() == 0) report("GPU", ("none: " + cuda::Gpu::at(0).obstacle).c_str());
    for (int index = 0; index < cuda::Gpu::count(); ++index) {
      const cuda::Gpu& gpu = cuda::Gpu::at(index);
      const std::string state = gpu.obstacle.empty() ? "" : ", left to stock: " + gpu.obstacle;
      report(("GPU " + std::to_string(index)).c_str(), (gpu.name + state).c_str());
    }
  } else {
    report("GPU", "none: built without CUDA");
  }
}

}  // namespace

extern "C" GEMCUT_API const char* const gemcut_families = GEMCUT_FAMILIES;

extern "C" GEMCUT_API void gemcut_describe(Report report) {
  try {
    report("CPU kernels", cpu::describe_build().c_str());
    report("CUDA kernels", GEMCUT_CUDA_BUILD);
    report("instruction set", std::string(detail::name_of(detail::active_isa())).c_str());
    describe_gpus(report);
  } catch (const std::exception& error) {
    report("error", error.what());
  }
}

}  // namespace gemcut
