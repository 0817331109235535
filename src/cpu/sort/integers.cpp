#include "cpu/sort/integers.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "core/portable.h"
#include "cpu/highway_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/sort/integers.cpp"
#include <hwy/foreach_target.h>
// Highway's other headers must follow that one.
#include <hwy/highway.h>

#include "cpu/sort/bitonic-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gemcut::cpu::HWY_NAMESPACE {
namespace {

template <class Key>
class Quicksort {
 public:
  static void sort(std::span<Key> keys) { sort_within(keys, 4 * bit_width(keys.size())); }

  /// Reads from whichever end has less room, so that what it writes never overtakes what is unread.
  static std::size_t partition(std::span<Key> keys, Key pivot) {
    if (keys.size() < 2 * kGroup) {
      return std::partition(keys.begin(), keys.end(), [=](Key key) { return key < pivot; }) -
             keys.begin();
    }
    Sides sides{.left = keys.data(), .right = keys.data() + keys.size()};
    const Key* next = sides.left + kGroup;
    const Key* end = sides.right - kGroup;
    Key aside[3 * kGroup];
    std::copy_n(sides.left, kGroup, aside);
    std::copy_n(end, kGroup, aside + kGroup);
    const Vector pivots = hn::Set(kTag, pivot);
    while (static_cast<std::size_t>(end - next) >= kGroup) {
      const bool takes_left = next - sides.left <= sides.right - end;
      const Key* const from = takes_left ? next : end - kGroup;
      next += takes_left ? kGroup : 0;
      end -= takes_left ? 0 : kGroup;
      Vector vectors[kGroupVectors];
#pragma GCC unroll 8
      for (std::size_t i = 0; i < kGroupVectors; ++i)
        vectors[i] = hn::LoadU(kTag, from + i * kLanes);
#pragma GCC unroll 8
      for (const Vector& vector : vectors) sides.put(vector, pivots);
    }

    std::size_t count = std::copy(next, end, aside + 2 * kGroup) - aside;
    for (; count % kLanes != 0; --count) {
      const Key key = aside[count - 1];
      *sides.left = sides.right[-1] = key;
      sides.left += key < pivot ? 1 : 0;
      sides.right -= key < pivot ? 0 : 1;
    }
    for (std::size_t i = 0; i < count; i += kLanes) sides.put(hn::LoadU(kTag, aside + i), pivots);
    return sides.left - keys.data();
  }

  /// Takes one key from each of that many equal parts, at irregular places, so that a periodic
  /// pattern can't bias it.
  static Key estimate(std::span<const Key> keys, double share, std::size_t subsample_size) {
    Key taken[kMaxPivotSubsample];
    subsample_size = std::min(subsample_size, keys.size());
    const std::size_t part = keys.size() / subsample_size;
    const std::size_t reach = std::min<std::size_t>(part, UINT32_MAX);
    auto random = static_cast<std::uint32_t>(keys.size());
    for (std::size_t i = 0; i < subsample_size; ++i) {
      random = random * 1664525 + 1013904223;
      taken[i] = keys[i * part + (random * reach >> 32)];
    }
    sort_by_network({taken, subsample_size});
    return taken[static_cast<std::size_t>(share * static_cast<double>(subsample_size))];
  }

 private:
  using Tag = hn::CappedTag<Key, 16>;
  using Vector = hn::Vec<Tag>;
  static constexpr Tag kTag{};
  static constexpr std::size_t kLanes = hn::MaxLanes(kTag);
  static constexpr std::size_t kGroupVectors = 8;
  static constexpr std::size_t kGroup = kGroupVectors * kLanes;
  /// Beyond this, a network's further stages cost more than a partition.
  static constexpr std::size_t kMaxNetwork = sizeof(Key) == 4 ? 4096 : 1024;
  static_assert(kMaxPivotSubsample <= kMaxNetwork);
  /// Below this, no partition pays.
  static constexpr std::size_t kMinPartition = 64 * kLanes;

  /// The room between the keys that are already on either side. It is a vector or at least two.
  struct Sides {
    Key* left;
    Key* right;

    HWY_INLINE void put(Vector keys, Vector pivots) {
      const auto is_below = hn::Lt(keys, pivots);
      const std::size_t below = hn::CountTrue(kTag, is_below);
      const Vector packed = hn::Compress(keys, is_below);
      hn::StoreU(packed, kTag, left);
      left += below;
      if constexpr (hn::CompressIsPartition<Key>::value != 0) {
        hn::StoreU(packed, kTag, right - kLanes);
        right -= kLanes - below;
      } else {
        right -= kLanes - below;
        hn::StoreN(hn::CompressNot(keys, is_below), kTag, right, kLanes - below);
      }
    }
  };

  static HWY_NOINLINE void sort_by_network(std::span<Key> keys) {
    alignas(64) Key table[kMaxNetwork];
    if constexpr (kLanes > 4) {
      if (2 * keys.size() <= Bitonic<Key, 8>::kLeastSize) return Bitonic<Key, 4>::sort(keys, table);
    }
    if constexpr (kLanes > 8) {
      if (2 * keys.size() <= Bitonic<Key, 16>::kLeastSize)
        return Bitonic<Key, 8>::sort(keys, table);
    }
    Bitonic<Key, kLanes>::sort(keys, table);
  }

  static bool are_all_equal(std::span<const Key> keys) {
    return std::equal(keys.begin() + 1, keys.end(), keys.begin());
  }

  /// Declines unless the keys lie close together, which three of them usually rule out.
  static HWY_NOINLINE bool sort_by_counting(std::span<Key> keys) {
    using Unsigned = std::make_unsigned_t<Key>;
    constexpr Unsigned kMaxRange = 2048;
    const auto is_narrow = [limit = std::min<std::size_t>(kMaxRange, keys.size() / 8)](Key low,
                                                                                       Key high) {
      return static_cast<Unsigned>(high) - static_cast<Unsigned>(low) < limit;
    };
    auto [least, greatest] = std::minmax({keys.front(), keys[keys.size() / 2], keys.back()});
    if (!is_narrow(least, greatest)) return false;
    for (const Key key : keys) {
      least = std::min(least, key);
      greatest = std::max(greatest, key);
    }
    if (!is_narrow(least, greatest)) return false;

    const Key base = least;
    const Key range = greatest - base + 1;
    std::size_t counts[kMaxRange];
    std::fill_n(counts, range, 0);
    for (const Key key : keys) ++counts[key - base];
    Key* next = keys.data();
    for (Key i = 0; i < range; ++i) next = std::fill_n(next, counts[i], base + i);
    return true;
  }

  static void sort_within(std::span<Key> keys, int depth) {
    for (; keys.size() > 1; --depth) {
      const std::size_t size = keys.size();
      if (keys.front() == keys.back() && are_all_equal(keys)) return;
      if (size > kMaxNetwork && sort_by_counting(keys)) return;
      const bool fills_network = size <= kMinPartition || 10 * size >= 7 * std::bit_ceil(size);
      if (size <= kMaxNetwork && fills_network) return sort_by_network(keys);
      if (depth == 0) return std::sort(keys.begin(), keys.end());

      // A network costs as much as the next power of two, so the last cuts aim just below one.
      const auto aim = 0.87 * static_cast<double>(std::min(std::bit_floor(size), kMaxNetwork));
      const double share = size < 3 * kMaxNetwork ? aim / static_cast<double>(size) : 0.5;
      const Key pivot = estimate(keys, share, 64);
      std::size_t below = partition(keys, pivot);
      if (below > 0) {
        sort_within(keys.first(below), depth - 1);
      } else {  // The pivot is the least key, and its equals are in their place.
        below = pivot == std::numeric_limits<Key>::max() ? size : partition(keys, pivot + 1);
      }
      keys = keys.subspan(below);
    }
  }
};

template <class Key>
void run_network(std::span<const Comparator> network, Key* keys) {
  const hn::CappedTag<Key, kNetworkLanes> d;
  for (const auto [low, high] : network) {
    for (std::size_t lane = 0; lane < kNetworkLanes; lane += hn::Lanes(d)) {
      const auto first = hn::Load(d, keys + low + lane);
      const auto second = hn::Load(d, keys + high + lane);
      hn::Store(hn::Min(first, second), d, keys + low + lane);
      hn::Store(hn::Max(first, second), d, keys + high + lane);
    }
  }
}

template <class Key>
const IntegerKernels<Key>& integer_kernels() {
  static constexpr IntegerKernels<Key> kKernels{.sort = Quicksort<Key>::sort,
                                                .partition = Quicksort<Key>::partition,
                                                .estimate = Quicksort<Key>::estimate,
                                                .run_network = run_network<Key>};
  return kKernels;
}

}  // namespace
}  // namespace gemcut::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gemcut::cpu {

template <class Key>
const IntegerKernels<Key>& IntegerKernels<Key>::of(Isa isa) {
  return GEMCUT_FOR_ISA(isa, integer_kernels<Key>)();
}

template struct IntegerKernels<std::int32_t>;
template struct IntegerKernels<std::int64_t>;

}  // namespace gemcut::cpu
#endif
