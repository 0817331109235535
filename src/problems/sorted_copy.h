// A sort into scratch, as a step of another problem.
#pragma once

#include "core/scratch.h"
#include "core/variant.h"
#include "problems/sort.h"

namespace gemcut {

/// The rows in order and, if asked for, where each element stood. Both are packed.
class SortedCopy {
 public:
  /// `problem` has no outputs yet.
  SortedCopy(SortProblem problem, bool has_order, Allocator& allocator, const Context& context)
      : scratch_(allocator, [&](Scratch::Cutter& cutter) {
          const std::int64_t size = problem.keys.count * problem.keys.length;
          elements_ = cutter.take<std::byte>(size * problem.keys.width);
          order_ = cutter.take<std::int64_t>(has_order ? size : 0);
        }) {
    const Rows& keys = problem.keys;
    problem.sorted_keys = Rows::packed(elements_, keys.width, keys.count, keys.length);
    if (has_order) problem.sorted_payload = Rows::packed(order_, 8, keys.count, keys.length);
    run_best_variant(problem, context);
  }

  [[nodiscard]] void* elements() const { return elements_; }
  [[nodiscard]] std::int64_t* order() const { return order_; }

 private:
  void* elements_ = nullptr;
  std::int64_t* order_ = nullptr;
  Scratch scratch_;
};

}  // namespace gemcut
