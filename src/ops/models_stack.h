#pragma once

#include <algorithm>
#include <vector>

#include "core/scratch.h"

namespace gemcut::detail {

/// Lends blocks that come back in reverse order, from a few large ones that it keeps until its end.
/// A library's allocator may take longer than a layer's kernel does.
class Stack final : public Allocator {
 public:
  explicit Stack(Allocator& source) : source_(source) {}
  Stack(const Stack&) = delete;
  Stack& operator=(const Stack&) = delete;
  ~Stack() override {
    for (const Slab& slab : slabs_) source_.deallocate(slab.data, slab.size);
  }

  void* allocate(std::size_t bytes) override {
    bytes = round_up(bytes, Scratch::kAlignment);
    auto slab =
        std::ranges::find_if(slabs_, [=](const Slab& own) { return own.size - own.used >= bytes; });
    if (slab == slabs_.end()) {
      const std::size_t size = std::max(bytes, kLeastSlab);
      slabs_.reserve(slabs_.size() + 1);  // So that nothing can fail once the slab is ours.
      slab = slabs_.insert(slabs_.end(), {static_cast<std::byte*>(source_.allocate(size)), size});
    }
    slab->used += bytes;
    return slab->data + (slab->used - bytes);
  }

  void deallocate(void* block, std::size_t bytes) noexcept override {
    bytes = round_up(bytes, Scratch::kAlignment);
    for (Slab& slab : slabs_) {
      if (slab.used >= bytes && slab.data + (slab.used - bytes) == block) slab.used -= bytes;
    }
  }

 private:
  static constexpr std::size_t kLeastSlab = std::size_t{1} << 19;

  struct Slab {
    std::byte* data;
    std::size_t size;
    std::size_t used = 0;
  };

  Allocator& source_;
  std::vector<Slab> slabs_;
};

}  // namespace gemcut::detail
