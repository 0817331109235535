// Brings patches of an array into a buffer of contiguous lines, in the dtype that a kernel computes
// in, and back. Kernels behind it are compiled for no other dtype or layout.
#pragma once

#include <cstdint>

#include "cpu/pointwise/vector_kernels.h"

namespace gemcut::cpu {

/// Some lines of an array. Its steps count elements.
struct Patch {
  std::int64_t length;
  std::int64_t step;
  std::int64_t lines;
  std::int64_t line_step;
};

class Stager {
 public:
  /// If the dtypes differ, `lanes` has 32 bits or more.
  Stager(DType stored, DType lanes, Isa isa);

  /// The buffer's lines start `pitch` elements apart.
  void read(const void* array, Patch patch, void* buffer, std::int64_t pitch) const {
    move(true, const_cast<void*>(array), patch, buffer, pitch);
  }
  void write(void* array, Patch patch, const void* buffer, std::int64_t pitch) const {
    move(false, array, patch, const_cast<void*>(buffer), pitch);
  }

 private:
  void move(bool reads, void* array, Patch patch, void* buffer, std::int64_t pitch) const;
  void rearrange(bool reads, void* array, const Patch& patch, void* buffer,
                 std::int64_t pitch) const;
  void convert(bool reads, std::byte* array, const Patch& patch, std::byte* buffer,
               std::int64_t pitch) const;

  Convert inward_;
  Convert outward_;
  int width_;
  int lane_width_;
  Isa isa_;
};

}  // namespace gemcut::cpu
