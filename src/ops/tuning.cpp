// What the tuner needs of each back end, and the C functions through which Python steers it.

#include "gemcut/detail/tuning.h"

#include <cstring>
#include <exception>

#include "core/cache_folder.h"
#include "core/scratch.h"
#include "core/tuning_file.h"
#include "cpu/isa.h"
#include "cuda/gpu.h"
#include "cuda/memory.h"
#include "cuda/streams.h"
#include "gemcut/detail/streams.h"
#include "ops/devices.h"

namespace gemcut {

std::string detail::device_name([[maybe_unused]] Device device) {
  if constexpr (kHasCuda) {
    if (device.kind == Device::Kind::cuda) return cuda::Gpu::at(device.index).name;
  }
  return cpu::describe_processor();
}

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

void with_zeroed_scratch(Device device, std::size_t bytes, const Context& context,
                         const std::function<void(std::byte*)>& use) {
  DeviceAllocator allocator(device, context);
  std::byte* block = nullptr;
  const Scratch scratch(allocator, [&](Scratch::Cutter& cutter) {
    block = cutter.take<std::byte>(static_cast<std::int64_t>(bytes));
  });
  if (device.kind == Device::Kind::cpu) {
    std::memset(block, 0, bytes);
  } else if constexpr (kHasCuda) {
    cuda::clear(block, bytes, device.index, context);
  }
  use(block);
}

extern "C" {

GEMCUT_API void gemcut_locate(void (*report)(const char* topic, const char* text)) {
  try {
    report("cache folder", cache_folder().c_str());
    report("tuning file", TuningFile::path().c_str());
  } catch (const std::exception& error) {
    report("error", error.what());
  }
}

GEMCUT_API void gemcut_set_autotuning(int autotuning) {
  detail::set_autotuning(static_cast<detail::Autotuning>(autotuning));
}

GEMCUT_API void gemcut_take_contests(void (*begin)(const char* shape_class, const char* winner,
                                                   bool is_saved),
                                     void (*lap)(const char* variant, double seconds)) {
  for (const detail::Contest& contest : detail::take_contests()) {
    begin(contest.shape_class.c_str(), std::string(contest.winner).c_str(), contest.is_saved);
    for (const auto& [variant, seconds] : contest.laps) lap(std::string(variant).c_str(), seconds);
  }
}

}  // extern "C"
}  // namespace gemcut
