// What the kernels need to know of each GPU. Plain C++, so that other layers can include it.
#pragma once

#include <cstddef>
#include <string>

namespace gemcut::cuda {

struct Gpu {
  std::string name;
  /// Why our kernels can't run on it; empty if they can.
  std::string obstacle;
  int multiprocessors = 0;
  /// The most dynamic shared memory that one block can ask for.
  std::size_t shared_bytes = 0;
  /// Whether a kernel may start before the one ahead of it ends; see `await_previous_kernel`.
  bool overlaps_launches = false;
  /// Whether blocks can be launched in clusters, which read each other's shared memory.
  bool has_clusters = false;

  [[nodiscard]] bool has_shared(std::size_t bytes) const { return bytes <= shared_bytes; }

  /// Zero where there is no driver.
  static int count();
  /// Probes the GPU on first use. Any index is allowed: a missing GPU has an obstacle.
  static const Gpu& at(int index);
};

}  // namespace gemcut::cuda
