// The host's side of one call on a GPU: its device, its stream, its scratch and its launches.
#pragma once

#include <cuda_runtime.h>

#include <atomic>
#include <cstdint>
#include <limits>
#include <string>
#include <type_traits>

#include "cuda/gpu.h"
#include "cuda/graph.h"
#include "gemcut/context.h"
#include "gemcut/error.h"

namespace gemcut::cuda {

inline void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or the next call would report it again.
  throw Error(Error::Kind::device_failure, std::string("CUDA: ") + cudaGetErrorString(status));
}

/// These ask whether this thread has a current context, and leave it with none. The CUDA runtime
/// can do neither.
bool has_context();
void leave_context();

/// Makes a GPU current until the end of the scope.
class CurrentDevice {
 public:
  explicit CurrentDevice(int index) : index_(index) {
    if (had_context_) check(cudaGetDevice(&previous_));
    if (index_ != previous_ || !had_context_) check(cudaSetDevice(index_));
  }
  CurrentDevice(const CurrentDevice&) = delete;
  CurrentDevice& operator=(const CurrentDevice&) = delete;
  ~CurrentDevice() {
    if (index_ == previous_) return;
    // Going back to a device that the thread never used would start a context there.
    had_context_ ? static_cast<void>(cudaSetDevice(previous_)) : leave_context();
  }

  [[nodiscard]] int index() const { return index_; }

 private:
  int index_;
  int previous_ = 0;
  bool had_context_ = has_context();
};

/// Without it, some calls would spoil a capture that is under way on another stream.
class BesideCaptures {
 public:
  BesideCaptures() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  BesideCaptures(const BesideCaptures&) = delete;
  BesideCaptures& operator=(const BesideCaptures&) = delete;
  ~BesideCaptures() { cudaThreadExchangeStreamCaptureMode(&mode_); }

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

/// No kernel declares more shared memory statically.
inline constexpr std::size_t kStaticSharedBytes = 2048;

class Queue : private Allocator {
 public:
  Queue(int device, const Context& context)
      : current_(device),
        gpu_(Gpu::at(device)),
        stream_(static_cast<cudaStream_t>(context.stream)),
        lent_(context.allocator) {}

  [[nodiscard]] const Gpu& gpu() const { return gpu_; }
  [[nodiscard]] cudaStream_t stream() const { return stream_; }
  Allocator& allocator() { return lent_ != nullptr ? *lent_ : *this; }

  /// `Kernel` must call `await_previous_kernel` before it touches global memory.
  template <auto Kernel, class... Arguments>
  void launch(const Grid& grid, const Arguments&... arguments) {
    if (grid.shared_bytes + kStaticSharedBytes > kSharedBytesUnasked) allow_large_shared<Kernel>();
    convert_and_enqueue(Kernel, grid, arguments...);
  }

 private:
  static constexpr std::size_t kSharedBytesUnasked = 48 * 1024;

  template <class... Parameters>
  void convert_and_enqueue(void (*kernel)(Parameters...), const Grid& grid,
                           std::type_identity_t<Parameters>... arguments) {
    void* addresses[]{&arguments..., nullptr};
    enqueue(reinterpret_cast<const void*>(kernel), grid, addresses);
  }

  void enqueue(const void* kernel, const Grid& grid, void** arguments);

  template <auto Kernel>
  void allow_large_shared() {
    static std::atomic<int> allowed_on{-1};  // Asking costs as much as a launch.
    if (allowed_on == current_.index()) return;
    check(cudaFuncSetAttribute(Kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               static_cast<int>(gpu_.shared_bytes)));
    allowed_on = current_.index();
  }

  void* allocate(std::size_t bytes) override {
    void* block = nullptr;
    check(cudaMallocAsync(&block, bytes, stream_));
    return block;
  }

  void deallocate(void* block, std::size_t /*bytes*/) noexcept override {
    cudaFreeAsync(block, stream_);
  }

  CurrentDevice current_;
  const Gpu& gpu_;
  cudaStream_t stream_;
  Allocator* lent_;
};

}  // namespace gemcut::cuda
