// Two ways for a block to multiply a few input rows by a tile of 16 rows of weights. The warps
// share the depth out. Four lanes take two rows of weights, one from each half of the tile.
#pragma once

#include "cuda/fused/lines.cuh"
#include "cuda/fused/projections.cuh"
#include "cuda/pack.cuh"
#include "cuda/tensor_cores.cuh"

namespace gemcut::cuda {

inline constexpr int kTileWarps = 8;
inline constexpr int kHalfTile = kQuads;
inline constexpr int kTileWidth = 2 * kHalfTile;

/// A warp's share.
struct TileSums {
  float products[kMostTileRows][kTileWidth];  ///< By input row and by row of weights.
  float squares[kMostTileRows];               ///< Of the inputs, for a norm that is folded in.
};

/// An RMS norm of bfloat16. Its weights multiply the inputs as they are read, and its scale the
/// results. That would overflow float16.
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
  FoldedNorm norm;

  [[nodiscard]] __device__ Line input(int row) const {
    return first_input.moved(input_rows[row] * input_step);
  }
};

/// For any dtypes and strides.
struct SumsByLanes {
  static constexpr int kRows = 4;
  static constexpr bool kHasPacks = false;

  __device__ static void find(const TileOperands& tile, TileSums& results) {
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
  const std::uint32_t from_zero = bytes ^ 0x80808080U;
#pragma unroll
  for (int pair = 0; pair < 2; ++pair) {
    if constexpr (std::is_same_v<T, __half>) {
      const auto raised = bit_cast<__half2>(__byte_perm(from_zero, 0x64, 0x4140 + 0x202 * pair));
      pairs[pair] = bit_cast<std::uint32_t>(raised - __float2half2_rn(0x1p10F + 128));
    } else {
      const auto bits_of = [=](int byte) {
        const auto raised = bit_cast<float>(__byte_perm(from_zero, 0x4B000000, 0x7440 + byte));
        return bit_cast<std::uint32_t>(raised - (0x1p23F + 128));
      };
      pairs[pair] = __byte_perm(bits_of(2 * pair), bits_of(2 * pair + 1), 0x7632);
    }
  }
}

/// For 16-bit inputs, where all rows are whole, aligned packs. The order along the depth is free as
/// long as both sides agree, so a lane hands the tensor cores its packs just as they lie in memory.
template <class T, class Weight, int Rows>
struct SumsByTensorCores {
  static constexpr int kRows = Rows;
  static constexpr bool kHasPacks = true;
  static constexpr int kOwn = kPackSize<Weight>;
  static constexpr int kPairs = kOwn / 2;
  static constexpr int kInFlight = 4;
  static constexpr int kWarpDepth = kInFlight * kQuad * kOwn;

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

  __device__ static void weigh(Pairs& own, const Pairs& weights, float offset, float& squares) {
    const __nv_bfloat162 offsets = __float2bfloat162_rn(offset);
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      const auto pair = bit_cast<__nv_bfloat162>(own.of[i]);
      const float2 numbers = __bfloat1622float2(pair);
      squares = fmaf(numbers.x, numbers.x, fmaf(numbers.y, numbers.y, squares));
      own.of[i] = bit_cast<std::uint32_t>(
          __hfma2(pair, bit_cast<__nv_bfloat162>(weights.of[i]), __hmul2(pair, offsets)));
    }
  }

  __device__ static void find(const TileOperands& tile, TileSums& results) {
    if constexpr (std::is_same_v<T, __nv_bfloat16>) {
      if (tile.norm.weight != nullptr) return find<true>(tile, results);
    }
    find<false>(tile, results);
  }

  template <bool HasNorm>
  __device__ __forceinline__ static void find(const TileOperands& tile, TileSums& results) {
    constexpr int kGroups = kRows / kHalfTile;
    const int quad = lane_index() / kQuad;
    const int in_quad = lane_index() % kQuad;
    const auto depth = static_cast<int>(tile.first_input.length);
    const Weight* const weights[2]{tile.weights[0].at<Weight>(0), tile.weights[1].at<Weight>(0)};
    const T* inputs[kGroups];
#pragma unroll
    for (int group = 0; group < kGroups; ++group)
      inputs[group] = tile.input(min(group * kHalfTile + quad, tile.rows - 1)).template at<T>(0);

    float sums[kGroups][4] = {};
    float squares[kGroups] = {};
#pragma unroll 1
    for (int start = warp_index() * kWarpDepth; start < depth; start += kTileWarps * kWarpDepth) {
      const auto place_of = [&](int step) { return start + (step * kQuad + in_quad) * kOwn; };
      uint4 packs[kInFlight][2] = {};
#pragma unroll
      for (int i = 0; i < 2 * kInFlight; ++i) {
        if (const int at = place_of(i / 2); at < depth)
          packs[i / 2][i % 2] = load_once(weights[i % 2] + at);
      }
#pragma unroll
      for (int step = 0; step < kInFlight; ++step) {
        const auto read = [&, at = place_of(step)](const auto* row) {
          return at < depth ? *reinterpret_cast<const Pairs*>(row + at) : Pairs{};
        };
        Pairs own[kGroups];
#pragma unroll
        for (int group = 0; group < kGroups; ++group) own[group] = read(inputs[group]);
        if constexpr (HasNorm) {
          const Pairs factors = read(tile.norm.weight);
#pragma unroll
          for (int group = 0; group < kGroups; ++group)
            weigh(own[group], factors, tile.norm.weight_offset, squares[group]);
        }
        const Pairs upper = pairs_in(packs[step][0]);
        const Pairs lower = pairs_in(packs[step][1]);
#pragma unroll
        for (int i = 0; i < kPairs; i += 2) {
#pragma unroll
          for (int group = 0; group < kGroups; ++group) {
            add_product<T>(sums[group],
                           {upper.of[i], lower.of[i], upper.of[i + 1], lower.of[i + 1]},
                           {own[group].of[i], own[group].of[i + 1]});
          }
        }
      }
    }
#pragma unroll
    for (int i = 0; i < 4 * kGroups; ++i) {
      results.products[i / 4 * kHalfTile + 2 * in_quad + i % 2][i / 2 % 2 * kHalfTile + quad] =
          sums[i / 4][i % 4];
    }
#pragma unroll
    for (int group = 0; group < kGroups && HasNorm; ++group) {
      const float sum = merge_lanes(Adding(), squares[group], kQuad);
      if (in_quad == 0) results.squares[group * kHalfTile + quad] = sum;
    }
  }
};

}  // namespace gemcut::cuda
