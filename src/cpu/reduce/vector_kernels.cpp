// A fold is written once, for a walk whose `total` gives each lane its row's result. A last vector
// overlaps the one before it, so no load needs a mask.

#include "cpu/reduce/vector_kernels.h"

#include <algorithm>
#include <array>

#include "cpu/highway_targets.h"
#include "cpu/skeletons/prefetch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/reduce/vector_kernels.cpp"
#include <hwy/foreach_target.h>
// Highway's other headers must follow that one.
#include <hwy/highway.h>

#include "cpu/exponential-inl.h"
#include "cpu/halves-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gemcut::cpu::HWY_NAMESPACE {
namespace {

/// The distance from one vector of a row's elements to the next. For a vector across short,
/// adjacent rows, it is a vector's worth of their memory.
template <int Lanes>
std::int64_t vector_step_of(const StripSizes& sizes) {
  const Upcoming& next = sizes.upcoming;
  return sizes.lie_across && next.row_step < next.element_step ? next.element_step
                                                               : Lanes * next.element_step;
}

/// Calls `visit(first lane's place)` for vectors that cover `length` numbers.
template <int Lanes, class Visit>
HWY_INLINE void for_each_vector(int length, const Visit& visit) {
  for (int at = 0; at < length; at += Lanes) visit(std::min(at, length - Lanes));
}

template <class T, class Real, bool LiesAcross>
struct Walk {
  using D = hn::ScalableTag<Real>;
  using V = hn::Vec<D>;
  static constexpr int kLanes = hn::MaxLanes(D());
  static constexpr bool kLiesAcross = LiesAcross;
  static constexpr bool kIsRough = kIsHalf<T>;

  const T* first;
  std::int64_t pitch;
  int count;  ///< Of each row's elements.
  const std::byte* upcoming;
  std::int64_t upcoming_offset;
  std::int64_t upcoming_step;

  /// Stores each row's sum of terms, and writes the terms to `kept` unless that is null. One term
  /// may dwarf the others and round each of them, so all the additions are in float64.
  template <bool Prefetches = true, class Term>
  HWY_INLINE void add_terms(const Term& term, Real* kept, std::int64_t kept_pitch,
                            double* to) const {
    const hn::ScalableTag<double> wide;
    auto lower = hn::Zero(wide);
    auto upper = hn::Zero(wide);
    const auto add = [&](V terms) HWY_ATTR {
      if constexpr (std::is_same_v<Real, double>) {
        lower = hn::Add(lower, terms);
      } else {
        lower = hn::Add(lower, hn::PromoteLowerTo(wide, terms));
        upper = hn::Add(upper, hn::PromoteUpperTo(wide, terms));
      }
    };
    std::int64_t offset = upcoming_offset;
    const auto terms_at = [&](std::int64_t from, std::int64_t place) HWY_ATTR {
      if (Prefetches) prefetch_unchecked(upcoming, std::exchange(offset, offset + upcoming_step));
      const V terms = term(load(first + from));
      if (kept != nullptr) hn::StoreU(terms, D(), kept + place);
      return terms;
    };
    if constexpr (LiesAcross) {
      for (int i = 0; i < count; ++i) add(terms_at(i * pitch, i * kept_pitch));
      hn::StoreU(lower, wide, to);
      if constexpr (!std::is_same_v<Real, double>) hn::StoreU(upper, wide, to + kLanes / 2);
    } else {
      int at = 0;
      for (; at + kLanes <= count; at += kLanes) add(terms_at(at, at));
      if (const int last = count - kLanes; at < count)
        add(hn::IfThenZeroElse(hn::FirstN(D(), at - last), terms_at(last, last)));
      *to = hn::ReduceSum(wide, hn::Add(lower, upper));
    }
  }

  /// The same step, which also prefetches.
  template <class Step>
  [[nodiscard]] HWY_INLINE auto prefetching(const Step& step, std::int64_t& offset) const {
    return [&, first = upcoming, stride = upcoming_step](V sum, V x) HWY_ATTR {
      prefetch_unchecked(first, std::exchange(offset, offset + stride));
      return step(sum, x);
    };
  }

  static HWY_INLINE V load(const T* from) {
    const auto stored = hn::LoadU(hn::Rebind<T, D>(), from);
    if constexpr (std::is_same_v<T, Real>) {
      return stored;
    } else {
      return hn::PromoteTo(D(), stored);
    }
  }

  /// Four sums go side by side, to hide the latency of `step(sum, elements)`.
  template <class Step, class Join>
  [[nodiscard]] HWY_INLINE V lane_totals(V start, const Step& step, const Join& join) const {
    const std::int64_t stride = LiesAcross ? pitch : kLanes;
    int left = LiesAcross ? count : count / kLanes;
    const T* next = first;
    V sum = start;
    if (left >= 4) {
      V second = start;
      V third = start;
      V fourth = start;
      for (; left >= 4; left -= 4, next += 4 * stride) {
        sum = step(sum, load(next));
        second = step(second, load(next + stride));
        third = step(third, load(next + 2 * stride));
        fourth = step(fourth, load(next + 3 * stride));
      }
      sum = join(join(sum, second), join(third, fourth));
    }
#pragma GCC unroll 1
    for (; left > 0; --left, next += stride) sum = step(sum, load(next));
    if (LiesAcross || count % kLanes == 0) return sum;
    return hn::IfThenElse(hn::FirstN(D(), kLanes - count % kLanes), sum,
                          step(sum, load(first + count - kLanes)));
  }

  /// Stores each row's sum. A row's last few additions round the most, so those are in float64.
  template <bool Prefetches = true, class Step>
  HWY_INLINE void add_up(const Step& step, double* to) const {
    const auto add = [](V a, V b) HWY_ATTR { return hn::Add(a, b); };
    std::int64_t offset = upcoming_offset;
    const V sums = Prefetches ? lane_totals(hn::Zero(D()), prefetching(step, offset), add)
                              : lane_totals(hn::Zero(D()), step, add);
    const hn::ScalableTag<double> wide;
    if constexpr (LiesAcross) {
      store(sums, to);
    } else if constexpr (std::is_same_v<Real, double>) {
      *to = hn::ReduceSum(wide, sums);
    } else {
      *to = hn::ReduceSum(wide,
                          hn::Add(hn::PromoteLowerTo(wide, sums), hn::PromoteUpperTo(wide, sums)));
    }
  }

  template <class Step, class Join>
  [[nodiscard]] HWY_INLINE V total(V start, const Step& step, const Join& join) const {
    V sum = lane_totals(start, step, join);
    if constexpr (LiesAcross) return sum;

    const hn::RebindToSigned<D> di;
#pragma GCC unroll 4
    for (int distance = kLanes / 2; distance > 0; distance /= 2) {
      const auto partners = hn::Xor(hn::Iota(di, 0), hn::Set(di, distance));
      sum = join(sum, hn::TableLookupLanes(sum, hn::IndicesFromVec(D(), partners)));
    }
    return sum;
  }

  HWY_INLINE void store(V numbers, double* to) const {
    if constexpr (!LiesAcross) {
      *to = hn::GetLane(numbers);
    } else if constexpr (std::is_same_v<Real, double>) {
      hn::StoreU(numbers, D(), to);
    } else {
      const hn::ScalableTag<double> wide;
      hn::StoreU(hn::PromoteLowerTo(wide, numbers), wide, to);
      hn::StoreU(hn::PromoteUpperTo(wide, numbers), wide, to + kLanes / 2);
    }
  }
};

template <class D>
HWY_NOINLINE hn::Vec<D> powers_of(D d, hn::Vec<D> bases, double exponent) {
  std::array<hn::TFromD<D>, hn::MaxLanes(D())> lanes;
  hn::StoreU(bases, d, lanes.data());
  for (auto& each : lanes) each = std::pow(each, static_cast<hn::TFromD<D>>(exponent));
  return hn::LoadU(d, lanes.data());
}

template <Fold Kind, class Rows>
HWY_INLINE void fold_one(const Rows& rows, const Recipe& recipe, Strips terms, FoldedRows folded,
                         int row) {
  using V = Rows::V;
  using Real = hn::TFromV<V>;
  const typename Rows::D d;
  const V zero = hn::Zero(d);
  const V infinity = hn::Set(d, std::numeric_limits<Real>::infinity());
  const auto add = [](V a, V b) HWY_ATTR { return hn::Add(a, b); };
  double* const sum = folded.sums + row;
  const auto add_up = [&](const auto& term) HWY_ATTR {
    rows.add_up([&](V own, V x) HWY_ATTR { return hn::Add(own, term(x)); }, sum);
  };
  // Across rows, a lane has a row's whole sum, whose roundings would skew a float32 norm.
  constexpr bool kWidensSquares = Rows::kLiesAcross && std::is_same_v<Real, float>;
  if constexpr (Kind == Fold::sum) {
    rows.add_up(add, sum);
  } else if constexpr (Kind == Fold::squares && kWidensSquares) {
    rows.add_terms([](V x) HWY_ATTR { return hn::Mul(x, x); }, nullptr, 0, sum);
  } else if constexpr (Kind == Fold::product) {
    const auto multiply = [](V a, V b) HWY_ATTR { return hn::Mul(a, b); };
    rows.store(rows.total(hn::Set(d, 1), multiply, multiply), sum);
  } else if constexpr (Kind == Fold::magnitudes) {
    add_up([](V x) HWY_ATTR { return hn::Abs(x); });
  } else if constexpr (Kind == Fold::squares) {
    rows.add_up([](V own, V x) HWY_ATTR { return hn::MulAdd(x, x, own); }, sum);
  } else if constexpr (Kind == Fold::powers) {
    add_up([&](V x) HWY_ATTR { return powers_of(d, hn::Abs(x), recipe.exponent); });
  } else if constexpr (Kind == Fold::nonzeros) {
    add_up([&](V x) HWY_ATTR { return hn::IfThenZeroElse(hn::Eq(x, zero), hn::Set(d, 1)); });
  } else if constexpr (!has_center(Kind)) {
    constexpr bool kIsGreatest = Kind == Fold::greatest_magnitude;
    const auto extreme = [](V a, V b) HWY_ATTR {
      const V size = hn::Abs(b);
      const auto wins = kIsGreatest ? hn::Gt(size, a) : hn::Lt(size, a);
      return hn::IfThenElse(hn::Or(wins, hn::IsNaN(size)), size, a);
    };
    rows.store(rows.total(kIsGreatest ? zero : infinity, extreme, extreme), sum);
  } else if constexpr (Kind == Fold::moments) {
    const V center =
        hn::Mul(rows.total(zero, add, add), hn::Set(d, 1 / static_cast<Real>(rows.count)));
    add_up([&](V x) HWY_ATTR { return hn::Sub(x, center); });
    const auto add_square = [&](V own, V x) HWY_ATTR {
      return hn::MulAdd(hn::Sub(x, center), hn::Sub(x, center), own);
    };
    const auto square = [&](V x) HWY_ATTR { return add_square(zero, x); };
    kWidensSquares ? rows.template add_terms<false>(square, nullptr, 0, folded.squares + row)
                   : rows.template add_up<false>(add_square, folded.squares + row);
    rows.store(center, folded.centers + row);
  } else {
    const auto greater = [](V a, V b) HWY_ATTR { return hn::Max(a, b); };
    const V center = rows.total(hn::Neg(infinity), greater, greater);
    auto* kept = static_cast<Real*>(terms.data);
    if (kept != nullptr) kept += row * (Rows::kLiesAcross ? 1 : terms.pitch);
    const auto add_exponentials = [&](const auto& gap_of) HWY_ATTR {
      const auto share = [&](V x) HWY_ATTR { return exp_up_to_zero<Rows::kIsRough>(d, gap_of(x)); };
      const auto term = [&](V x) HWY_ATTR { return exp_to_add<Rows::kIsRough>(d, gap_of(x)); };
      if (kept != nullptr) return rows.add_terms(share, kept, terms.pitch, sum);
      if (recipe.finish != Finish::softmax || Rows::kIsRough) return add_up(term);
      rows.add_terms(term, nullptr, 0, sum);
    };
    // Equal infinities are no distance apart. Other rows get the same bits either way.
    if (hn::AllTrue(d, hn::IsFinite(center))) {
      add_exponentials([&](V x) HWY_ATTR { return hn::Sub(x, center); });
    } else {
      add_exponentials(
          [&](V x) HWY_ATTR { return hn::IfThenZeroElse(hn::Eq(x, center), hn::Sub(x, center)); });
    }
    rows.store(center, folded.centers + row);
  }
}

template <class T, class Real>
void fold(const Recipe& recipe, StripSizes sizes, Strips input, Strips terms, FoldedRows folded) {
  using Across = Walk<T, Real, true>;
  const auto* const data = static_cast<const T*>(input.data);
  const std::int64_t step = vector_step_of<Across::kLanes>(sizes);
  const std::int64_t row_step = sizes.upcoming.row_step;
  const std::byte* const next = sizes.upcoming.first;
  with_constant<Fold::exponentials>(recipe.fold, [=](auto kind) HWY_ATTR {
    if (sizes.lie_across) {
      return for_each_vector<Across::kLanes>(sizes.length, [&](int row) HWY_ATTR {
        fold_one<kind>(Across{data + row, input.pitch, sizes.count, next, row * row_step, step},
                       recipe, terms, folded, row);
      });
    }
    for (int row = 0; row < sizes.count; ++row) {
      fold_one<kind>(Walk<T, Real, false>{data + row * input.pitch, 0, sizes.length, next,
                                          row * row_step, step},
                     recipe, terms, folded, row);
    }
  });
}

void merge(Fold fold, int rows, FoldedRows totals, double count, FoldedRows more,
           double more_count) {
  with_constant<Fold::exponentials>(fold, [=](auto kind) HWY_ATTR {
    GEMCUT_INDEPENDENT_STEPS
    for (int row = 0; row < rows; ++row) {
      const Folded<double> sum =
          merged<double>(kind, {totals.centers[row], totals.sums[row], totals.squares[row]}, count,
                         {more.centers[row], more.sums[row], more.squares[row]}, more_count);
      totals.sums[row] = sum.sum;
      if (has_center(kind)) totals.centers[row] = sum.center;
      if (kind == Fold::moments) totals.squares[row] = sum.squares;
    }
  });
}

template <class Real>
void finish(const Recipe& given, int rows, FoldedRows totals, double count, RowOutcomes outcomes) {
  with_constant<Finish::root_mean_square>(given.finish, [=, recipe = given](auto kind) HWY_ATTR {
    GEMCUT_INDEPENDENT_STEPS
    for (int row = 0; row < rows; ++row) {
      const Outcome<double> own = outcome_of<Real, double>(
          kind, recipe, {totals.centers[row], totals.sums[row], totals.squares[row]}, count);
      outcomes.results[row] = own.result;
      if (kind >= Finish::variance) outcomes.others[row] = own.other;
      if (!rewrites(kind)) continue;
      static_cast<Real*>(outcomes.centers)[row] = static_cast<Real>(own.center);
      static_cast<Real*>(outcomes.scales)[row] = static_cast<Real>(own.scale);
      const double rest = own.scale - static_cast<Real>(own.scale);
      static_cast<Real*>(outcomes.scale_rests)[row] =
          std::abs(rest) < HUGE_VAL ? static_cast<Real>(rest) : 0;
      static_cast<Real*>(outcomes.shifts)[row] = static_cast<Real>(own.shift);
    }
  });
}

template <class T, class Real, Finish Kind, bool LiesAcross>
void rewrite_strips(StripSizes sizes, RowOutcomes outcomes, Strips input, Strips weight,
                    Strips bias, Strips output) {
  const hn::ScalableTag<Real> d;
  const Upcoming next = sizes.upcoming;
  const std::int64_t strip_step =
      LiesAcross ? vector_step_of<hn::MaxLanes(d)>(sizes) : next.row_step;
  const std::int64_t lane_step = LiesAcross ? next.row_step : next.element_step;
  for (int strip = 0; strip < sizes.count; ++strip) {
    const auto start_of = [strip](Strips strips) {
      return strips.data != nullptr ? static_cast<Real*>(strips.data) + strip * strips.pitch
                                    : nullptr;
    };
    using From = std::conditional_t<Kind == Finish::quotient, Real, T>;
    const From* const from = static_cast<const From*>(input.data) + strip * input.pitch;
    const Real* const weights = start_of(weight);
    const Real* const biases = start_of(bias);
    T* const to = static_cast<T*>(output.data) + strip * output.pitch;
    const auto of_rows = [&](const void* array) HWY_ATTR {
      const auto* const numbers = static_cast<const Real*>(array);
      return [=, own = LiesAcross ? 0 : numbers[strip]](int at)
                 HWY_ATTR { return LiesAcross ? hn::LoadU(d, numbers + at) : hn::Set(d, own); };
    };
    const auto center = of_rows(outcomes.centers);
    const auto scale = of_rows(outcomes.scales);
    const auto scale_rest = of_rows(outcomes.scale_rests);
    const auto shift = of_rows(outcomes.shifts);
    for_each_vector<hn::MaxLanes(d)>(sizes.length, [&](int at) HWY_ATTR {
      prefetch_unchecked(next.first, strip * strip_step + at * lane_step);
      auto own = load_as<From>(d, from + at);
      if constexpr (Kind != Finish::quotient) own = hn::Sub(own, center(at));
      if constexpr (Kind == Finish::softmax) own = exp_up_to_zero<kIsHalf<T>>(d, own);
      if constexpr (Kind == Finish::softmax || Kind == Finish::quotient) {
        own = kIsHalf<T> ? hn::Mul(own, scale(at))
                         : hn::MulAdd(own, scale(at), hn::Mul(own, scale_rest(at)));
      } else if constexpr (Kind == Finish::log_softmax) {
        own = hn::Add(own, shift(at));
      } else {
        own = hn::MulAdd(own, scale(at),
                         kIsHalf<T> ? shift(at) : hn::MulAdd(own, scale_rest(at), shift(at)));
        const auto added =
            biases != nullptr ? hn::LoadU(d, biases + (at & bias.places)) : hn::Set(d, -0.0F);
        own = hn::MulAdd(
            own, weights != nullptr ? hn::LoadU(d, weights + (at & weight.places)) : hn::Set(d, 1),
            added);
      }
      store_as<T>(d, own, to + at);
    });
  }
}

template <class T, class Real>
void rewrite(Finish finish, StripSizes sizes, RowOutcomes outcomes, Strips input, Strips weight,
             Strips bias, Strips output) {
  const auto run = [&]<Finish Kind> {
    (sizes.lie_across
         ? rewrite_strips<T, Real, Kind, true>
         : rewrite_strips<T, Real, Kind, false>)(sizes, outcomes, input, weight, bias, output);
  };
  if (finish == Finish::quotient) return run.template operator()<Finish::quotient>();
  if (exponentiates(finish)) return run.template operator()<Finish::softmax>();
  if (finish == Finish::log_softmax) return run.template operator()<Finish::log_softmax>();
  run.template operator()<Finish::standard>();
}

template <class T, class Real>
constexpr RowKernels kKernels{fold<T, Real>, merge, finish<Real>,
                              rewrite<std::conditional_t<kIsHalf<T>, T, Real>, Real>};

const RowKernels& kernels_for(DType strips, DType lanes) {
  if (strips == DType::float64) return kKernels<double, double>;
  if (strips == DType::bfloat16) return kKernels<hwy::bfloat16_t, float>;
  return lanes == DType::float64 ? kKernels<float, double> : kKernels<float, float>;
}

}  // namespace
}  // namespace gemcut::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gemcut::cpu {

const RowKernels& RowKernels::of(DType strips, DType lanes, Isa isa) {
  return GEMCUT_FOR_ISA(isa, kernels_for)(strips, lanes);
}

}  // namespace gemcut::cpu
#endif
