#include "cuda/streams.h"
#include "gemcut/detail/streams.h"
#include "ops/devices.h"

namespace gemcut {

bool detail::can_wait_for([[maybe_unused]] Device device, [[maybe_unused]] void* stream) {
  if constexpr (kHasCuda) {
    if (device.kind == Device::Kind::cuda) return cuda::can_wait_for(device.index, stream);
  }
  return true;
}

void detail::wait_for([[maybe_unused]] Device device, [[maybe_unused]] void* stream) {
  if constexpr (kHasCuda) {
    if (device.kind == Device::Kind::cuda) cuda::wait_for(device.index, stream);
  }
}

}  // namespace gemcut
