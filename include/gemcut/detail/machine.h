// Internal: what this build can use of this machine.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "gemcut/detail/export.h"
#include "gemcut/view.h"

namespace gemcut::detail {

/// Instruction sets that the CPU kernels are compiled for, from the narrowest.
enum class Isa : std::uint8_t { baseline, avx2, avx512 };

GEMCUT_API std::string_view name_of(Isa isa);

/// The widest that the processor has and GEMCUT_MAX_ISA allows.
GEMCUT_API Isa active_isa();

/// Whether this build has kernels that run on `device`.
GEMCUT_API bool can_run_on(Device device);

/// Whether it is a GPU on which several blocks of threads can finish a row in one launch.
GEMCUT_API bool has_clusters(Device device);

/// Asks for huge pages under a fresh host block that is about to be written in full.
GEMCUT_API void prefer_huge_pages(void* block, std::size_t bytes);

}  // namespace gemcut::detail
