#include "cuda/gpu.h"

#include <cuda.h>
#include <dlfcn.h>

#include <mutex>
#include <vector>

#include "cuda/intrinsics.cuh"
#include "cuda/queue.cuh"

namespace gemcut::cuda {
namespace {

__global__ void probe_kernel() {}

/// The runtime has loaded the driver by the time that any GPU is used.
template <class Function>
Function* from_driver(const char* name) {
  return reinterpret_cast<Function*>(dlsym(dlopen("libcuda.so.1", RTLD_LAZY), name));
}

/// Small GPUs, and slices of large ones, have room for fewer blocks in a cluster.
bool takes_largest_clusters(const Gpu& gpu) {
  check(cudaFuncSetAttribute(probe_kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             static_cast<int>(gpu.shared_bytes)));
  const cudaLaunchConfig_t config{.gridDim = kMaxClusterBlocks,
                                  .blockDim = kMaxBlockThreads,
                                  .dynamicSmemBytes = gpu.shared_bytes};
  int most = 0;
  check(cudaOccupancyMaxPotentialClusterSize(&most, probe_kernel, &config));
  return most >= kMaxClusterBlocks;
}

void probe(int index, Gpu& gpu) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, index));
  gpu.name = std::string(properties.name) + " (sm_" +
             std::to_string(10 * properties.major + properties.minor) + ")";
  gpu.multiprocessors = properties.multiProcessorCount;
  gpu.shared_bytes = properties.sharedMemPerBlockOptin - kStaticSharedBytes;

  // Fails if the build has no code for this chip.
  const CurrentDevice current(index);
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, probe_kernel));
  gpu.overlaps_launches = attributes.ptxVersion >= 90;
  gpu.has_clusters =
      attributes.ptxVersion >= 90 && properties.clusterLaunch != 0 && takes_largest_clusters(gpu);
}

struct Registry {
  struct Entry {
    std::once_flag probed;
    Gpu gpu;
  };

  Registry() {
    int count = 0;
    const cudaError_t status = cudaGetDeviceCount(&count);
    entries = std::vector<Entry>(status == cudaSuccess ? count : 0);
    missing.obstacle = status == cudaSuccess ? "there is no such GPU" : cudaGetErrorString(status);
  }

  std::vector<Entry> entries;
  Gpu missing;
};

Registry& registry() {
  static auto* const instance = new Registry;  // Never destroyed: threads may outlive main.
  return *instance;
}

}  // namespace

bool has_context() {
  static auto* const get_current = from_driver<decltype(cuCtxGetCurrent)>("cuCtxGetCurrent");
  CUcontext context = nullptr;
  return get_current != nullptr && get_current(&context) == CUDA_SUCCESS && context != nullptr;
}

void leave_context() {
  static auto* const set_current = from_driver<decltype(cuCtxSetCurrent)>("cuCtxSetCurrent");
  set_current(nullptr);
}

int Gpu::count() { return static_cast<int>(registry().entries.size()); }

const Gpu& Gpu::at(int index) {
  if (index < 0 || index >= count()) return registry().missing;
  Registry::Entry& entry = registry().entries[index];
  std::call_once(entry.probed, [&] {
    try {
      probe(index, entry.gpu);
    } catch (const Error& error) {
      entry.gpu.obstacle = error.what();
    }
  });
  return entry.gpu;
}

}  // namespace gemcut::cuda
