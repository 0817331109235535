#pragma once

#include <array>
#include <span>

#include "core/scratch.h"
#include "cpu/workers.h"

namespace gemcut::cpu {

/// An uninitialised array, on the stack if it is small: a short row takes less time than `malloc`.
template <class T>
class Buffer {
 public:
  Buffer(const Workers& workers, std::int64_t size)
      : scratch_(workers.allocator(), [&](Scratch::Cutter& cutter) {
          data_ = size <= kOnStack ? local_.data() : cutter.take<T>(size);
        }) {}

  [[nodiscard]] T* data() const { return data_; }
  T& operator[](std::int64_t index) const { return data_[index]; }
  [[nodiscard]] std::span<const T> first(std::int64_t size) const {
    return {data_, static_cast<std::size_t>(size)};
  }

 private:
  /// Recursive kernels hold a dozen of these, and a thread may have a stack of only 80 KiB.
  static constexpr std::int64_t kOnStack = 1536 / sizeof(T);

  alignas(Scratch::kAlignment) std::array<T, kOnStack> local_;
  T* data_ = nullptr;
  Scratch scratch_;
};

}  // namespace gemcut::cpu
