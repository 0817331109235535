// Temporary memory for one call.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/portable.h"
#include "gemcut/context.h"

namespace gemcut {

/// One block, borrowed until the end of the scope, that may be cut into several arrays.
class Scratch {
 public:
  /// Hands out a block's arrays, one after another.
  class Cutter {
   public:
    explicit Cutter(std::byte* block) : block_(block) {}

    /// An uninitialised array, or null for a count of zero.
    template <class T>
    T* take(std::int64_t count) {
      const std::size_t start = used_;
      used_ += round_up(static_cast<std::size_t>(count) * sizeof(T), kAlignment);
      return block_ == nullptr || count == 0 ? nullptr : reinterpret_cast<T*>(block_ + start);
    }

    [[nodiscard]] std::size_t used() const { return used_; }

   private:
    std::byte* block_;
    std::size_t used_ = 0;
  };

  static constexpr std::size_t kAlignment = 64;

  /// Calls `cut(Cutter&)` twice: to measure the block, and then to hand out its arrays.
  template <class Cut>
  Scratch(Allocator& allocator, const Cut& cut) : allocator_(allocator) {
    Cutter measurer(nullptr);
    cut(measurer);
    bytes_ = measurer.used();
    if (bytes_ == 0) return;
    block_ = static_cast<std::byte*>(allocator.allocate(bytes_));
    Cutter cutter(block_);
    cut(cutter);
  }

  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  ~Scratch() {
    if (block_ != nullptr) allocator_.deallocate(block_, bytes_);
  }

 private:
  Allocator& allocator_;
  std::byte* block_ = nullptr;
  std::size_t bytes_ = 0;
};

}  // namespace gemcut
