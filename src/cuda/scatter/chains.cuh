// Combines runs of rows in a fixed order. Each column of a run is a chain of operations that
// nothing can shorten, so all that counts is that its loads come early. A thread takes a short
// chain, ten rows at a time. A long run is put on a list, and then a whole block loads rows for a
// few columns while one warp adds them.
#pragma once

#include "cuda/intrinsics.cuh"
#include "cuda/numbers.cuh"
#include "cuda/pack.cuh"
#include "cuda/queue.cuh"
#include "cuda/skeletons/locator.cuh"
#include "problems/scatter.h"

namespace gemcut::cuda {

struct Run {
  std::int64_t begin;
  std::int64_t end;
  std::int64_t target;  ///< In elements.
};

/// All that the kernels need but the runs. Offsets count elements.
struct Chains {
  static constexpr int kLongestShort = 256;
  static constexpr int kRowsAtOnce = 10;

  const void* source;
  void* output;
  /// The source's row at each place of a run, if it is not that place.
  const std::uint32_t* rows;
  Locator<1, std::int64_t> row_offsets;
  std::int64_t row_pitch;  ///< Zero unless the rows are evenly spaced.
  /// In the output and in the source.
  Locator<2, std::int64_t> columns;
  std::int64_t column_count;
  SumOrder order;
  Combine combine;
  /// What a chain in the order `each` starts from, if not from the output.
  bool has_initial;
  double initial;
  bool rounds;  ///< Whether each step is rounded to the element's type.
  bool averages;
  bool is_empty_nan;
  bool scales_by_length;
  /// The list, which must start empty.
  Run* long_runs;
  unsigned* long_count;
  std::int64_t most_long;  ///< Only runs that overlap, as bad segments do, can be more.
  int longest_short = kLongestShort;

  /// Each step takes a batch, since a branch between loads would have one wait for another.
  template <int Size, class PlaceOf>
  __device__ __forceinline__ void find_rows(std::int64_t (&found)[Size],
                                            const PlaceOf& place_of) const {
    if (rows == nullptr) {
#pragma unroll
      for (int k = 0; k < Size; ++k) found[k] = place_of(k);
    } else {
#pragma unroll
      for (int k = 0; k < Size; ++k) found[k] = __ldg(rows + place_of(k));
    }
  }

  __device__ __noinline__ std::int64_t uneven_offset(std::int64_t row) const {
    return row_offsets.place_of(row)[0];
  }

  template <class Unit, class T, int Size>
  __device__ __forceinline__ void load_rows(Unit (&units)[Size], const T* column,
                                            std::int64_t (&found)[Size]) const {
    if (row_pitch == 0) {
#pragma unroll
      for (std::int64_t& row : found) row = uneven_offset(row);
    }
    const std::int64_t pitch = row_pitch == 0 ? 1 : row_pitch;
#pragma unroll
    for (int k = 0; k < Size; ++k)
      units[k] = *reinterpret_cast<const Unit*>(column + found[k] * pitch);
  }

  template <class T>
  __device__ bool is_plain_sum() const {
    return combine == Combine::sum && !(kIsHalf<T> && rounds);
  }

  /// Only a few thousand rows come in blocks, so none of their runs is long.
  __device__ bool is_long(const Run& run) const {
    return run.end - run.begin > longest_short && order != SumOrder::blocks;
  }
  __device__ void list(const Run& run) const {
    if (const unsigned place = atomicAdd(long_count, 1); place < most_long) long_runs[place] = run;
  }

  template <class T>
  __device__ __forceinline__ SumOf<T> start(const T* target) const {
    if (order != SumOrder::each) return 0;
    return has_initial ? static_cast<SumOf<T>>(initial) : static_cast<SumOf<T>>(*target);
  }

  template <class T>
  __device__ __forceinline__ SumOf<T> step(SumOf<T> total, SumOf<T> term) const {
    const bool wins = (term != term) | (combine == Combine::max ? total < term : term < total);
    const SumOf<T> exact = combine == Combine::sum ? total + term : total * term;
    return combine >= Combine::max ? (wins ? term : total)
           : kIsHalf<T> && rounds  ? rounded<T>(exact)
                                   : exact;
  }

  template <class T>
  __device__ __forceinline__ T finish(SumOf<T> total, const T* target, std::int64_t length) const {
    using Sum = SumOf<T>;
    if (order == SumOrder::apart || order == SumOrder::lanes)
      total = static_cast<Sum>(*target) + total;
    if (averages && (length > 0 || is_empty_nan)) {
      total /= rounds ? rounded<T>(static_cast<Sum>(length)) : static_cast<Sum>(length);
    }
    return static_cast<T>(total);
  }

  template <class Sum>
  __device__ Sum scale_for(const Run& run) const {
    return scales_by_length ? 1 / static_cast<Sum>(run.end - run.begin) : 1;
  }
};

/// The 32 sums of a short run's whole groups, folded.
template <class T>
__device__ __noinline__ SumOf<T> sum_in_lanes(const Chains& chains, const T* column,
                                              std::int64_t begin, int groups) {
  constexpr int kBatch = 8;
  SumOf<T> lanes[kWarpSize]{};
#pragma unroll 1
  for (; groups > 0; --groups, begin += kWarpSize) {
#pragma unroll
    for (int first = 0; first < kWarpSize; first += kBatch) {
      std::int64_t rows[kBatch];
      T terms[kBatch];
      chains.find_rows(rows, [&](int k) { return begin + first + k; });
      chains.load_rows(terms, column, rows);
#pragma unroll
      for (int k = 0; k < kBatch; ++k) lanes[first + k] += static_cast<SumOf<T>>(terms[k]);
    }
  }
#pragma unroll
  for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
#pragma unroll
    for (int i = 0; i < distance; ++i) lanes[i] += lanes[i + distance];
  }
  return lanes[0];
}

/// One thread does `Size` neighbouring columns, from `column` on.
template <class T, int Size>
__device__ __forceinline__ void do_short_run(const Chains& chains, const Run& run,
                                             std::int64_t column) {
  using Sum = SumOf<T>;
  using Unit = Elements<T, Size>;
  const Offsets<2> at = chains.columns.place_of(column);
  auto* const target = reinterpret_cast<Unit*>(static_cast<T*>(chains.output) + run.target + at[0]);
  const T* const source = static_cast<const T*>(chains.source) + at[1];
  Unit own{};
  if (!chains.has_initial) own = *target;
  Sum totals[Size];
#pragma unroll
  for (int i = 0; i < Size; ++i) totals[i] = chains.start(own.of + i);
  std::int64_t first = run.begin;
  auto left = static_cast<int>(run.end - run.begin);
  if (Size == 1 && chains.order == SumOrder::lanes && left >= kWarpSize) {
    totals[0] = sum_in_lanes(chains, source, first, left / kWarpSize);
    first += left / kWarpSize * kWarpSize;
    left %= kWarpSize;
  }
  const Sum scale = chains.scale_for<Sum>(run);
  Sum parts[Size]{};
  const auto end_part = [&] {
#pragma unroll
    for (int i = 0; i < Size; ++i) {
      totals[i] += chains.rounds ? rounded<T>(parts[i]) : parts[i];
      if (chains.rounds) totals[i] = rounded<T>(totals[i]);
      parts[i] = 0;
    }
  };
  std::int64_t block = -1;
#pragma unroll 1
  for (; left > 0; left -= Chains::kRowsAtOnce, first += Chains::kRowsAtOnce) {
    std::int64_t rows[Chains::kRowsAtOnce];
    chains.find_rows(rows, [&](int k) { return first + min(k, left - 1); });
    std::uint32_t starts = 0;  // A bit for each row that starts a block.
    if (chains.order == SumOrder::blocks) {
#pragma unroll
      for (int k = 0; k < Chains::kRowsAtOnce; block = rows[k++] >> 5)
        starts |= (rows[k] >> 5 != block ? 1 : 0) << k;
    }
    Unit units[Chains::kRowsAtOnce];
    chains.load_rows(units, source, rows);
    const auto for_each_term = [&](const auto& take) {
#pragma unroll
      for (int k = 0; k < Chains::kRowsAtOnce; ++k) {
#pragma unroll
        for (int i = 0; i < Size; ++i) {
          if (k < left) take(k, i, static_cast<Sum>(units[k].of[i]));
        }
      }
    };
    if (chains.order == SumOrder::tens) {
      for_each_term([&](int, int i, Sum term) { parts[i] = fma(term, scale, parts[i]); });
      end_part();
    } else if (chains.order == SumOrder::blocks) {
      for_each_term([&](int k, int i, Sum term) {
        if (i == 0 && (starts >> k & 1) != 0) end_part();
        parts[i] += term;
      });
    } else if (chains.is_plain_sum<T>()) {
      for_each_term([&](int, int i, Sum term) { totals[i] += term; });
    } else {
      for_each_term([&](int, int i, Sum term) { totals[i] = chains.step<T>(totals[i], term); });
    }
  }
  if (chains.order == SumOrder::blocks) end_part();
#pragma unroll
  for (int i = 0; i < Size; ++i)
    own.of[i] = chains.finish(totals[i], own.of + i, run.end - run.begin);
  *target = own;
}

/// Whether columns can be taken a pack at a time. `steps` are all the others', in elements.
inline bool has_packs(const Loop<2>& columns, std::int64_t steps, const Chains& chains, int width) {
  const int size = kPackBytes / width;
  steps |= columns.axes[0].size;
  for (int axis = 1; axis < columns.rank; ++axis)
    steps |= columns.axes[axis].step[0] | columns.axes[axis].step[1];
  return columns.axes[0].step == Offsets<2>{1, 1} && steps % size == 0 &&
         chains.order != SumOrder::lanes && bytes_past_pack(chains.source) == 0 &&
         bytes_past_pack(chains.output) == 0;
}

/// Does the runs on the list.
void do_long_runs(const Chains& chains, DType dtype, Queue& queue);

}  // namespace gemcut::cuda
