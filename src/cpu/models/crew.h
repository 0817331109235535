// Keeps the lent threads for a whole run of short parallel steps. Between two steps one thread
// does small serial work and memory would be idle, so the others fetch the coming weights into the
// shared cache.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "gemcut/context.h"

namespace gemcut::cpu {

class Crew final : Executor {
 public:
  /// Memory that will be read, in that order.
  explicit Crew(std::vector<std::span<const std::byte>> coming);

  /// Calls `lead` once, with a context whose threads are the crew's. The first thread to arrive
  /// leads, and does whatever nobody else takes, so it never waits for one that hasn't begun.
  void run(const Context& context, const std::function<void(const Context&)>& lead);

  /// The leader calls this when it is about to read `count` more of the spans.
  void pass(std::size_t count);

 private:
  void parallel_for(std::int64_t count, Task task, void* state) override;
  bool do_an_item();
  bool fetch_a_page();

  std::vector<std::span<const std::byte>> coming_;
  /// Each span's first turn, and last the number of all turns. A turn fetches one page.
  std::vector<std::int64_t> starts_;
  std::size_t passed_ = 0;

  // What different threads write stands in different cache lines.
  alignas(64) std::atomic<std::int64_t> turn_ = 0;
  std::atomic<std::int64_t> last_turn_ = 0;
  alignas(64) std::atomic<std::int64_t> items_left_ = 0;
  std::atomic<bool> has_leader_ = false;
  std::atomic<bool> is_over_ = false;
  Task task_ = nullptr;
  void* state_ = nullptr;
  std::int64_t count_ = 0;
  alignas(64) std::atomic<std::int64_t> items_done_ = 0;
};

}  // namespace gemcut::cpu
