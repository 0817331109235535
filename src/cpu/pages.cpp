#include <sys/mman.h>

#include "core/portable.h"
#include "gemcut/detail/machine.h"

namespace gemcut {

// Faulting in fresh memory 4 KiB at a time costs about as much as sorting it.
void detail::prefer_huge_pages([[maybe_unused]] void* block, [[maybe_unused]] std::size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr std::size_t kHugePage = std::size_t{2} << 20;
  if (bytes < 2 * kHugePage) return;
  const auto address = reinterpret_cast<std::uintptr_t>(block);
  const std::size_t skipped = round_up(address, kHugePage) - address;
  // Only advice: where the kernel has no huge pages, failing changes nothing.
  madvise(static_cast<std::byte*>(block) + skipped, (bytes - skipped) / kHugePage * kHugePage,
          MADV_HUGEPAGE);
#endif
}

}  // namespace gemcut
