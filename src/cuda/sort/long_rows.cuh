// What the algorithms for long rows share: plain arrays in place of strided operands, and the
// buffers that their passes alternate between.
#pragma once

#include "core/scratch.h"
#include "core/tile_size.h"
#include "cuda/key_extremes.cuh"
#include "cuda/queue.cuh"
#include "problems/sort.h"

namespace gemcut::cuda {

/// Elements and what they carry, as one pass reads or writes them. Either array may be absent.
/// Reading no payload gives each element its position in its row.
struct Arrays {
  void* keys = nullptr;
  void* payload = nullptr;
  int payload_width = 0;
};

/// Lets kernels that are queued already depend on the range of keys that an earlier one finds.
struct Gate {
  static constexpr int kNarrowBits = 24;

  const KeyExtremes* extremes = nullptr;  ///< If null, it is open.
  bool opens_if_narrow = false;

  [[nodiscard]] __device__ bool is_shut() const {
    return extremes != nullptr && (extremes->span() >> kNarrowBits == 0) != opens_if_narrow;
  }
};

/// A sort whose arrays are packed. Only the input's keys may have gaps between their rows.
struct LongRows {
  KeyCodec codec;
  std::int64_t count;
  std::int64_t length;
  std::int64_t key_pitch;
  int key_width;
  Arrays input;
  Arrays output;
  TileSize tile_size = TileSize::usual;  ///< Of the passes; the usual one goes by the sizes.

  [[nodiscard]] std::int64_t elements() const { return count * length; }

  /// Whether payloads and counts need 64 bits between passes.
  [[nodiscard]] bool needs_wide_carry() const {
    return length > UINT32_MAX || (input.payload != nullptr && input.payload_width == 8);
  }
};

/// Packs the operands that need it, calls `sort` for one group of rows at a time, and unpacks.
void sort_long_rows(const SortProblem& problem, const Context& context,
                    void (*sort)(const LongRows&, Queue&), TileSize tile_size = TileSize::usual);

/// For 64-bit keys that need no wide carry.
void partition_rows(const LongRows& rows, const Gate& gate, Queue& queue);

/// The arrays before and after each of several passes. The last pass writes the output, and where
/// the output is large enough every second pass before it does too.
class Relay {
 public:
  Relay() = default;
  Relay(const LongRows& rows, int passes, int carry_width, Scratch::Cutter& cutter);

  [[nodiscard]] Arrays source(int pass) const { return pass == 0 ? input_ : target(pass - 1); }
  [[nodiscard]] Arrays target(int pass) const {
    const int remaining = passes_ - 1 - pass;
    return remaining == 0 ? output_ : between_[remaining % 2];
  }

 private:
  Arrays input_;
  Arrays output_;
  Arrays between_[2];
  int passes_ = 0;
};

}  // namespace gemcut::cuda
