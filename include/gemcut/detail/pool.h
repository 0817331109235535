// Internal: large blocks of host memory, whose pages are kept for the next ones.
#pragma once

#include <array>
#include <cstddef>
#include <map>
#include <mutex>
#include <set>
#include <unordered_map>

#include "gemcut/detail/export.h"

namespace gemcut::detail {

/// Any thread may call it. Free blocks join their neighbours, so they serve later ones of any size.
class GEMCUT_API BlockPool {
 public:
  /// Null if the system has no more, even after the pool has been emptied.
  void* allocate(std::size_t bytes) noexcept;
  /// False if the block is not one of this pool's.
  bool deallocate(void* block) noexcept;

  /// The most free bytes to hold back. It starts at zero.
  void set_limit(std::size_t bytes) noexcept;
  /// Gives all free memory to the system.
  void empty() noexcept;
  [[nodiscard]] std::size_t held_bytes() noexcept;

  /// To be held during a fork.
  std::mutex& mutex() { return mutex_; }

 private:
  using Ranges = std::map<std::byte*, std::size_t>;

  Ranges::iterator add_free(std::byte* start, std::size_t bytes);
  std::size_t remove_free(Ranges::iterator range);
  [[nodiscard]] bool is_free(std::byte* huge_page) const;
  void offer_older_pages(std::byte* first, std::byte* end);
  bool grow(std::size_t bytes);
  void shrink_to(std::size_t held);

  std::mutex mutex_;
  Ranges free_;
  std::set<std::pair<std::size_t, std::byte*>> free_by_size_;
  std::unordered_map<void*, std::size_t> lent_;
  /// The huge pages that fell free last, the newest first. The kernel may take back all others.
  std::array<std::byte*, 32> recent_pages_{};
  std::size_t held_bytes_ = 0;
  std::size_t lent_bytes_ = 0;
  std::size_t most_lent_bytes_ = 0;
  std::size_t limit_ = 0;
};

}  // namespace gemcut::detail
