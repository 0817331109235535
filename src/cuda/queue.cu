#include "cuda/queue.cuh"

#include <limits>

namespace gemcut::cuda {

void Queue::enqueue(const void* kernel, const Grid& grid, void** arguments) {
  if (grid.blocks > std::numeric_limits<std::int32_t>::max())
    throw Error(Error::Kind::unsupported, "the input needs more than 2^31 blocks of GPU threads");
  if (auto* const graph = dynamic_cast<Graph*>(lent_)) return graph->add(kernel, grid, arguments);
  cudaLaunchAttribute attributes[2]{{.id = cudaLaunchAttributeProgrammaticStreamSerialization},
                                    {.id = cudaLaunchAttributeClusterDimension}};
  attributes[0].val.programmaticStreamSerializationAllowed = gpu_.overlaps_launches ? 1 : 0;
  attributes[1].val.clusterDim = {static_cast<unsigned>(grid.cluster_blocks), 1, 1};
  const cudaLaunchConfig_t config{.gridDim = dim3(static_cast<unsigned>(grid.blocks)),
                                  .blockDim = dim3(grid.threads),
                                  .dynamicSmemBytes = grid.shared_bytes,
                                  .stream = stream_,
                                  .attrs = attributes,
                                  .numAttrs = grid.cluster_blocks > 1  ? 2U
                                              : gpu_.overlaps_launches ? 1U
                                                                       : 0U};
  check(cudaLaunchKernelExC(&config, kernel, arguments));
}

}  // namespace gemcut::cuda
