#include "cpu/workers.h"

#include <exception>
#include <new>
#include <thread>
#include <vector>

#include "core/checks.h"
#include "core/scratch.h"
#include "gemcut/detail/machine.h"

namespace gemcut::cpu {
namespace {

class Heap : public Allocator {
 public:
  void* allocate(std::size_t bytes) override {
    void* const block = ::operator new(bytes, kAlignment);
    detail::prefer_huge_pages(block, bytes);
    return block;
  }
  void deallocate(void* block, std::size_t /*bytes*/) noexcept override {
    ::operator delete(block, kAlignment);
  }

 private:
  static constexpr std::align_val_t kAlignment{Scratch::kAlignment};
};

void run_on_new_threads(int count, Executor::Task task, void* state) {
  std::vector<std::jthread> threads;
  threads.reserve(count - 1);
  for (int item = 1; item < count; ++item) threads.emplace_back(task, item, item + 1, state);
  task(0, 1, state);
}

int hardware_threads() {
  static const int count = std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
  return count;
}

}  // namespace

Workers::Workers(const Context& context)
    : allocator_(context.allocator),
      executor_(context.executor),
      size_(context.threads == 0 ? hardware_threads() : context.threads) {
  require(size_ > 0, "Context", "threads is negative");
}

Allocator& Workers::allocator() const {
  static Heap heap;
  return allocator_ != nullptr ? *allocator_ : heap;
}

void Workers::run_erased(void (*call)(const void*, int), const void* work) const {
  struct Region {
    void (*call)(const void*, int);
    const void* work;
    std::atomic_flag has_failed;
    std::exception_ptr failure;
  } region{.call = call, .work = work};

  const Executor::Task task = [](std::int64_t begin, std::int64_t end, void* state) {
    Region& shared = *static_cast<Region*>(state);
    try {
      for (std::int64_t worker = begin; worker < end; ++worker) {
        shared.call(shared.work, static_cast<int>(worker));
      }
    } catch (...) {
      if (!shared.has_failed.test_and_set()) shared.failure = std::current_exception();
    }
  };
  if (executor_ != nullptr) {
    executor_->parallel_for(size_, task, &region);
  } else {
    run_on_new_threads(size_, task, &region);
  }
  if (region.failure) std::rethrow_exception(region.failure);
}

}  // namespace gemcut::cpu
