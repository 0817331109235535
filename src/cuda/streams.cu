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
  // In the usual mode, waiting would spoil a capture that is under way on another stream.
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  check(cudaThreadExchangeStreamCaptureMode(&mode));
  const cudaError_t status = cudaStreamSynchronize(static_cast<cudaStream_t>(stream));
  cudaThreadExchangeStreamCaptureMode(&mode);
  check(status);
}

}  // namespace gemcut::cuda
