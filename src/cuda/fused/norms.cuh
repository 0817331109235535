// The norm of a row, by a team of threads.
#pragma once

#include "cuda/fused/lines.cuh"

namespace gemcut::cuda {

struct NormLines {
  Line weight;
  Line bias;
  bool centers;
  float epsilon;
  float weight_offset;

  static NormLines of(const Norm& norm) {
    return {Line::of(pointer_to(norm.weight)), Line::of(pointer_to(norm.bias)), norm.centers,
            norm.epsilon, norm.weight_offset};
  }
};

/// `read(first)` gives a chunk of a row as long as `like`, and `write(first, chunk, its norm)`
/// takes it. A thread keeps its first chunk, and reads any others for each pass. Whole warps must
/// call it, or whole blocks for a larger team.
template <class Read, class Write>
__device__ __forceinline__ void standardize_row(const NormLines& norm, const Line& like, int team,
                                                bool writes, const Read& read, const Write& write) {
  const std::int64_t own_first = (thread_index() & (team - 1)) * kChunk;
  const Chunk kept = read(own_first);
  const auto for_own_chunks = [&](const auto& use) {
#pragma unroll 1
    for (std::int64_t first = own_first; first < like.length; first += team * kChunk)
      use(first, first == own_first ? kept : read(first));
  };

  // The mean is kept as two floats, since the rounding error of one would matter where the spread
  // is small. The passes find those two, and then the variance.
  float mean = 0;
  float rest = 0;
  float scale = 0;
#pragma unroll 1
  for (int pass = norm.centers ? 0 : 2; pass <= 2; ++pass) {
    float total = 0;
    for_own_chunks([&](std::int64_t first, const Chunk& own) {
      float sum = 0;
#pragma unroll
      for (int i = 0; i < kChunk; ++i) {
        const float gap = i < like.count_from(first) ? own.of[i] - mean - rest : 0;
        sum += pass == 2 ? gap * gap : gap;
      }
      total += sum;
    });
    const float average = merge_team(Adding(), total, team) / static_cast<float>(like.length);
    if (pass == 0) mean = average;
    if (pass == 1) rest = average;
    if (pass == 2) scale = 1 / sqrtf(average + norm.epsilon);
    if (pass < 2 && team > kWarpSize) __syncthreads();  // The next merge uses the same memory.
  }

  if (!writes) return;
  for_own_chunks([&](std::int64_t first, const Chunk& own) {
    const Fetched fetched = norm.weight.fetch(first);
    const Chunk added = norm.bias.fetch(first).numbers();
    const Chunk factors = fetched.numbers();
    Chunk normed;
#pragma unroll
    for (int i = 0; i < kChunk; ++i) {
      normed.of[i] = (own.of[i] - mean - rest) * scale;
      if (norm.weight.length > 0) normed.of[i] *= factors.of[i] + norm.weight_offset;
      if (norm.bias.length > 0) normed.of[i] += added.of[i];
    }
    write(first, own, normed);
  });
}

}  // namespace gemcut::cuda
