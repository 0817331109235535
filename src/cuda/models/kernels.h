// What a layer on a GPU needs beside the fused operators.
#pragma once

#include "problems/models.h"

namespace gemcut::cuda {

inline constexpr std::int64_t kMostHeadSize = 256;

void place_heads(const PlacingProblem& problem, const Context& context);

/// Copies words to the device as a kernel's arguments, so the host's may change at once.
void send(std::span<const std::uint64_t> words, void* to, int device, const Context& context);

/// The list is on the device, and none of its moves has more than `most_bytes`.
void make_moves(const Move* moves, std::int64_t count, std::int64_t most_bytes, int device,
                const Context& context);

}  // namespace gemcut::cuda
