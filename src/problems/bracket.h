// Narrowing a selection with a subsample (Floyd and Rivest). Two elements of it are chosen so that
// the wanted ranks very likely lie between them; one pass counts what is below and keeps what is
// inside. The counts show for certain whether that worked, and if not another subsample is drawn.
//
// The ends are keys with positions, so a flood of ties narrows like any other data.
#pragma once

#include "core/key_prefix.h"
#include "core/strata.h"
#include "problems/select.h"

namespace gemcut {

/// The keys that are inside a bracket, at one place in the row.
template <class Key>
struct KeyLimits {
  Key low;
  Key high;
  bool all_are_below;
  bool none_is_inside;
};

/// An interval of the stable order. Its positions are multiples of the pass's group size.
template <class Key>
struct Bracket {
  static constexpr Key kMax = MagnitudeRange<Key>::kLargest;
  static constexpr Key kMin = ~kMax;

  Key low_key = kMin;
  Key high_key = kMax;
  std::uint32_t low_position = 0;            ///< Ties of `low_key` before it are below.
  std::uint32_t high_position = UINT32_MAX;  ///< Ties of `high_key` from it on are above.

  [[nodiscard]] GEMCUT_PORTABLE KeyLimits<Key> at(std::uint32_t position) const {
    const bool is_early = position < low_position;
    const bool is_late = position >= high_position;
    const bool all_are_below = is_early && low_key == kMax;
    const bool all_are_above = is_late && high_key == kMin;
    return {.low = is_early && !all_are_below ? low_key + 1 : low_key,
            .high = is_late && !all_are_above ? high_key - 1 : high_key,
            .all_are_below = all_are_below,
            .none_is_inside = all_are_below || all_are_above};
  }
};

/// What a pass counted.
struct Tally {
  std::uint32_t below = 0;
  std::uint32_t inside = 0;
  std::uint32_t nans = 0;

  [[nodiscard]] GEMCUT_PORTABLE bool holds(const Target& window) const {
    return below <= window.lower && window.upper < std::int64_t{below} + inside;
  }
};

struct Subsampling {
  /// Rows must be shorter, so that positions rounded up to a group fit 32 bits.
  static constexpr std::int64_t kMaxLength = UINT32_MAX - (1 << 24);

  int subsample_size;
  /// The margin on each side, in standard deviations: 2.5 misses one time in 200, 4 one in 30,000.
  float deviations;
  int group;  ///< Elements that a pass takes at once, a power of two.

  /// The bracket round `window` of `size` elements. `key_at(rank)` and `position_at(rank)` describe
  /// the sorted subsample.
  template <class Key, class KeyAt, class PositionAt>
  [[nodiscard]] GEMCUT_PORTABLE Bracket<Key> bracket(const Target& window, std::uint32_t size,
                                                     const KeyAt& key_at,
                                                     const PositionAt& position_at) const {
    const float scale = static_cast<float>(subsample_size) / static_cast<float>(size);
    const float first = static_cast<float>(window.lower) * scale;
    const float last = static_cast<float>(window.upper + 1) * scale;
    const auto low = static_cast<int>(floorf(first - margin(first))) - 1;
    const auto high = static_cast<int>(ceilf(last + margin(last)));
    const auto in_group = static_cast<std::uint32_t>(group - 1);
    Bracket<Key> result;
    if (low >= 0) {
      result.low_key = key_at(low);
      result.low_position = position_at(low) & ~in_group;
    }
    if (high < subsample_size) {
      result.high_key = key_at(high);
      result.high_position = (position_at(high) | in_group) + 1;
    }
    return result;
  }

  /// Room that is very likely enough for the inside of that bracket.
  [[nodiscard]] std::int64_t capacity(const Target& window, std::int64_t size) const {
    const float scale = static_cast<float>(subsample_size) / static_cast<float>(size);
    const float first = static_cast<float>(window.lower) * scale;
    const float last = static_cast<float>(window.upper + 1) * scale;
    const float width = fminf(last + margin(last) + 2, static_cast<float>(subsample_size)) -
                        fmaxf(first - margin(first) - 2, 0);
    const auto elements = static_cast<std::int64_t>((width + margin(width)) / scale) + 2 * group;
    return elements < size ? elements : size;
  }

 private:
  /// For the number of the subsample's elements below a rank at which `expected` are expected.
  [[nodiscard]] GEMCUT_PORTABLE float margin(float expected) const {
    const float above = fmaxf(1 - expected / static_cast<float>(subsample_size), 0);
    return deviations * (sqrtf(expected * above) + 1);
  }
};

/// The ranks that one selection must find: all of a top-k, or those of one other answer.
GEMCUT_PORTABLE Target window_of(const Question& question, std::int64_t answer, std::int64_t length,
                                 std::int64_t nans) {
  if (question.wants_one_window()) {
    return {.lower = question.fixed_rank, .upper = question.fixed_rank + question.answers - 1};
  }
  return question.target(answer, length, nans);
}

/// The window to aim at before a row's NaNs are counted, given `key_at(rank)` for its sorted
/// subsample.
template <class KeyAt>
GEMCUT_PORTABLE Target likely_window(const SelectProblem& problem, std::int64_t answer,
                                     int subsample_size, const KeyAt& key_at) {
  const std::int64_t length = problem.keys.length;
  int numbers = subsample_size;
  if (problem.question.heeds_nan() && problem.question.skips_nan) {
    for (int low = 0; low < numbers;) {
      const int middle = (low + numbers) / 2;
      if (key_at(middle) == problem.codec.nan_key) {
        numbers = middle;
      } else {
        low = middle + 1;
      }
    }
  }
  return window_of(problem.question, answer, length,
                   length * (subsample_size - numbers) / subsample_size);
}

/// A window in the middle, whose bracket is the widest that two neighbouring ranks can have.
inline Target middle_window(std::int64_t size) {
  return {.lower = size / 2 - 1, .upper = size / 2};
}

}  // namespace gemcut
