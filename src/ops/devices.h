// What operators need of whichever back end a call is for.
#pragma once

#include <string_view>

#include "core/variant.h"
#include "gemcut/context.h"
#include "gemcut/view.h"

namespace gemcut {

/// Throws `unsupported`, with the cause, unless this build has kernels that run on `device`.
void require_device(std::string_view op, Device device);

/// Scratch on a device: from the context's allocator, or else from the back end's own.
class DeviceAllocator final : public Allocator {
 public:
  DeviceAllocator(Device device, const Context& context) : device_(device), context_(context) {}

  void* allocate(std::size_t bytes) override;
  void deallocate(void* block, std::size_t bytes) noexcept override;

 private:
  Device device_;
  const Context& context_;
};

}  // namespace gemcut
