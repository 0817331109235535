// One bit for each element of a list, set if it is inside a bracket. Marks keep their order and
// can't overflow, however the wanted elements are spread, and turn into positions with one scan.
#pragma once

#include "cuda/block_sums.cuh"
#include "problems/bracket.h"

namespace gemcut::cuda {

/// A thread marks this many neighbours at once, in one byte.
inline constexpr int kMarkGroup = 8;
/// Marks are read back this many at once, so ranges of them start at its multiples.
inline constexpr int kMarkBatch = 128;

/// 64 bytes a thread, which is what it takes to fill the memory's pipeline.
template <class Bits>
inline constexpr int kGroupsInFlight = sizeof(Bits) <= 2 ? 4 : 8 / sizeof(Bits);

template <class Bits>
struct Group {
  Bits elements[kMarkGroup];
};

template <class Bits>
struct alignas(sizeof(Bits) == 1 ? 8 : 16) AlignedGroup : Group<Bits> {};

template <class Bits>
__device__ bool is_aligned_for_groups(const Bits* row) {
  return reinterpret_cast<std::uintptr_t>(row) % alignof(AlignedGroup<Bits>) == 0;
}

/// The elements of a row that are still in question, in the row's order.
template <class Bits>
struct List {
  const Bits* row;
  std::int64_t step;
  const std::uint32_t* positions;  ///< Null for the whole row.
  std::uint32_t size;

  __device__ std::uint32_t position(std::uint32_t index) const {
    return positions != nullptr ? positions[index] : index;
  }
  __device__ const Bits* address(std::uint32_t position) const { return row + position * step; }
};

/// A tally that many threads add to.
struct SharedTally {
  std::uint32_t below;
  std::uint32_t inside;
  std::uint32_t nans;
  std::uint32_t first_nan;
  std::uint32_t last_nan;

  __device__ static SharedTally empty() { return {0, 0, 0, UINT32_MAX, 0}; }
  __device__ Tally counts() const { return {below, inside, nans}; }

  __device__ void add(const SharedTally& other) {
    if (other.below != 0) atomicAdd(&below, other.below);
    if (other.inside != 0) atomicAdd(&inside, other.inside);
    if (other.nans == 0) return;
    atomicAdd(&nans, other.nans);
    atomicMin(&first_nan, other.first_nan);
    atomicMax(&last_nan, other.last_nan);
  }
};

/// With `IsTopk` nothing is below the bracket, and NaNs are not counted.
template <class Bits, bool IsTopk>
class Marker {
 public:
  using Key = KeyOf<Bits>;

  __device__ Marker(const List<Bits>& list, const Bracket<Key>& bracket, const KeyCodec& codec,
                    std::uint8_t* marks)
      : list_(list), bracket_(bracket), codec_(codec), marks_(marks) {}

  /// The block marks [begin, end), and adds to `total`.
  __device__ void run(std::uint32_t begin, std::uint32_t end, SharedTally& total) {
    const std::uint32_t stride = blockDim.x * kMarkGroup;
    std::uint32_t first = begin + threadIdx.x * kMarkGroup;
    if (list_.positions == nullptr && list_.step == 1) {
      const auto run_as = [&]<class Whole>(Whole) {
        for (; first + (kGroupsInFlight<Bits> - 1) * stride + kMarkGroup <= end;
             first += kGroupsInFlight<Bits> * stride) {
          Whole groups[kGroupsInFlight<Bits>];
#pragma unroll
          for (int i = 0; i < kGroupsInFlight<Bits>; ++i) {
            groups[i] = *reinterpret_cast<const Whole*>(list_.row + first + i * stride);
          }
#pragma unroll
          for (int i = 0; i < kGroupsInFlight<Bits>; ++i)
            mark(first + i * stride, groups[i].elements, 0xFF);
        }
      };
      if (is_aligned_for_groups(list_.row)) {
        run_as(AlignedGroup<Bits>{});
      } else {
        run_as(Group<Bits>{});
      }
    }
    for (; first < round_up(end, kMarkBatch); first += stride) {
      const int count = first < end ? static_cast<int>(min(end - first, unsigned{kMarkGroup})) : 0;
      Bits elements[kMarkGroup];
#pragma unroll
      for (int i = 0; i < kMarkGroup; ++i) {
        elements[i] = *list_.address(list_.position(min(first + i, end - 1)));
      }
      mark(first, elements, (1U << count) - 1);
    }

    tally_.inside = warp_running_sum(tally_.inside);
    if constexpr (!IsTopk) tally_.below = warp_running_sum(tally_.below);
    if (lane_index() != kWarpSize - 1) tally_.below = tally_.inside = 0;
    total.add(tally_);
  }

 private:
  __device__ void mark(std::uint32_t first, const Bits (&elements)[kMarkGroup], unsigned valid) {
    const KeyLimits<Key> limits = bracket_.at(first);
    unsigned below = 0;
    unsigned not_above = 0;
    Key greatest = Bracket<Key>::kMin;
#pragma unroll
    for (int i = 0; i < kMarkGroup; ++i) {
      const Key key = codec_.encode(elements[i]);
      if (key <= limits.high) not_above |= 1U << i;
      if (!IsTopk && key < limits.low) below |= 1U << i;
      greatest = max(greatest, key);
    }
    const unsigned inside = limits.none_is_inside ? 0 : not_above & ~below & valid;
    marks_[first / kMarkGroup] = static_cast<std::uint8_t>(inside);
    tally_.inside += __popc(inside);
    if constexpr (!IsTopk) {
      tally_.below += __popc(limits.all_are_below ? valid : below & valid);
      if (greatest == static_cast<Key>(codec_.nan_key)) note_nans(first, elements, valid);
    }
  }

  __device__ void note_nans(std::uint32_t first, const Bits (&elements)[kMarkGroup],
                            unsigned valid) {
    unsigned nans = 0;
#pragma unroll
    for (int i = 0; i < kMarkGroup; ++i) nans |= codec_.is_nan(elements[i]) ? 1U << i : 0;
    nans &= valid;
    if (nans == 0) return;
    tally_.nans += __popc(nans);
    tally_.first_nan = min(tally_.first_nan, first + __ffs(nans) - 1);
    tally_.last_nan = first + bit_width(nans) - 1;
  }

  const List<Bits> list_;
  const Bracket<Key> bracket_;
  const KeyCodec& codec_;
  std::uint8_t* marks_;
  SharedTally tally_ = SharedTally::empty();
};

/// The block writes the indices of the `total` marks in [begin, end) to `indices`, in order.
__device__ __forceinline__ void list_marks(const std::uint8_t* marks, std::uint32_t begin,
                                           std::uint32_t end, std::uint32_t total,
                                           std::uint32_t* indices) {
  const auto* const batches = reinterpret_cast<const uint4*>(marks);
  const std::uint32_t share = ceil_div(ceil_div(end - begin, kMarkBatch), blockDim.x);
  const std::uint32_t first = begin / kMarkBatch + threadIdx.x * share;
  const std::uint32_t last = min(first + share, ceil_div(end, kMarkBatch));
  std::uint32_t count = 0;
#pragma unroll 8
  for (std::uint32_t i = first; i < last; ++i) {
    const uint4 batch = batches[i];
    count += __popc(batch.x) + __popc(batch.y) + __popc(batch.z) + __popc(batch.w);
  }
  const std::uint32_t before = sum_over_block(count).before;
  if (total > (end - begin) / 16) {
    // With this many marks, it is quicker for a warp to list its threads' shares together, a lane
    // to a mark.
    const auto* const words = reinterpret_cast<const LaneMask*>(marks);
    const std::uint32_t words_end = 4 * shuffle_from(last, kWarpSize - 1);
    std::uint32_t* next = indices + shuffle_from(before, 0);
    for (std::uint32_t base = 4 * shuffle_from(first, 0); base < words_end; base += kWarpSize) {
      const LaneMask own = base + lane_index() < words_end ? words[base + lane_index()] : 0;
#pragma unroll 8
      for (int i = 0; i < kWarpSize; ++i) {
        const LaneMask word = shuffle_from(own, i);
        if ((word >> lane_index() & 1) != 0)
          next[count_lanes_below(word)] = (base + i) * kWarpSize + lane_index();
        next += __popc(word);
      }
    }
    return;
  }
  std::uint32_t* next = indices + before;
  for (std::uint32_t i = first; count != 0; ++i) {
    const uint4 batch = batches[i];
    if ((batch.x | batch.y | batch.z | batch.w) == 0) continue;
    const std::uint32_t words[]{batch.x, batch.y, batch.z, batch.w};
#pragma unroll
    for (int word = 0; word < 4; ++word) {
      for (std::uint32_t left = words[word]; left != 0; left &= left - 1, --count) {
        *next++ = i * kMarkBatch + 32 * word + __ffs(left) - 1;
      }
    }
  }
}

}  // namespace gemcut::cuda
