// Two ways for a block to multiply a few input rows by a tile of 16 rows of weights. The warps
// share the depth out. Four lanes take two rows of weights, one from each half of the tile.
#pragma once

#include "cuda/fused/lines.cuh"
#include "cuda/fused/projections.cuh"
#include "cuda/fused/ring.cuh"
#include "cuda/pack.cuh"
#include "cuda/tensor_cores.cuh"

namespace gemcut::cuda {

inline constexpr int kTileWarps = 8;
inline constexpr int kHalfTile = kQuads;
inline constexpr int kTileWidth = 2 * kHalfTile;

/// A warp's share of the sums. It reuses the shared memory of the warp's ring.
struct TileSums {
  float products[kMostTileRows][kTileWidth];  ///< By input row and by row of weights.
  float squares[kMostTileRows];               ///< Of the inputs, for a norm that is folded in.
};

/// An RMS norm that is folded into a product. Its weights multiply the inputs as they are read, and
/// its scale multiplies the results. It is only for bfloat16, since float16 would overflow.
struct FoldedNorm {
  const __nv_bfloat16* weight = nullptr;
  float weight_offset = 0;
  float epsilon = 0;
};

/// Which of a matrix's rows a tile has: successive ones, or those of a list.
struct TileRows {
  std::int64_t first;
  const std::int64_t* list;

  __device__ std::int64_t operator[](int row) const {
    return list != nullptr ? list[row] : first + row;
  }
};

struct TileOperands {
  Line weights[2];  ///< This lane's.
  Line first_input;
  std::int64_t input_step;
  TileRows input_rows;
  int rows;
  int most_rows;  ///< Of any block.
  FoldedNorm norm;

  [[nodiscard]] __device__ Line input(int row) const {
    return first_input.moved(input_rows[row] * input_step);
  }
};

/// For any dtypes and strides.
struct SumsByLanes {
  static constexpr int kRows = 4;
  static constexpr bool kHasPacks = false;
  static constexpr int kLeastBlocks = 2;

  GEMCUT_PORTABLE static unsigned warp_bytes(int /*most_rows*/) { return sizeof(TileSums); }

  template <class Meanwhile>
  __device__ static void find(const TileOperands& tile, const Meanwhile& meanwhile,
                              TileSums& results) {
    meanwhile();
    float sums[kRows][2] = {};
    for (std::int64_t at = (warp_index() * kQuad + lane_index() % kQuad) * kChunk;
         at < tile.first_input.length; at += kTileWarps * kQuad * kChunk) {
      const Fetched fetched[2]{tile.weights[0].fetch(at), tile.weights[1].fetch(at)};
      const Chunk weights[2]{fetched[0].numbers(), fetched[1].numbers()};
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        if (row >= tile.rows) break;
        const Chunk own = tile.input(row).fetch(at).numbers();
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          float sum = 0;
#pragma unroll
          for (int i = 0; i < kChunk; ++i) sum = fmaf(own.of[i], weights[half].of[i], sum);
          sums[row][half] += sum;
        }
      }
    }
#pragma unroll
    for (int i = 0; i < 2 * kRows; ++i) {
      const float sum = merge_lanes(Adding(), sums[i / 2][i % 2], kQuad);
      if (lane_index() % kQuad == 0)
        results.products[i / 2][i % 2 * kHalfTile + lane_index() / kQuad] = sum;
    }
  }
};

/// Four int8 as two pairs of a 16-bit float, exactly. Each byte is set into the last bits of a
/// power of two, which is then taken away, since conversions are slower than memory.
template <class T>
__device__ __forceinline__ void widen_bytes(std::uint32_t bytes, std::uint32_t* pairs) {
#pragma unroll
  for (int pair = 0; pair < 2; ++pair) {
    if constexpr (std::is_same_v<T, __half>) {
      const std::uint32_t from_zero = bytes ^ 0x80808080U;
      const auto raised = bit_cast<__half2>(__byte_perm(from_zero, 0x64, 0x4140 + 0x202 * pair));
      pairs[pair] = bit_cast<std::uint32_t>(raised - __float2half2_rn(0x1p10F + 128));
    } else {
      // A bfloat16 has room for only seven bits, so the sign bit instead doubles what is
      // subtracted.
      const std::uint32_t raised = __byte_perm(bytes, 0x43, 0x4140 + 0x202 * pair);
      pairs[pair] = bit_cast<std::uint32_t>(bit_cast<__nv_bfloat162>(raised & 0xFF7FFF7FU) -
                                            bit_cast<__nv_bfloat162>(raised & 0xFF80FF80U));
    }
  }
}

/// For 16-bit inputs, where all rows are whole, aligned packs. The order along the depth is free as
/// long as both sides agree, so a lane hands the tensor cores its packs just as they lie in memory.
/// In each turn, a lane takes `Steps` packs of each of its two rows of weights.
template <class T, class Weight, int Rows, int Steps, int Stages>
struct SumsByTensorCores {
  static constexpr int kRows = Rows;
  static constexpr bool kHasPacks = true;
  static constexpr int kOwn = kPackSize<Weight>;
  static constexpr int kPairs = kOwn / 2;
  static constexpr int kGroups = kRows / kHalfTile;
  static constexpr int kLeastBlocks = kGroups == 1 ? 3 : 2;
  static constexpr int kInputPacks = kOwn / kPackSize<T>;
  static constexpr int kStepDepth = kQuad * kOwn;
  static constexpr int kTurnDepth = kTileWarps * Steps * kStepDepth;
  static constexpr unsigned kLanesBytes = kWarpSize * kPackBytes;
  static constexpr unsigned kQuadBytes = kQuad * kPackBytes;

  /// A stage has the weights, the input rows, and the norm as one more row. Two rows' packs
  /// alternate, so that neighbouring quads meet different banks.
  GEMCUT_PORTABLE static unsigned place_of_row(int row) {
    return Steps * (2 * kLanesBytes + (row & -2) * kInputPacks * kQuadBytes) +
           (row & 1) * kQuadBytes;
  }
  GEMCUT_PORTABLE static unsigned stage_bytes(int most_rows) {
    return place_of_row((most_rows | 1) + 1);
  }
  GEMCUT_PORTABLE static unsigned warp_bytes(int most_rows) {
    return Stages * stage_bytes(most_rows);
  }

  struct alignas(kPackBytes) Pairs {
    std::uint32_t of[kPairs];
  };

  __device__ static Pairs pairs_in(uint4 pack) {
    if constexpr (sizeof(Weight) == 2) {
      return bit_cast<Pairs>(pack);
    } else {
      const auto words = bit_cast<Pack<std::uint32_t>>(pack);
      Pairs pairs;
#pragma unroll
      for (int i = 0; i < kPairs / 2; ++i) widen_bytes<T>(words[i], &pairs.of[2 * i]);
      return pairs;
    }
  }

  /// The sums of squares are the diagonal of the inputs times themselves.
  __device__ static void weigh(Pairs& own, const Pairs& weights, float offset,
                               float (&squares)[4]) {
    const __nv_bfloat162 offsets = __float2bfloat162_rn(offset);
#pragma unroll
    for (int i = 0; i < kPairs; i += 2)
      add_product<T>(squares, {own.of[i], 0, own.of[i + 1], 0}, {own.of[i], own.of[i + 1]});
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      const auto pair = bit_cast<__nv_bfloat162>(own.of[i]);
      own.of[i] = bit_cast<std::uint32_t>(
          __hfma2(pair, bit_cast<__nv_bfloat162>(weights.of[i]), __hmul2(pair, offsets)));
    }
  }

  template <class Meanwhile>
  __device__ __forceinline__ static void find(const TileOperands& tile, const Meanwhile& meanwhile,
                                              TileSums& results) {
    const int quad = lane_index() / kQuad;
    const int in_quad = lane_index() % kQuad;
    const auto depth = static_cast<int>(tile.first_input.length);
    const bool has_norm = std::is_same_v<T, __nv_bfloat16> && tile.norm.weight != nullptr;
    const int first = warp_index() * Steps * kStepDepth;
    const int own_first = first + in_quad * kOwn;
    const Weight* weights[2]{pinned(tile.weights[0].at<Weight>(0) + own_first),
                             pinned(tile.weights[1].at<Weight>(0) + own_first)};
    // Spare quads read the last row, and their results are never used.
    const T* inputs[kGroups];
    unsigned input_places[kGroups];
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      const int row = min(group * kHalfTile + quad, tile.rows - 1);
      inputs[group] = pinned(tile.input(row).template at<T>(0) + own_first);
      input_places[group] = place_of_row(row) + in_quad * kPackBytes;
    }
    const auto* factors = reinterpret_cast<const T*>(tile.norm.weight) + own_first;
    const unsigned norm_place = place_of_row(tile.most_rows) + in_quad * kPackBytes;
    const auto weights_place = [](int step, int half) {
      return lane_index() * kPackBytes + (2 * step + half) * kLanesBytes;
    };

    int left = depth - own_first;
    const auto fill_row = [&](unsigned place, const T*& row, bool is_own) {
#pragma unroll
      for (int i = 0; i < Steps * kInputPacks && is_own; ++i) {
        const int at = i / kInputPacks * kStepDepth;
        start_copy<false>(place + i * 2 * kQuadBytes, row + at + i % kInputPacks * kPackSize<T>,
                          at < left);
      }
      row += kTurnDepth;
    };
    const auto fill = [&](unsigned stage) {
#pragma unroll
      for (int i = 0; i < 2 * Steps; ++i) {
        const int at = i % Steps * kStepDepth;
        start_copy<true>(stage + weights_place(i % Steps, i / Steps), weights[i / Steps] + at,
                         at < left);
      }
#pragma unroll
      for (int group = 0; group < kGroups; ++group)
        fill_row(stage + input_places[group], inputs[group], group * kHalfTile + quad < tile.rows);
      fill_row(stage + norm_place, factors, has_norm && quad == 0);
      for (const Weight*& row : weights) row += kTurnDepth;
      left -= kTurnDepth;
    };

    float sums[kGroups][4] = {};
    float squares[kGroups][4] = {};
    const auto use = [&](unsigned stage) {
      const auto pack_at = [&](unsigned place) { return *shared_pointer<uint4>(stage + place); };
#pragma unroll
      for (int step = 0; step < Steps; ++step) {
        const auto pairs_at = [&](unsigned place) {
          uint4 packs[kInputPacks];
#pragma unroll
          for (int i = 0; i < kInputPacks; ++i)
            packs[i] = pack_at(place + (step * kInputPacks + i) * 2 * kQuadBytes);
          Pairs pairs;
          memcpy(&pairs, packs, sizeof(pairs));
          return pairs;
        };
        const Pairs upper = pairs_in(pack_at(weights_place(step, 0)));
        const Pairs lower = pairs_in(pack_at(weights_place(step, 1)));
#pragma unroll
        for (int group = 0; group < kGroups; ++group) {
          Pairs own = pairs_at(input_places[group]);
          if (has_norm) weigh(own, pairs_at(norm_place), tile.norm.weight_offset, squares[group]);
#pragma unroll
          for (int i = 0; i < kPairs; i += 2) {
            add_product<T>(sums[group],
                           {upper.of[i], lower.of[i], upper.of[i + 1], lower.of[i + 1]},
                           {own.of[i], own.of[i + 1]});
          }
        }
      }
    };
    run_ring<Stages>(shared_address(&results), stage_bytes(tile.most_rows),
                     (depth - first + kTurnDepth - 1) / kTurnDepth, fill, meanwhile, use);

#pragma unroll
    for (int i = 0; i < 4 * kGroups; ++i) {
      results.products[i / 4 * kHalfTile + 2 * in_quad + i % 2][i / 2 % 2 * kHalfTile + quad] =
          sums[i / 4][i % 4];
    }
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      if (in_quad == quad / 2)
        results.squares[group * kHalfTile + quad] =
            quad % 2 == 0 ? squares[group][0] : squares[group][1];
    }
  }
};

}  // namespace gemcut::cuda
