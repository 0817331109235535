// Brings what changes between two replays of a graph to the places that the graph knows.

#include "cuda/models/kernels.h"
#include "cuda/pack.cuh"
#include "cuda/queue.cuh"
#include "cuda/teams.cuh"

namespace gemcut::cuda {
namespace {

constexpr int kThreads = 256;

/// A kernel's arguments are quickest up to 4 KiB.
struct Parcel {
  static constexpr int kWords = 500;
  std::uint64_t words[kWords];
};

__global__ __launch_bounds__(Parcel::kWords) void unpack(const __grid_constant__ Parcel parcel,
                                                         std::uint64_t* to) {
  const std::uint64_t word = parcel.words[thread_index()];
  await_previous_kernel();
  to[thread_index()] = word;
}

/// A thread takes 16 bytes.
__global__ __launch_bounds__(kThreads) void copy_each(const Move* moves, unsigned count) {
  const Move move = moves[blockIdx.x % count];
  const std::int64_t first =
      (std::int64_t{blockIdx.x / count} * kThreads + thread_index()) * kPackBytes;
  const auto* const from = static_cast<const std::byte*>(move.from) + first;
  auto* const to = static_cast<std::byte*>(move.to) + first;
  const std::int64_t bytes = min(move.bytes - first, std::int64_t{kPackBytes});
  await_previous_kernel();
  if (bytes == kPackBytes && bytes_past_pack(from) == 0 && bytes_past_pack(to) == 0) {
    *reinterpret_cast<uint4*>(to) = *reinterpret_cast<const uint4*>(from);
    return;
  }
  for (std::int64_t i = 0; i < bytes; ++i) to[i] = from[i];
}

}  // namespace

void send(std::span<const std::uint64_t> words, void* to, int device, const Context& context) {
  Queue queue(device, context);
  for (std::size_t first = 0; first < words.size(); first += Parcel::kWords) {
    const std::size_t count = std::min<std::size_t>(words.size() - first, Parcel::kWords);
    Parcel parcel{};
    std::ranges::copy(words.subspan(first, count), parcel.words);
    queue.launch<unpack>({1, static_cast<int>(count)}, parcel,
                         static_cast<std::uint64_t*>(to) + first);
  }
}

void make_moves(const Move* moves, std::int64_t count, std::int64_t most_bytes, int device,
                const Context& context) {
  Queue(device, context)
      .launch<copy_each>({count * ceil_div(most_bytes, kThreads * kPackBytes), kThreads}, moves,
                         static_cast<unsigned>(count));
}

}  // namespace gemcut::cuda
