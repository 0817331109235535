// Top-k, k-th value, median and quantile are one problem: each answer for a row is the element at
// some rank of its stable order, or lies between two neighbours in it.
#pragma once

#include <cmath>

#include "core/floats.h"
#include "core/key_codec.h"
#include "core/rows.h"
#include "core/shape_class.h"
#include "gemcut/select.h"

namespace gemcut {

/// The ranks that an answer comes from, and how far it lies from the lower to the upper.
struct Target {
  std::int64_t lower;
  std::int64_t upper;
  double weight = 0;
};

struct Question {
  enum class Kind : std::uint8_t { leading, fixed, median, quantile };

  Kind kind = Kind::leading;
  DType dtype{};             ///< The input's.
  std::int64_t answers = 1;  ///< Per row.
  std::int64_t fixed_rank = 0;
  bool skips_nan = false;

  Interpolation interpolation{};
  double single_q = 0;  ///< If there is no array `q`.
  const void* q = nullptr;
  std::int64_t q_step = 0;
  DType q_dtype{};
  bool ranks_in_float32 = false;
  bool fuses_multiply_add = true;
  bool takes_mean = false;

  /// Whether its answers are successive ranks from `fixed_rank` on. A GPU takes only one fixed
  /// rank.
  [[nodiscard]] GEMCUT_PORTABLE bool wants_one_window() const { return kind <= Kind::fixed; }

  /// Whether the number of NaNs in a row changes its targets.
  [[nodiscard]] GEMCUT_PORTABLE bool heeds_nan() const {
    return kind >= Kind::median && dtype >= DType::float16;
  }

  /// Whether the answer is the row's first NaN or, if `takes_last_nan`, its last.
  [[nodiscard]] GEMCUT_PORTABLE bool is_nan(std::int64_t length, std::int64_t nans) const {
    return nans > 0 && (!skips_nan || nans == length);
  }
  /// That is where PyTorch sends such a row's gradient.
  [[nodiscard]] GEMCUT_PORTABLE bool takes_last_nan() const {
    return kind == Kind::quantile && !skips_nan;
  }

  /// `nans` must be zero unless it heeds them.
  [[nodiscard]] GEMCUT_PORTABLE Target target(std::int64_t answer, std::int64_t length,
                                              std::int64_t nans) const {
    const auto at = [](std::int64_t rank) { return Target{.lower = rank, .upper = rank}; };
    if (kind <= Kind::fixed) return at(fixed_rank + answer);
    if (is_nan(length, nans)) return at(takes_last_nan() ? length - 1 : length - nans);
    const std::int64_t last = length - nans - 1;
    if (kind == Kind::median) return at(last / 2);

    const double rank = quantile_rank(answer, last);
    const auto lower = static_cast<std::int64_t>(rank);
    const double weight = rank - static_cast<double>(lower);
    const std::int64_t upper = weight > 0 ? lower + 1 : lower;
    if (interpolation == Interpolation::lower) return at(lower);
    if (interpolation == Interpolation::higher) return at(upper);
    if (interpolation == Interpolation::nearest) {
      return at(weight > 0.5 || (weight == 0.5 && lower % 2 != 0) ? upper : lower);
    }
    return {.lower = lower,
            .upper = upper,
            .weight = interpolation == Interpolation::linear ? weight : 0.5};
  }

  /// Interpolates even between an element and itself, as PyTorch does: that makes inf a NaN.
  template <class Bits>
  [[nodiscard]] GEMCUT_PORTABLE Bits value(Bits lower, Bits upper, double weight) const {
    if (kind != Kind::quantile ||
        (interpolation != Interpolation::linear && interpolation != Interpolation::midpoint)) {
      return lower;
    }
    if constexpr (sizeof(Bits) == 8) {
      return same_bits<Bits>(between(same_bits<double>(lower), same_bits<double>(upper), weight));
    } else {
      return static_cast<Bits>(bits_from(
          dtype,
          between(float_from(dtype, lower), float_from(dtype, upper), static_cast<float>(weight))));
    }
  }

 private:
  [[nodiscard]] GEMCUT_PORTABLE double quantile_rank(std::int64_t answer, std::int64_t last) const {
    const double given = q != nullptr ? double_at(q, q_dtype, answer * q_step) : single_q;
    const double fraction = fmin(fmax(given, 0.0), 1.0);
    if (ranks_in_float32) return static_cast<float>(fraction) * static_cast<float>(last);
    // The minimum changes nothing, but keeps the product from being fused into what follows.
    return fmin(fraction * static_cast<double>(last), static_cast<double>(last));
  }

  template <class Float>
  [[nodiscard]] GEMCUT_PORTABLE Float between(Float lower, Float upper, Float weight) const {
    if (takes_mean) return lower == upper ? lower : (lower + upper) / 2;
    const bool is_near_lower = weight < Float{0.5};
    const Float factor = is_near_lower ? weight : weight - 1;
    const Float base = is_near_lower ? lower : upper;
    return fuses_multiply_add ? std::fma(factor, upper - lower, base)
                              : factor * (upper - lower) + base;
  }
};

/// The rows in which an answer equals another element.
struct TieMarks {
  Rows flags;  ///< All false at first.
  bool any_nan_ties;

  void mark(std::int64_t row) const { flags.elements<bool>()[flags.offset(row)] = true; }
};

/// There is at least one row, one element in it and one answer for it.
struct SelectProblem {
  Device device;
  KeyCodec codec;
  Question question;
  Rows keys;
  /// Each has a column for each answer, and may be absent.
  Rows values;
  Rows indices;
  Rows upper_indices;
  const TieMarks* ties = nullptr;  ///< Only for `cpu::select_marking_ties`.

  [[nodiscard]] ShapeClass shape_class() const {
    return ShapeClass::of(question.kind == Question::Kind::leading ? "topk" : "ranks",
                          element_name(codec.is_float()), keys.layout_name(),
                          {.bits = codec.bits,
                           .length = keys.length,
                           .rows = keys.count,
                           .others = {{{"answers", question.answers}}}});
  }
};

namespace cpu {
/// Returns false, with no answers written, if the chosen variant does not see ties as it goes.
bool select_marking_ties(const SelectProblem& problem, const Context& context);
}  // namespace cpu

/// An element, and where it stands in its row.
template <class Bits>
struct Found {
  Bits element;
  std::int64_t position;
};

/// Writes the answers for one row.
template <class Bits>
class Answers {
 public:
  GEMCUT_PORTABLE Answers(const SelectProblem& problem, std::int64_t row)
      : problem_(problem),
        values_(start<Bits>(problem.values, row)),
        indices_(start<std::int64_t>(problem.indices, row)),
        upper_indices_(start<std::int64_t>(problem.upper_indices, row)) {}

  GEMCUT_PORTABLE void write(std::int64_t answer, Found<Bits> found) const {
    if (values_ != nullptr) values_[answer * problem_.values.step] = found.element;
    if (indices_ != nullptr) indices_[answer * problem_.indices.step] = found.position;
  }

  GEMCUT_PORTABLE void write(std::int64_t answer, Found<Bits> lower, Found<Bits> upper,
                             double weight) const {
    write(answer, {.element = problem_.question.value(lower.element, upper.element, weight),
                   .position = lower.position});
    if (upper_indices_ != nullptr)
      upper_indices_[answer * problem_.upper_indices.step] = upper.position;
  }

  /// Writes every `stride`-th answer from `first` on, given `at(rank)` for the whole row.
  template <class At>
  GEMCUT_PORTABLE void write_from_order(const At& at, std::int64_t first,
                                        std::int64_t stride) const {
    const Question& question = problem_.question;
    if (first >= question.answers) return;
    if (question.kind <= Question::Kind::fixed) {
      for (std::int64_t i = first; i < question.answers; i += stride)
        write(i, at(question.fixed_rank + i));
      return;
    }
    const std::int64_t nans = question.heeds_nan() ? count_nans(at) : 0;
    for (std::int64_t i = first; i < question.answers; i += stride) {
      const Target target = question.target(i, problem_.keys.length, nans);
      const Found<Bits> lower = at(target.lower);
      write(i, lower, target.upper == target.lower ? lower : at(target.upper), target.weight);
    }
  }

 private:
  template <class T>
  GEMCUT_PORTABLE static T* start(const Rows& rows, std::int64_t row) {
    return rows ? rows.elements<T>() + rows.offset(row) : nullptr;
  }

  template <class At>
  [[nodiscard]] GEMCUT_PORTABLE std::int64_t count_nans(const At& at) const {
    const auto is_nan = [&](std::int64_t rank) { return problem_.codec.is_nan(at(rank).element); };
    std::int64_t high = problem_.keys.length - 1;
    if (!is_nan(high)) return 0;
    for (std::int64_t low = 0; low < high;) {
      const std::int64_t middle = (low + high) / 2;
      if (is_nan(middle)) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    return problem_.keys.length - high;
  }

  const SelectProblem& problem_;
  Bits* values_;
  std::int64_t* indices_;
  std::int64_t* upper_indices_;
};

}  // namespace gemcut
