// Internal: the sizes at which a GPU's scatters change their method.
#pragma once

namespace gemcut::detail {

/// Up to here, PyTorch adds an embedding's gradient up without a sort, and so in another order.
inline constexpr int kMostUnsortedIndices = 3072;

/// One block of threads can take this many sorted updates, and so reads transposed ones well.
inline constexpr int kMostPlacesPerBlock = 4096;

}  // namespace gemcut::detail
