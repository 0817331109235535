// Each thread keeps a few of its freed small blocks. The C library has no quick path for aligned
// ones, and making one takes a tenth of a tiny call.
#pragma once

#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/alloc_cpu.h>

#include <array>
#include <utility>

namespace gemcut::torch_adapter::memory_family {

class SmallBlocks {
 public:
  static constexpr std::size_t kMostBytes = 512;

  /// Blocks come from stock's allocator, so stock may free them too.
  static c10::DataPtr allocate(std::size_t bytes) {
    static constexpr auto kDeleters = []<int... Sizes>(std::integer_sequence<int, Sizes...>) {
      return std::array{release<Sizes>...};
    }(std::make_integer_sequence<int, kSizes>());
    const std::size_t size = (bytes - 1) / kLine;
    Shelf& shelf = shelves()[size];
    void* const block =
        shelf.count > 0 ? shelf.blocks[--shelf.count] : fresh_block((size + 1) * kLine);
    c10::profiledCPUMemoryReporter().New(block, bytes);
    return {block, block, kDeleters[size], c10::Device(c10::kCPU)};
  }

 private:
  /// Blocks are aligned to a cache line anyway, so rounding their sizes up costs no memory.
  static constexpr std::size_t kLine = 64;
  static constexpr int kSizes = kMostBytes / kLine;

  struct Shelf {
    std::array<void*, 7> blocks;
    std::uint32_t count;
    /// Zero until the thread has its keeper, and again once that has ended.
    std::uint32_t room;
  };

  /// Tensors may be freed after a thread's objects have been, so the shelves have no destructor.
  struct Keeper {
    Keeper() {
      for (Shelf& shelf : shelves()) shelf.room = shelf.blocks.size();
    }
    Keeper(const Keeper&) = delete;
    Keeper& operator=(const Keeper&) = delete;
    ~Keeper() {
      for (Shelf& shelf : shelves()) {
        for (shelf.room = 0; shelf.count > 0;) c10::free_cpu(shelf.blocks[--shelf.count]);
      }
    }
  };

  static std::array<Shelf, kSizes>& shelves() {
    static constinit thread_local std::array<Shelf, kSizes> own{};
    return own;
  }

  static void* fresh_block(std::size_t bytes) {
    static thread_local const Keeper keeper;
    return c10::alloc_cpu(bytes);
  }

  template <int Size>
  static void release(void* block) {
    c10::profiledCPUMemoryReporter().Delete(block);
    Shelf& shelf = shelves()[Size];
    if (shelf.count == shelf.room) return c10::free_cpu(block);
    shelf.blocks[shelf.count++] = block;
  }
};

}  // namespace gemcut::torch_adapter::memory_family
