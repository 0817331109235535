// Launches that are recorded once and replayed as one. Plain C++, so that other layers can include
// it.
//
// The graph is built node by node. Capturing a stream would make any other thread's wait for the
// device fail meanwhile.
#pragma once

#include <cstddef>
#include <cstdint>

#include "gemcut/context.h"

namespace gemcut::cuda {

struct Grid {
  std::int64_t blocks;
  int threads;
  std::size_t shared_bytes = 0;
  int cluster_blocks = 1;  ///< More only if the GPU `has_clusters`.
};

/// A call whose context has a graph as its allocator records its launches there, and runs nothing.
/// It must do nothing else on its stream.
class Graph final : public Allocator {
 public:
  /// Memory that `scratch` lends must stay reserved for the graph, even after it has been handed
  /// back.
  Graph(int device, Allocator& scratch);
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph() override;

  void* allocate(std::size_t bytes) override { return scratch_.allocate(bytes); }
  void deallocate(void* block, std::size_t bytes) noexcept override {
    scratch_.deallocate(block, bytes);
  }

  void add(const void* kernel, const Grid& grid, void** arguments);
  /// After the last `add`.
  void finish();
  void replay(void* stream) const;

 private:
  int device_;
  Allocator& scratch_;
  void* nodes_ = nullptr;
  void* last_node_ = nullptr;
  void* executable_ = nullptr;
};

}  // namespace gemcut::cuda
