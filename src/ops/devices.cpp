#include "ops/devices.h"

#include <string>

#include "cpu/workers.h"
#include "cuda/gpu.h"
#include "cuda/memory.h"
#include "gemcut/detail/machine.h"

namespace gemcut {
namespace {

/// Why the device can't be used, or nothing.
std::string_view obstacle(Device device) {
  if (device.kind == Device::Kind::cpu) return {};
  if constexpr (kHasCuda) {
    return cuda::Gpu::at(device.index).obstacle;
  } else {
    return "gemcut was built without CUDA";
  }
}

}  // namespace

bool detail::can_run_on(Device device) { return obstacle(device).empty(); }

bool detail::has_clusters(Device device) {
  if constexpr (kHasCuda) {
    if (device.kind == Device::Kind::cuda) return cuda::Gpu::at(device.index).has_clusters;
  }
  return false;
}

void require_device(std::string_view op, Device device) {
  const std::string_view cause = obstacle(device);
  if (cause.empty()) return;
  throw Error(Error::Kind::unsupported, std::string(op) + ": can't use GPU " +
                                            std::to_string(device.index) + ": " +
                                            std::string(cause));
}

void* DeviceAllocator::allocate(std::size_t bytes) {
  if constexpr (kHasCuda) {
    if (device_.kind == Device::Kind::cuda) return cuda::allocate(bytes, device_.index, context_);
  }
  return cpu::Workers(context_).allocator().allocate(bytes);
}

void DeviceAllocator::deallocate(void* block, std::size_t bytes) noexcept {
  if constexpr (kHasCuda) {
    if (device_.kind == Device::Kind::cuda) return cuda::deallocate(block, bytes, context_);
  }
  cpu::Workers(context_).allocator().deallocate(block, bytes);
}

}  // namespace gemcut
