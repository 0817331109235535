#include "cuda/gpu.h"

#include <mutex>
#include <vector>

#include "cuda/queue.cuh"

namespace gemcut::cuda {
namespace {

__global__ void probe_kernel() {}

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
  gpu.has_clusters = attributes.ptxVersion >= 90 && properties.clusterLaunch != 0;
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
