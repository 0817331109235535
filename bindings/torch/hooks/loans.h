// Lends PyTorch's threads, allocators and current stream to a call.
#pragma once

#include <ATen/Parallel.h>
#include <ATen/core/Tensor.h>
#include <c10/core/CPUAllocator.h>
#include <dlfcn.h>
#include <torch/csrc/stable/c/shim.h>

#include <algorithm>

#include "gemcut/context.h"
#include "gemcut/detail/machine.h"
#include "gemcut/detail/threads.h"
#include "tensors.h"

namespace gemcut::torch_adapter {

using StreamGetter = int (*)(std::int32_t device, void** stream);

/// Found at run time, so that the adapter compiles with no CUDA header. Null in CPU builds.
inline StreamGetter stream_getter() {
  static const auto getter = []() -> StreamGetter {
    void* const library = dlopen("libtorch_cuda.so", RTLD_LAZY | RTLD_NOLOAD);
    if (library == nullptr) return nullptr;
    return reinterpret_cast<StreamGetter>(dlsym(library, "aoti_torch_get_current_cuda_stream"));
  }();
  return getter;
}

/// PyTorch's builds for AMD's GPUs call them `cuda` too.
inline bool is_rocm_build = false;

inline bool torch_has_cuda() { return !is_rocm_build && stream_getter() != nullptr; }

inline bool can_run_on(at::Device device) {
  return !device.is_cuda() ||
         (torch_has_cuda() && detail::can_run_on(Device::cuda(device.index())));
}

/// Whether this process was forked after the adapter was installed. Such a worker usually has
/// siblings, so it takes one thread.
inline bool is_forked_child = false;

class Loans : Allocator, Executor {
 public:
  explicit Loans(at::Device device)
      : device_(device), context_{.allocator = this, .executor = this} {
    if (device.is_cuda()) {
      TORCH_CHECK(stream_getter()(device.index(), &context_.stream) == 0,
                  "gemcut: could not get the current CUDA stream");
    } else {
      if (detail::is_forked()) context_.executor = &detail::thread_pool();
      context_.threads = is_forked_child || at::in_parallel_region() ? 1 : at::get_num_threads();
    }
  }
  Loans(const Loans&) = delete;
  Loans& operator=(const Loans&) = delete;

  [[nodiscard]] const Context& context() const { return context_; }

 private:
  void* allocate(std::size_t bytes) override {
    if (device_.is_cuda()) {
      const auto size = static_cast<std::int64_t>(bytes);
      return cuda_blocks_.emplace_back(new_tensor({size}, {1}, at::kByte, device_)).data_ptr();
    }
    void* const block = host_allocator_.raw_allocate(bytes);
    detail::prefer_huge_pages(block, bytes);
    return block;
  }

  void deallocate(void* block, std::size_t /*bytes*/) noexcept override {
    if (!device_.is_cuda()) return host_allocator_.raw_deallocate(block);
    cuda_blocks_.erase(std::ranges::find_if(
        cuda_blocks_, [&](const at::Tensor& tensor) { return tensor.const_data_ptr() == block; }));
  }

  // Unlike at::parallel_for, this runs inside libtorch, and so on its OpenMP runtime.
  void parallel_for(std::int64_t count, Task task, void* state) override {
    TORCH_CHECK(torch_parallel_for(0, count, 1, task, state) == 0,
                "gemcut: a parallel step failed");
  }

  at::Device device_;
  Context context_;
  /// Another library's allocator may have no raw blocks.
  c10::Allocator& host_allocator_ = c10::GetCPUAllocator()->raw_deleter() != nullptr
                                        ? *c10::GetCPUAllocator()
                                        : *c10::GetDefaultCPUAllocator();
  c10::SmallVector<at::Tensor, 2> cuda_blocks_;
};

}  // namespace gemcut::torch_adapter
