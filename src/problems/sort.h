#pragma once

#include "core/key_codec.h"
#include "core/rows.h"
#include "core/shape_class.h"
#include "gemcut/view.h"

namespace gemcut {

/// Put each row of `keys` in the stable order of `codec`. There is at least one element, and at
/// least one of the two outputs.
struct SortProblem {
  Device device;
  KeyCodec codec;
  Rows keys;
  /// What travels with each key. If absent, that is the key's position in its row, as int64.
  Rows payload;
  Rows sorted_keys;
  Rows sorted_payload;

  /// Picking the element of a row of one is the same as sorting that row.
  template <class Problem>
  static SortProblem of_lone_elements(const Problem& picking) {
    return {.device = picking.device,
            .keys = picking.keys,
            .sorted_keys = picking.values,
            .sorted_payload = picking.indices};
  }

  [[nodiscard]] ShapeClass shape_class() const {
    const char* name = sorted_keys ? "sort" : "argsort";
    if (!sorted_payload) name = "sort-values";
    if (payload) name = "sort-by-key";
    return ShapeClass::of(name, element_name(codec.is_float()), keys.layout_name(),
                          {.bits = codec.bits, .length = keys.length, .rows = keys.count});
  }

  /// The output whose layout decides how to walk over both.
  [[nodiscard]] const Rows& main_output() const {
    return sorted_payload ? sorted_payload : sorted_keys;
  }
};

}  // namespace gemcut
