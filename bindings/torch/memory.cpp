// An allocator for CPU tensors that keeps freed memory for the next ones. Once installed it
// stays, since tensors outlive it; switched off, it passes everything on.

#include <c10/core/CPUAllocator.h>
#include <dlfcn.h>
#include <pthread.h>

#include <string_view>

#include "gemcut/detail/pool.h"
#include "hooks/operator.h"
#include "memory_small.h"

namespace gemcut::torch_adapter::memory_family {
namespace {

/// The C library keeps smaller blocks by itself.
constexpr std::size_t kLeastBytes = 128 << 10;
constexpr std::uintptr_t kLeastAlignment = 4096;

/// Never destroyed, since tensors may be freed while the process exits.
detail::BlockPool& pool() {
  static auto* const pool = new detail::BlockPool;
  return *pool;
}

/// `raw_deallocate` also passes it blocks that stock's allocator made.
void release(void* block) {
  c10::profiledCPUMemoryReporter().Delete(block);
  if (reinterpret_cast<std::uintptr_t>(block) % kLeastAlignment != 0 || !pool().deallocate(block)) {
    c10::GetDefaultCPUAllocator()->raw_deallocate(block);
  }
}

class PoolAllocator final : public c10::Allocator {
 public:
  explicit PoolAllocator(Operator& owner) : owner_(owner) {}

  c10::DataPtr allocate(std::size_t bytes) override {
    const bool is_on = owner_.is_on.load(std::memory_order_relaxed);
    if (is_on && bytes > 0 && bytes <= SmallBlocks::kMostBytes) return SmallBlocks::allocate(bytes);
    if (is_on && bytes >= kLeastBytes) {
      if (void* const block = pool().allocate(bytes)) {
        owner_.count(Verdict::ours);
        c10::profiledCPUMemoryReporter().New(block, bytes);
        return {block, block, release, c10::Device(c10::kCPU)};
      }
    }
    try {
      return stocks_.allocate(bytes);
    } catch (const c10::Error&) {
      if (pool().held_bytes() == 0) throw;
    }
    pool().empty();
    return stocks_.allocate(bytes);
  }

  [[nodiscard]] c10::DeleterFnPtr raw_deleter() const override { return release; }
  void copy_data(void* to, const void* from, std::size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }

 private:
  Operator& owner_;
  c10::Allocator& stocks_ = *c10::GetDefaultCPUAllocator();
};

/// One that the user has preloaded, such as jemalloc.
bool has_another_malloc() {
  Dl_info library{};
  return dladdr(dlsym(RTLD_DEFAULT, "malloc"), &library) != 0 &&
         std::string_view(library.dli_fname).find("malloc") != std::string_view::npos;
}

}  // namespace

/// Sets how many free bytes may be held back, and installs the allocator if no other is.
extern "C" GEMCUT_API void gemcut_hold_memory(Operator* owner, std::size_t limit) {
  pool().set_limit(limit);
  if (limit == 0 || c10::GetCPUAllocator() != c10::GetDefaultCPUAllocator() || has_another_malloc())
    return;
  static auto* const allocator = [&] {
    pthread_atfork([] { pool().mutex().lock(); }, [] { pool().mutex().unlock(); },
                   [] { pool().mutex().unlock(); });
    return new PoolAllocator(*owner);
  }();
  c10::SetCPUAllocator(allocator);
}

}  // namespace gemcut::torch_adapter::memory_family
