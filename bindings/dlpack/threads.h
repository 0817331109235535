// How many threads a call takes, where its library lends none.
#pragma once

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>

namespace gemcut::dlpack {

inline constexpr int kMaxThreads = 1024;

inline int default_thread_count() {
  const char* const setting = std::getenv("OMP_NUM_THREADS");
  long count = setting != nullptr ? std::strtol(setting, nullptr, 10) : 0;
  if (cpu_set_t allowed; count < 1 && sched_getaffinity(0, sizeof(allowed), &allowed) == 0) {
    count = CPU_COUNT(&allowed);
  }
  return static_cast<int>(std::clamp<long>(count, 1, kMaxThreads));
}

inline std::atomic<int> thread_count = default_thread_count();

/// Whether the process was forked since the module was loaded.
inline bool is_forked_child = false;

}  // namespace gemcut::dlpack
