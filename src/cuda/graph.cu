#include "cuda/graph.h"

#include "cuda/queue.cuh"

namespace gemcut::cuda {

Graph::Graph(int device, Allocator& scratch) : device_(device), scratch_(scratch) {
  const CurrentDevice current(device_);
  cudaGraph_t nodes = nullptr;
  check(cudaGraphCreate(&nodes, 0));
  nodes_ = nodes;
}

Graph::~Graph() {
  const BesideCaptures beside;
  if (executable_ != nullptr) cudaGraphExecDestroy(static_cast<cudaGraphExec_t>(executable_));
  cudaGraphDestroy(static_cast<cudaGraph_t>(nodes_));
}

void Graph::add(const void* kernel, const Grid& grid, void** arguments) {
  if (grid.cluster_blocks > 1) throw Error(Error::Kind::unsupported, "a graph takes no clusters");
  cudaGraphNodeParams node{.type = cudaGraphNodeTypeKernel};
  node.kernel.func = const_cast<void*>(kernel);
  node.kernel.gridDim = dim3(static_cast<unsigned>(grid.blocks));
  node.kernel.blockDim = dim3(grid.threads);
  node.kernel.sharedMemBytes = static_cast<unsigned>(grid.shared_bytes);
  node.kernel.kernelParams = arguments;
  cudaGraphEdgeData edge{};
  if (Gpu::at(device_).overlaps_launches) {
    edge.from_port = cudaGraphKernelNodePortProgrammatic;
    edge.type = cudaGraphDependencyTypeProgrammatic;
  }
#if CUDART_VERSION >= 13000
  constexpr auto kAddNode = cudaGraphAddNode;
#else
  constexpr auto kAddNode = cudaGraphAddNode_v2;
#endif
  const auto previous = static_cast<cudaGraphNode_t>(last_node_);
  const bool is_first = previous == nullptr;
  cudaGraphNode_t added = nullptr;
  check(kAddNode(&added, static_cast<cudaGraph_t>(nodes_), is_first ? nullptr : &previous,
                 is_first ? nullptr : &edge, is_first ? 0 : 1, &node));
  last_node_ = added;
}

void Graph::finish() {
  const CurrentDevice current(device_);
  const BesideCaptures beside;
  cudaGraphExec_t executable = nullptr;
  check(cudaGraphInstantiate(&executable, static_cast<cudaGraph_t>(nodes_), 0));
  executable_ = executable;
}

void Graph::replay(void* stream) const {
  const CurrentDevice current(device_);
  const BesideCaptures beside;
  check(cudaGraphLaunch(static_cast<cudaGraphExec_t>(executable_),
                        static_cast<cudaStream_t>(stream)));
}

}  // namespace gemcut::cuda
