#include "cuda/queue.cuh"
#include "cuda/streams.h"

namespace gemcut::cuda {

bool can_wait_for(int device, void* stream) {
  const CurrentDevice current(device);
  cudaStreamCaptureStatus capture{};
  check(cudaStreamIsCapturing(static_cast<cudaStream_t>(stream), &capture));
  return capture == cudaStreamCaptureStatusNone;
}

void wait_for(int device, void* stream) {
  const CurrentDevice current(device);
  const BesideCaptures beside;
  check(cudaStreamSynchronize(static_cast<cudaStream_t>(stream)));
}

}  // namespace gemcut::cuda
