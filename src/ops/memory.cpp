// A best-fit allocator over anonymous mappings. Linux can unmap any part of one, so they are all
// treated as a single range of addresses.

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <new>
#include <utility>

#include "core/portable.h"
#include "gemcut/detail/pool.h"

namespace gemcut::detail {
namespace {

constexpr std::size_t kHugePage = std::size_t{2} << 20;

std::byte* rounded_down(std::byte* address) {
  return address - reinterpret_cast<std::uintptr_t>(address) % kHugePage;
}
std::byte* rounded_up(std::byte* address) { return rounded_down(address + kHugePage - 1); }

/// Mappings are placed downwards, so one that is aligned like this adjoins the last.
std::byte* map_huge_pages(std::size_t bytes) {
  const auto map = [](std::size_t size) {
    void* const start =
        mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return start != MAP_FAILED ? static_cast<std::byte*>(start) : nullptr;
  };
  std::byte* start = map(bytes);
  if (start != nullptr && start != rounded_down(start)) {
    munmap(start, bytes);
    std::byte* const wide = map(bytes + kHugePage);
    if (wide == nullptr) return nullptr;
    start = rounded_down(wide + kHugePage);
    munmap(wide, start - wide);
    if (start != wide + kHugePage) munmap(start + bytes, wide + kHugePage - start);
  }
  if (start != nullptr) madvise(start, bytes, MADV_HUGEPAGE);
  return start;
}

}  // namespace

void* BlockPool::allocate(std::size_t bytes) noexcept try {
  static const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  if (bytes > SIZE_MAX / 2) return nullptr;
  bytes = round_up(std::max<std::size_t>(bytes, 1), page);
  const std::scoped_lock lock(mutex_);
  if (free_by_size_.lower_bound({bytes, nullptr}) == free_by_size_.end() && !grow(bytes))
    return nullptr;
  const auto [size, start] = *free_by_size_.lower_bound({bytes, nullptr});
  // What is left then lies next to where the next mapping goes.
  std::byte* const block = start + (size - bytes);
  lent_.emplace(block, bytes);
  remove_free(free_.find(start));
  if (size > bytes) add_free(start, size - bytes);
  lent_bytes_ += bytes;
  most_lent_bytes_ = std::max(most_lent_bytes_, lent_bytes_);
  shrink_to(limit_);
  return block;
} catch (const std::bad_alloc&) {
  return nullptr;
}

bool BlockPool::deallocate(void* block) noexcept {
  const std::scoped_lock lock(mutex_);
  const auto lent = lent_.find(block);
  if (lent == lent_.end()) return false;
  const std::size_t bytes = lent->second;
  auto* const start = static_cast<std::byte*>(block);
  lent_.erase(lent);
  lent_bytes_ -= bytes;
  try {
    const auto [joined, size] = *add_free(start, bytes);
    // Advice on a part of a huge page would split it.
    offer_older_pages(std::max(rounded_up(joined), rounded_down(start)),
                      std::min(rounded_down(joined + size), rounded_up(start + bytes)));
    shrink_to(limit_);
  } catch (const std::bad_alloc&) {
    munmap(start, bytes);
  }
  return true;
}

void BlockPool::set_limit(std::size_t bytes) noexcept {
  const std::scoped_lock lock(mutex_);
  shrink_to(limit_ = bytes);
}

void BlockPool::empty() noexcept {
  const std::scoped_lock lock(mutex_);
  shrink_to(0);
}

std::size_t BlockPool::held_bytes() noexcept {
  const std::scoped_lock lock(mutex_);
  return held_bytes_;
}

/// If it throws, nothing has changed.
BlockPool::Ranges::iterator BlockPool::add_free(std::byte* start, std::size_t bytes) {
  decltype(free_by_size_) fresh{{bytes, start}};
  auto by_size = fresh.extract(fresh.begin());
  auto own = free_.emplace(start, bytes).first;
  if (const auto next = std::next(own); next != free_.end() && next->first == start + bytes)
    own->second += remove_free(next);
  if (const auto before = own != free_.begin() ? std::prev(own) : own;
      before->first + before->second == start) {
    auto node = free_.extract(own);
    node.key() = before->first;
    node.mapped() += remove_free(before);
    own = free_.insert(std::move(node)).position;
  }
  by_size.value() = {own->second, own->first};
  free_by_size_.insert(std::move(by_size));
  held_bytes_ += own->second;
  return own;
}

std::size_t BlockPool::remove_free(Ranges::iterator range) {
  const auto [start, bytes] = *range;
  free_by_size_.erase({bytes, start});
  free_.erase(range);
  held_bytes_ -= bytes;
  return bytes;
}

bool BlockPool::is_free(std::byte* huge_page) const {
  auto range = free_.upper_bound(huge_page);
  if (range == free_.begin()) return false;
  --range;
  return huge_page + kHugePage <= range->first + range->second;
}

/// Notes that these huge pages are free. Letting the kernel take a page back costs some 10 us and
/// interrupts the other threads, so it waits until the page has stayed unused for a while.
void BlockPool::offer_older_pages(std::byte* first, std::byte* end) {
  std::byte* run = nullptr;
  std::size_t run_bytes = 0;
  const auto offer_run = [&] {
    if (run_bytes > 0) madvise(run, std::exchange(run_bytes, 0), MADV_FREE);
  };
  for (std::byte* page = first; page < end; page += kHugePage) {
    auto* const slot = std::find(recent_pages_.begin(), recent_pages_.end() - 1, page);
    std::byte* const oldest = std::exchange(*slot, page);
    std::rotate(recent_pages_.begin(), slot, slot + 1);
    if (oldest == page || oldest == nullptr || !is_free(oldest)) continue;
    if (oldest != run + run_bytes) {
      offer_run();
      run = oldest;
    }
    run_bytes += kHugePage;
  }
  offer_run();
}

bool BlockPool::grow(std::size_t bytes) {
  // Free ranges that are all too short must not swell the program's peak by much.
  constexpr std::size_t kSpare = std::size_t{32} << 20;
  const std::size_t peak = std::max(most_lent_bytes_, lent_bytes_ + bytes);
  shrink_to(peak + peak / 8 + kSpare - lent_bytes_ - bytes);
  bytes = round_up(bytes, kHugePage);
  std::byte* start = map_huge_pages(bytes);
  if (start == nullptr) {
    shrink_to(0);
    start = map_huge_pages(bytes);
  }
  if (start != nullptr) add_free(start, bytes);
  return start != nullptr;
}

/// Short ranges go first, since they serve least. It allocates nothing.
void BlockPool::shrink_to(std::size_t held) {
  while (held_bytes_ > held) {
    const auto [size, start] = *free_by_size_.begin();
    const std::size_t excess = rounded_up(start + (held_bytes_ - held)) - start;
    munmap(start, std::min(size, excess));
    if (size <= excess) {
      remove_free(free_.find(start));
      continue;
    }
    auto by_size = free_by_size_.extract(free_by_size_.begin());
    auto by_start = free_.extract(start);
    by_size.value() = {by_start.mapped() = size - excess, by_start.key() = start + excess};
    free_by_size_.insert(std::move(by_size));
    free_.insert(std::move(by_start));
    held_bytes_ -= excess;
  }
}

}  // namespace gemcut::detail
