// A register tile holds a vector of partial sums for each of its results. Every result's lanes are
// added up in the same tree, so its bits don't depend on the tile's size or on its place there.

#include "cpu/product/dot_kernels.h"

#include <algorithm>

#include "cpu/highway_targets.h"
#include "cpu/product/processor.h"
#include "cpu/skeletons/prefetch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/product/dot_kernels.cpp"
#include <hwy/foreach_target.h>
// Highway's other headers must follow that one.
#include <hwy/highway.h>

#include "cpu/halves-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gemcut::cpu::HWY_NAMESPACE {
namespace {

constexpr int kTileRows = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 3;

// A format says how a step of a row becomes vectors, and how two of those add to the sums.

template <class T>
struct Floats {
  using Stored = T;
  using Packed = hn::ScalableTag<float>;
  using Sums = Packed;
  /// Two parts need a register for a mask, which a target with sixteen registers can't spare.
  static constexpr int kParts = std::is_same_v<T, hwy::bfloat16_t> && kTileRows > 3 ? 2 : 1;

  static HWY_INLINE hn::Vec<Packed> load(const T* from, [[maybe_unused]] int part) {
    if constexpr (kParts == 1) {
      return load_as<T>(Packed(), from);
    } else {  // The even elements and then the odd ones, for one operation each.
      const hn::ScalableTag<std::uint32_t> words;
      const auto pairs = hn::BitCast(words, hn::LoadU(hn::Repartition<T, Packed>(), from));
      return hn::BitCast(Packed(), part == 0 ? hn::ShiftLeft<16>(pairs)
                                             : hn::And(pairs, hn::Set(words, 0xFFFF0000)));
    }
  }
  static HWY_INLINE hn::Vec<Sums> add(hn::Vec<Sums> sums, hn::Vec<Packed> a, hn::Vec<Packed> b) {
    return hn::MulAdd(a, b, sums);
  }
};

struct Bytes {
  using Stored = std::int8_t;
  using Packed = hn::ScalableTag<std::int16_t>;
  using Sums = hn::ScalableTag<std::int32_t>;
  static constexpr int kParts = 1;

  static HWY_INLINE hn::Vec<Packed> load(const Stored* from, int /*part*/) {
    return hn::PromoteTo(Packed(), hn::LoadU(hn::Rebind<Stored, Packed>(), from));
  }
  static HWY_INLINE hn::Vec<Sums> add(hn::Vec<Sums> sums, hn::Vec<Packed> a, hn::Vec<Packed> b) {
    return hn::Add(sums, hn::WidenMulPairwiseAdd(Sums(), a, b));
  }
};

#if HWY_TARGET == HWY_AVX3
/// A Highway target for this one instruction would compile every kernel once more.
struct NativePairs {
  using Stored = std::uint16_t;
  using Packed = hn::ScalableTag<Stored>;
  using Sums = hn::ScalableTag<float>;
  static constexpr int kParts = 1;

  static HWY_INLINE hn::Vec<Packed> load(const Stored* from, int /*part*/) {
    return hn::LoadU(Packed(), from);
  }
  static HWY_INLINE hn::Vec<Sums> add(hn::Vec<Sums> sums, hn::Vec<Packed> a, hn::Vec<Packed> b) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sums.raw) : "v"(a.raw), "v"(b.raw));
    return sums;
  }
};
#endif

template <class Format>
constexpr int kLanes = hn::MaxLanes(typename Format::Packed());
template <class Format>
using PackedOf = hn::TFromD<typename Format::Packed>;

template <class Format>
void pack(const void* row, int depth, std::byte* packed) {
  for (int at = 0; at < depth; at += Format::kParts * kLanes<Format>) {
    for (int part = 0; part < Format::kParts; ++part) {
      hn::Store(Format::load(static_cast<const Format::Stored*>(row) + at, part),
                typename Format::Packed(),
                reinterpret_cast<PackedOf<Format>*>(packed) + at + part * kLanes<Format>);
    }
  }
}

template <class D>
HWY_INLINE auto folded_to_four(D /*d*/, hn::Vec<D> sums) {
  if constexpr (hn::MaxLanes(D()) == kDotColumns) {
    return sums;
  } else {
    const hn::Half<D> half;
    return folded_to_four(half, hn::Add(hn::LowerHalf(half, sums), hn::UpperHalf(half, sums)));
  }
}

/// The total of each of four vectors.
template <class D>
HWY_INLINE auto totals_of(D d, const hn::Vec<D> (&sums)[kDotColumns]) {
  const auto pair = [d](hn::Vec<D> a, hn::Vec<D> b) HWY_ATTR {
    return hn::Add(hn::InterleaveLower(d, a, b), hn::InterleaveUpper(d, a, b));
  };
  return folded_to_four(d, pair(pair(sums[0], sums[2]), pair(sums[1], sums[3])));
}

/// Forces the vector into a register. The compiler would otherwise load it again for each use.
template <class V>
HWY_INLINE void pin([[maybe_unused]] V& vector) {
#if HWY_ARCH_X86_64
  asm("" : "+v"(vector.raw));
#endif
}

template <class Format, int Rows>
HWY_NOINLINE void multiply_rows(const DotBlock& given, int first_row) {
  using Sum = hn::TFromD<typename Format::Sums>;
  using Stored = Format::Stored;
  constexpr int kStep = Format::kParts * kLanes<Format>;
  const DotBlock block = given;
  const typename Format::Sums d;
  const hn::FixedTag<Sum, kDotColumns> four;
  const hn::RebindToSigned<decltype(four)> indices;
  const std::byte* const packed = block.packed + first_row * block.packed_pitch;
  const int apart = block.is_spread ? block.columns / kDotColumns : 1;
  const std::int64_t pitch = apart * block.second_pitch;
  // Prefetches walk four long streams, which each tile of rows takes its share of.
  const int shares = ceil_div(block.rows, kTileRows);
  const std::int64_t stream = block.columns / kDotColumns * block.second_pitch;
  const std::int64_t advance = ceil_div<int>(kStep * sizeof(Stored), shares);
  std::int64_t ahead = block.ahead + stream * (first_row / kTileRows) / shares;
  const std::int64_t tile_advance = block.second_pitch / shares;
  for (int tile = 0; tile < block.columns / kDotColumns; ++tile, ahead += tile_advance) {
    std::int64_t wanted = ahead;
    const int column = block.is_spread ? tile : tile * kDotColumns;
    const std::byte* const second = block.second + column * block.second_pitch;
    Sum* const results = static_cast<Sum*>(block.sums) + first_row * block.sums_pitch + column;
    for (int first = 0; first < block.depth; first += kDotDepth) {
      hn::Vec<decltype(d)> sums[Rows][kDotColumns];
#pragma GCC unroll 16
      for (int i = 0; i < Rows * kDotColumns; ++i)
        sums[i / kDotColumns][i % kDotColumns] = hn::Zero(d);
      const std::byte* a = packed + first * sizeof(PackedOf<Format>);
      const std::byte* b = second + first * sizeof(Stored);
      const std::byte* const end =
          second + std::min(first + kDotDepth, block.depth) * sizeof(Stored);
      do {
#pragma GCC unroll 2
        for (int part = 0; part < Format::kParts; ++part) {
          hn::Vec<typename Format::Packed> own[Rows];
#pragma GCC unroll 4
          for (int row = 0; row < Rows; ++row) {
            own[row] =
                hn::Load(typename Format::Packed(),
                         reinterpret_cast<const PackedOf<Format>*>(a + row * block.packed_pitch) +
                             part * kLanes<Format>);
            pin(own[row]);
          }
#pragma GCC unroll 4
          for (int i = 0; i < kDotColumns; ++i) {
            const std::byte* const from = b + i * pitch;
            if (part == 0) prefetch_unchecked(block.second, wanted + i * stream);
            const auto other = Format::load(reinterpret_cast<const Stored*>(from), part);
#pragma GCC unroll 4
            for (int row = 0; row < Rows; ++row)
              sums[row][i] = Format::add(sums[row][i], own[row], other);
          }
          // Without this, the compiler keeps its loads for the next part, and spills sums to make
          // room.
          asm("" : "+r"(b));
        }
        a += kStep * sizeof(PackedOf<Format>);
        b += kStep * sizeof(Stored);
        wanted += advance;
      } while (b != end);
#pragma GCC unroll 4
      for (int row = 0; row < Rows; ++row) {
        Sum* const to = results + row * block.sums_pitch;
        const auto totals = totals_of(d, sums[row]);
        const bool adds = block.adds || first > 0;
        if (apart == 1) {
          hn::StoreU(adds ? hn::Add(hn::LoadU(four, to), totals) : totals, four, to);
          continue;
        }
        const auto places = hn::Mul(hn::Iota(indices, 0), hn::Set(indices, apart));
        hn::ScatterIndex(adds ? hn::Add(hn::GatherIndex(four, to, places), totals) : totals, four,
                         to, places);
      }
    }
  }
}

template <class Format>
void multiply(const DotBlock& block) {
  int row = 0;
  for (; row + kTileRows <= block.rows; row += kTileRows)
    multiply_rows<Format, kTileRows>(block, row);
  if (block.rows - row == 3) multiply_rows<Format, 3>(block, row);
  if (block.rows - row == 2) multiply_rows<Format, 2>(block, row);
  if (block.rows - row == 1) multiply_rows<Format, 1>(block, row);
}

template <class Format>
constexpr DotKernels kKernels{Format::kParts * kLanes<Format>, sizeof(PackedOf<Format>), kTileRows,
                              pack<Format>, multiply<Format>};

const DotKernels& kernels_for(DType dtype) {
  if (dtype == DType::int8) return kKernels<Bytes>;
  if (dtype == DType::float32) return kKernels<Floats<float>>;
  if (dtype == DType::float16) return kKernels<Floats<hwy::float16_t>>;
#if HWY_TARGET == HWY_AVX3
  if (has_quick_pairs()) return kKernels<NativePairs>;
#endif
  return kKernels<Floats<hwy::bfloat16_t>>;
}

}  // namespace
}  // namespace gemcut::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gemcut::cpu {

const DotKernels& DotKernels::of(DType dtype, Isa isa) {
  return GEMCUT_FOR_ISA(isa, kernels_for)(dtype);
}

}  // namespace gemcut::cpu
#endif
