// Distinct entries, the mode, and searches in sorted rows.
#pragma once

#include <functional>

#include "core/floats.h"
#include "core/key_codec.h"
#include "core/rows.h"
#include "gemcut/view.h"

namespace gemcut {

struct KeyRange {
  std::int64_t least;
  std::int64_t greatest;

  [[nodiscard]] GEMCUT_PORTABLE std::uint64_t span() const {
    return static_cast<std::uint64_t>(greatest) - static_cast<std::uint64_t>(least);
  }
  [[nodiscard]] bool has_nan(const KeyCodec& codec) const {
    return codec.is_float() && greatest == codec.nan_key;
  }
};

/// An element that has this key in ascending order.
template <class Bits>
GEMCUT_PORTABLE Bits element_with(std::int64_t key, const KeyCodec& codec) {
  return static_cast<Bits>(codec.is_float() && key < 0 ? -key | codec.negative_mask
                                                       : key ^ codec.flip);
}

/// `==`, under which a NaN equals nothing.
template <class Bits>
GEMCUT_PORTABLE bool are_equal(Bits first, Bits second, const KeyCodec& codec) {
  if (!codec.is_float()) return first == second;
  const bool are_zeros = ((first | second) & static_cast<Bits>(codec.magnitude_mask)) == 0;
  return first == second ? !codec.is_nan(first) : are_zeros;
}

/// Packed arrays with room for each distinct entry. Any may be null.
struct Entries {
  void* values = nullptr;
  std::int64_t* counts = nullptr;
  std::int64_t* first_indices = nullptr;
};

/// The input is `count` packed slices of `length` elements; both are at least one.
struct UniqueProblem {
  Device device;
  KeyCodec codec;
  const void* elements;
  int width;
  std::int64_t count;
  std::int64_t length = 1;
  bool is_consecutive = false;

  std::int64_t* inverse = nullptr;
  bool wants_first_indices = false;
  /// To be called once, with the number of entries, before anything is written.
  std::function<Entries(std::int64_t)> make;

  [[nodiscard]] bool needs_positions() const { return inverse != nullptr || wants_first_indices; }
  [[nodiscard]] Rows as_row() const {
    return Rows::packed(const_cast<void*>(elements), width, 1, count);
  }
};

/// Wide floats lie far apart even where there are few of them.
inline bool may_be_dense(const KeyCodec& codec) { return !codec.is_float() || codec.bits == 16; }

// Both back ends divide the problem among their variants alike.
inline bool is_consecutive(const UniqueProblem& problem) { return problem.is_consecutive; }
inline bool is_flat(const UniqueProblem& problem) {
  return !problem.is_consecutive && problem.length == 1;
}
inline bool has_slices(const UniqueProblem& problem) {
  return !problem.is_consecutive && problem.length > 1;
}
/// Its tallies have 32 bits.
inline bool fits_bitmap(const UniqueProblem& problem) {
  return is_flat(problem) && problem.count <= UINT32_MAX;
}
inline bool suits_bitmap(const UniqueProblem& problem) { return may_be_dense(problem.codec); }

/// There is at least one row, and one element in it. The outputs have one column.
struct ModeProblem {
  Device device;
  KeyCodec codec;
  Rows keys;
  Rows values;
  Rows indices;

  template <class Bits>
  GEMCUT_PORTABLE void write(std::int64_t row, Bits element, std::int64_t position) const {
    values.elements<Bits>()[values.offset(row)] = element;
    indices.elements<std::int64_t>()[indices.offset(row)] = position;
  }
};

/// All arrays are packed. Each of `rows` rows has `length` boundaries, perhaps none, and `queries`
/// values, at least one. Boundaries that are out of order give what `Bisection` finds.
struct SearchProblem {
  Device device;
  KeyCodec codec;
  int width;
  std::int64_t rows;
  std::int64_t length;
  std::int64_t queries;
  bool right;
  const void* boundaries;
  const std::int64_t* sorter;
  const void* values;
  void* positions;
  bool has_narrow_positions;

  /// `start` is where the row does, among all boundaries.
  template <class Bits, class Index>
  [[nodiscard]] GEMCUT_PORTABLE Bits boundary(std::int64_t start, Index rank) const {
    const Bits* const row = static_cast<const Bits*>(boundaries) + start;
    if (sorter == nullptr) return row[rank];
    const auto index = static_cast<std::uint64_t>(sorter[start + rank]);
    return row[index < static_cast<std::uint64_t>(length) ? index : 0];
  }
  template <class Bits>
  [[nodiscard]] GEMCUT_PORTABLE KeyOf<Bits> boundary_key(std::int64_t row,
                                                         std::int64_t rank) const {
    return codec.encode(boundary<Bits>(row * length, rank));
  }

  /// Whether the value with this key counts every boundary, even one with the largest key.
  template <class Key>
  [[nodiscard]] GEMCUT_PORTABLE bool is_past_all(Key key) const {
    return key == static_cast<Key>(codec.nan_key) && (right || codec.is_float());
  }
  /// Unless it does, it counts the boundaries whose keys are below this.
  template <class Key>
  [[nodiscard]] GEMCUT_PORTABLE Key bound_for(Key key) const {
    return key + static_cast<Key>(right && key != static_cast<Key>(codec.nan_key));
  }

  GEMCUT_PORTABLE void write(std::int64_t query, std::int64_t position) const {
    if (has_narrow_positions) {
      static_cast<std::int32_t*>(positions)[query] = static_cast<std::int32_t>(position);
    } else {
      static_cast<std::int64_t*>(positions)[query] = position;
    }
  }
};

/// Tells which boundaries one value counts, and spares most dtypes the work of making their keys.
template <class Bits, bool IsFloat>
class Probe {
 public:
  Probe() = default;
  GEMCUT_PORTABLE Probe(const SearchProblem& problem, Bits value)
      : value_(value), key_(problem.codec.encode(value)), bound_(problem.bound_for(key_)) {}

  [[nodiscard]] GEMCUT_PORTABLE bool counts(const SearchProblem& problem, Bits boundary) const {
    if constexpr (!IsFloat) {
      const auto extended =
          static_cast<KeyOf<Bits>>(static_cast<std::make_signed_t<Bits>>(boundary));
      return (extended ^ static_cast<KeyOf<Bits>>(problem.codec.flip)) < bound_;
    } else if constexpr (sizeof(Bits) >= 4) {
      using Real = std::conditional_t<sizeof(Bits) == 8, double, float>;
      const auto own = same_bits<Real>(boundary);
      return problem.right ? own <= same_bits<Real>(value_) : own < same_bits<Real>(value_);
    } else {
      return problem.codec.encode(boundary) < bound_;
    }
  }

  [[nodiscard]] GEMCUT_PORTABLE std::int64_t answer(const SearchProblem& problem,
                                                    std::int64_t count) const {
    return problem.is_past_all(key_) ? problem.length : count;
  }

 private:
  Bits value_;
  KeyOf<Bits> key_;
  KeyOf<Bits> bound_;
};

/// Calls `function` with a zero of the elements' bits and a probe for them.
template <class Function>
void with_probe(const SearchProblem& problem, const Function& function) {
  with_width(problem.width, [&]<class Bits>(Bits) {
    if (problem.codec.is_float()) return function(Bits{}, Probe<Bits, (sizeof(Bits) > 1)>{});
    function(Bits{}, Probe<Bits, false>{});
  });
}

/// A binary search with PyTorch's probes, so that even unsorted boundaries give its answer.
template <class Index>
struct Bisection {
  Index start;
  Index left;

  [[nodiscard]] GEMCUT_PORTABLE Index probe() const { return start + left / 2; }
  /// While any are left.
  GEMCUT_PORTABLE void step(bool probe_is_below) {
    const auto below = static_cast<Index>(probe_is_below);
    start += (left / 2 + 1) & -below;
    left = (left - below) / 2;
  }
};

}  // namespace gemcut
