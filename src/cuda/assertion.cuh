// PyTorch's users expect bad data to fail an assertion in every build, so `assert` won't do.
#pragma once

extern "C" __host__ __device__ void __assert_fail(const char*, const char*, unsigned,
                                                  const char*) noexcept;

namespace gemcut::cuda {

/// Prints the message and ends the kernel. All later work on the device then fails.
__device__ __forceinline__ void fail_assertion(const char* op, const char* message) {
  __assert_fail(message, "gemcut", 0, op);
}

}  // namespace gemcut::cuda
