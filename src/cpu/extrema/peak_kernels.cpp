#include "cpu/extrema/peak_kernels.h"

#include <algorithm>

#include "cpu/highway_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/extrema/peak_kernels.cpp"
#include <hwy/foreach_target.h>
// Highway's other headers must follow that one.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace gemcut::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// The operations of a `Ranking`, on vectors.
template <class Order>
struct Lanes {
  using Element = Order::Element;
  using Key = Order::Key;
  using Tag = hn::ScalableTag<Key>;
  using Keys = hn::Vec<Tag>;
  static constexpr Tag kTag{};
  static constexpr hn::RebindToUnsigned<Tag> kBitsTag{};
  static constexpr std::size_t kCount = hn::MaxLanes(kTag);

  static HWY_INLINE Keys encode(Order order, hn::Vec<decltype(kBitsTag)> elements) {
    const Keys flipped = hn::BitCast(kTag, hn::Xor(elements, hn::Set(kBitsTag, order.flip)));
    if constexpr (Order::kIsHalf) {
      const Keys top = hn::Set(kTag, Order::kTop);
      const Keys magnitude = hn::And(flipped, top);
      return hn::IfThenElse(hn::Gt(magnitude, hn::Set(kTag, static_cast<Key>(order.infinity))), top,
                            hn::IfNegativeThenNegOrUndefIfZero(flipped, magnitude));
    } else {
      return flipped;
    }
  }

  static HWY_INLINE Keys load(Order order, const Element* elements) {
    return encode(order, hn::LoadU(kBitsTag, elements));
  }

  static HWY_INLINE auto beats(Keys keys, Keys others) {
    if constexpr (Order::kIsFloat) {
      return hn::AndNot(hn::Le(keys, others), hn::Eq(others, others));
    } else {
      return hn::Gt(keys, others);
    }
  }

  /// The best of `first` and `count` more, at least one. A NaN beats all, and +0 beats -0.
  static HWY_INLINE Keys best_of(Keys first, auto count, const auto& next) {
    Keys best = first;
    Keys all_signs = first;
    Keys nan = first;  // A mask's set bits are a NaN, so it stays set.
    for (int i = 0; i < count; ++i) {
      const Keys keys = next(i);
      best = hn::Max(best, keys);
      if constexpr (Order::kIsFloat) {
        all_signs = hn::And(all_signs, keys);
        nan = hn::VecFromMask(kTag, hn::IsEitherNaN(nan, keys));
      }
    }
    if constexpr (Order::kIsFloat) best = hn::Or(hn::CopySign(best, all_signs), nan);
    return best;
  }

  static HWY_INLINE Key best_lane(Keys keys) {
    if constexpr (Order::kIsFloat) {
      if (!hn::AllFalse(kTag, hn::IsNaN(keys))) return std::numeric_limits<Key>::quiet_NaN();
    }
    return hn::ReduceMax(kTag, keys);
  }
};

/// How far ahead to ask for memory: the processor's own prefetching stops at each page.
constexpr std::size_t kPrefetchBytes = 2048;
/// A run too long for the caches is read at several places at once, to keep more misses in flight.
constexpr std::size_t kStreams = 4;
constexpr std::size_t kLeastBytesForStreams = 1 << 20;

/// Calls `four(first)` for each group of four vectors of a run, and `one(first)` for the vectors
/// that remain. It leaves out the last vector, which may overlap the one before it.
template <class Order, class Four, class One>
HWY_INLINE void for_each_in_run(const typename Order::Element* run, std::size_t length,
                                const Four& four, const One& one) {
  constexpr std::size_t kCount = Lanes<Order>::kCount;
  constexpr std::size_t kGroup = 4 * kCount;
  const auto visit = [&](std::size_t first) HWY_ATTR {
    for (std::size_t line = 0; line < kGroup * sizeof(*run); line += 64) {
      hwy::Prefetch(reinterpret_cast<const char*>(run + first) + kPrefetchBytes + line);
    }
    four(run + first);
  };
  std::size_t i = 0;
  if (length * sizeof(*run) >= kLeastBytesForStreams) {
    const std::size_t part = length / kStreams / kGroup * kGroup;
    for (; i < part; i += kGroup) {
      for (std::size_t stream = 0; stream < kStreams; ++stream) visit(stream * part + i);
    }
    i = kStreams * part;
  }
  for (; i + kGroup <= length; i += kGroup) visit(i);
  for (; i + kCount < length; i += kCount) one(run + i);
}

/// The best key of each lane, in a run that fills a vector. If it `TellsZerosApart`, +0 beats -0.
template <bool TellsZerosApart, class Order, std::size_t N>
HWY_INLINE void sweep(const std::array<Order, N> orders, const typename Order::Element* run,
                      std::size_t length, typename Lanes<Order>::Keys (&best)[N]) {
  using L = Lanes<Order>;
  for (std::size_t n = 0; n < N; ++n) best[n] = L::load(orders[n], run + length - L::kCount);
  for_each_in_run<Order>(
      run, length,
      [&](const auto* first) HWY_ATTR {
        for (std::size_t n = 0; n < N; ++n) {
          const auto at = [&](int k) HWY_ATTR { return L::load(orders[n], first + k * L::kCount); };
          best[n] = hn::Max(best[n], hn::Max(hn::Max(at(0), at(1)), hn::Max(at(2), at(3))));
        }
      },
      [&](const auto* first) HWY_ATTR {
        for (std::size_t n = 0; n < N; ++n) best[n] = hn::Max(best[n], L::load(orders[n], first));
      });
}

/// For floats it takes fewer instructions to flip nothing, and to watch for NaNs two at a time.
template <bool TellsZerosApart, class Order, std::size_t N>
  requires Order::kIsFloat
HWY_INLINE void sweep(const std::array<Order, N> orders, const typename Order::Element* run,
                      std::size_t length, typename Lanes<Order>::Keys (&best)[N]) {
  using L = Lanes<Order>;
  const auto at = [](const auto* first, int k)
                      HWY_ATTR { return L::load({}, first + k * L::kCount); };
  auto least = at(run + length - L::kCount, 0);
  auto greatest = least;
  auto has_nan = hn::IsNaN(least);
  // The least is negative if any element is, and the greatest if all are.
  auto any_sign = least;
  auto all_signs = least;
  const auto take = [&](auto a, auto b, auto c, auto d) HWY_ATTR {
    least = hn::Min(least, hn::Min(hn::Min(a, b), hn::Min(c, d)));
    greatest = hn::Max(greatest, hn::Max(hn::Max(a, b), hn::Max(c, d)));
    has_nan = hn::Or(has_nan, hn::Or(hn::IsEitherNaN(a, b), hn::IsEitherNaN(c, d)));
    any_sign = hn::Or3(any_sign, hn::Or3(a, b, c), d);
    all_signs = hn::And(all_signs, hn::And(hn::And(a, b), hn::And(c, d)));
  };
  for_each_in_run<Order>(
      run, length,
      [&](const auto* first)
          HWY_ATTR { take(at(first, 0), at(first, 1), at(first, 2), at(first, 3)); },
      [&](const auto* first) HWY_ATTR {
        const auto a = at(first, 0);
        least = hn::Min(least, a);
        greatest = hn::Max(greatest, a);
        has_nan = hn::Or(has_nan, hn::IsNaN(a));
        any_sign = hn::Or(any_sign, a);
        all_signs = hn::And(all_signs, a);
      });
  if constexpr (TellsZerosApart) {
    least = hn::CopySign(least, any_sign);
    greatest = hn::CopySign(greatest, all_signs);
  }
  for (std::size_t n = 0; n < N; ++n) {
    best[n] =
        hn::Or(orders[n].flip != 0 ? hn::Neg(least) : greatest, hn::VecFromMask(L::kTag, has_nan));
  }
}

template <class Order, std::size_t N>
std::array<typename Order::Key, N> best_along(const std::array<Order, N>& orders,
                                              std::span<const typename Order::Element> run) {
  using L = Lanes<Order>;
  std::array<typename Order::Key, N> keys;
  if (run.size() < L::kCount) {
    for (std::size_t n = 0; n < N; ++n) {
      keys[n] = orders[n].lowest();
      for (const auto element : run) keys[n] = Order::merged(orders[n].key(element), keys[n]);
    }
    return keys;
  }
  typename L::Keys best[N];
  sweep<true>(orders, run.data(), run.size(), best);
  for (std::size_t n = 0; n < N; ++n) {
    keys[n] = L::best_lane(best[n]);
    if constexpr (Order::kIsFloat) {
      if (keys[n] == 0) keys[n] = hn::AllTrue(L::kTag, hn::IsNegative(best[n])) ? -0.0F : 0.0F;
    }
  }
  return keys;
}

/// Finds the first stretch that holds the best key, and then reads only that one again.
template <class Order>
std::size_t first_along(const Order& order, std::span<const typename Order::Element> run) {
  using L = Lanes<Order>;
  if (run.size() < L::kCount) {
    std::size_t first = 0;
    auto peak = order.key(run[0]);
    for (std::size_t i = 1; i < run.size(); ++i) {
      const auto key = order.key(run[i]);
      first = Order::beats(key, peak) ? i : first;
      peak = Order::better(key, peak);
    }
    return first;
  }

  constexpr std::size_t kStretch = 32 * L::kCount;
  const std::size_t last = run.size() - L::kCount;
  auto peak = hn::Set(L::kTag, order.lowest());
  std::size_t found = 0;
  for (std::size_t next = 0; next < run.size(); next += kStretch) {
    const std::size_t start = std::min(next, last);
    typename L::Keys best[1];
    sweep<false>(std::array{order}, &run[start], std::min(kStretch, run.size() - start), best);
    if (hn::AllFalse(L::kTag, L::beats(best[0], peak))) continue;
    peak = hn::Set(L::kTag, L::best_lane(best[0]));
    found = start;
    if constexpr (Order::kIsFloat) {
      if (std::isnan(hn::GetLane(peak))) break;
    }
  }
  for (; found < last; found += L::kCount) {
    if (!hn::AllTrue(L::kTag, L::beats(peak, L::load(order, &run[found])))) break;
  }
  found = std::min(found, last);
  // No lane matches only if another thread has changed the run.
  const auto lane =
      hn::FindFirstTrue(L::kTag, hn::Not(L::beats(peak, L::load(order, &run[found]))));
  return found + std::max<std::intptr_t>(lane, 0);
}

/// Calls `visit(row, begin, count, load)` for each vector of rows and a few columns at a time,
/// where `load(column)` gives their bits.
template <class Order, class Visit>
HWY_INLINE void for_each_vector(const Block<typename Order::Element> block, const Visit& visit) {
  using L = Lanes<Order>;
  // Each column is a stream to prefetch, and may compete for the eight ways of one cache set.
  constexpr int kColumns = 8;
  constexpr int kCount = L::kCount;
  const int whole_rows = block.rows / kCount * kCount;
  const int other_rows = block.rows - whole_rows;
  // Where columns follow each other closely, a whole vector stays inside the block.
  const std::int64_t safe_columns =
      other_rows > 0 && block.step > 0 && block.step <= block.rows
          ? block.length - ceil_div<std::int64_t>(kCount - other_rows, block.step)
          : 0;
  for (int begin = 0; begin < block.length; begin += kColumns) {
    const int count = std::min(kColumns, block.length - begin);
    const int end_row = begin + count <= safe_columns ? block.rows : whole_rows;
    const auto visit_whole = [&](int first, auto known_count) HWY_ATTR {
      for (int row = 0; row < end_row; row += kCount) {
        visit(row, first, known_count,
              [&](int column) HWY_ATTR { return hn::LoadU(L::kBitsTag, block.at(row, column)); });
      }
    };
    if (count == kColumns) {
      visit_whole(begin, std::integral_constant<int, kColumns>());
    } else {
      for (int i = 0; i + 1 < count; i += 2)
        visit_whole(begin + i, std::integral_constant<int, 2>());
      if (count % 2 != 0) visit_whole(begin + count - 1, std::integral_constant<int, 1>());
    }
    if (end_row == block.rows) continue;
    visit(whole_rows, begin, count, [&](int column) HWY_ATTR {
      return hn::LoadN(L::kBitsTag, block.at(whole_rows, column), other_rows);
    });
  }
}

template <class Order, std::size_t N>
void best_across(const std::array<Order, N>& lent_orders,
                 const Block<typename Order::Element>& block,
                 const std::array<typename Order::Key*, N> keys) {
  using L = Lanes<Order>;
  const std::array<Order, N> orders = lent_orders;
  for_each_vector<Order>(block, [&](int row, int begin, auto count, const auto& load) HWY_ATTR {
    typename L::Keys best[N];
    for (std::size_t n = 0; n < N; ++n) {
      best[n] = L::best_of(
          begin == 0 ? hn::Set(L::kTag, orders[n].lowest()) : hn::LoadU(L::kTag, &keys[n][row]),
          count, [&](int i) HWY_ATTR { return L::encode(orders[n], load(begin + i)); });
    }
    for (std::size_t n = 0; n < N; ++n) hn::StoreU(best[n], L::kTag, &keys[n][row]);
  });
}

template <class Order>
void first_across(const Order& lent_order, const Block<typename Order::Element>& block,
                  PerRow<typename Order::Element>& columns) {
  using L = Lanes<Order>;
  const Order order = lent_order;
  alignas(64) PerRow<typename Order::Key> keys;
  for_each_vector<Order>(block, [&](int row, int begin, auto count, const auto& load) HWY_ATTR {
    constexpr auto d = L::kBitsTag;
    auto peak = begin == 0 ? hn::Set(L::kTag, order.lowest()) : hn::Load(L::kTag, &keys[row]);
    auto first = begin == 0 ? hn::Zero(d) : hn::LoadU(d, &columns[row]);
    auto here = hn::Set(d, static_cast<Order::Element>(begin));
    for (int i = 0; i < count; ++i) {
      const auto key = L::encode(order, load(begin + i));
      const auto is_better = L::beats(key, peak);
      peak = hn::IfThenElse(is_better, key, peak);
      first = hn::IfThenElse(hn::RebindMask(d, is_better), here, first);
      here = hn::Add(here, hn::Set(d, 1));
    }
    hn::Store(peak, L::kTag, &keys[row]);
    hn::StoreU(first, d, &columns[row]);
  });
}

template <class Order>
constexpr PeakKernels<Order> kPeakKernels{
    .one = {.along = best_along<Order, 1>, .across = best_across<Order, 1>},
    .both = {.along = best_along<Order, 2>, .across = best_across<Order, 2>},
    .first_along = first_along<Order>,
    .first_across = first_across<Order>};

}  // namespace
}  // namespace gemcut::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gemcut::cpu {

template <class Order>
const PeakKernels<Order>& PeakKernels<Order>::of(Isa isa) {
  return *GEMCUT_FOR_ISA(isa, kPeakKernels<Order>);
}

template struct PeakKernels<Ranking<std::int8_t>>;
template struct PeakKernels<Ranking<std::int16_t>>;
template struct PeakKernels<Ranking<std::int32_t>>;
template struct PeakKernels<Ranking<std::int64_t>>;
template struct PeakKernels<Ranking<Half>>;
template struct PeakKernels<Ranking<float>>;
template struct PeakKernels<Ranking<double>>;

}  // namespace gemcut::cpu
#endif
