#include "gemcut/sort.h"

#include "core/checks.h"
#include "core/variant.h"
#include "ops/comparable.h"
#include "ops/devices.h"
#include "problems/sort.h"

namespace gemcut {
namespace {

struct Operands {
  const View* keys = nullptr;
  const View* payload = nullptr;
  const View* sorted_keys = nullptr;
  const View* sorted_payload = nullptr;
};

void check(std::string_view op, const Operands& operands) {
  const auto& [keys, payload, sorted_keys, sorted_payload] = operands;
  for (const View* other : {payload, sorted_keys, sorted_payload}) {
    require(other == nullptr || other->sizes() == keys->sizes(), op, "the views differ in size");
  }
  require(sorted_keys == nullptr || sorted_keys->dtype() == keys->dtype(), op,
          "the sorted elements must have the input's dtype");
  if (payload != nullptr) {
    require(sorted_payload->dtype() == payload->dtype(), op,
            "the sorted payload must have the payload's dtype");
  } else if (sorted_payload != nullptr) {
    require(sorted_payload->dtype() == DType::int64, op, "indices must be int64");
  }
  check_operands(op, {keys, payload}, {sorted_keys, sorted_payload});
  require_device(op, keys->device());
}

void sort_rows(std::string_view op, const Operands& operands, int dim, const KeyCodec& codec,
               const Context& context) {
  const auto& [keys, payload, sorted_keys, sorted_payload] = operands;
  const int axis = checked_axis(op, *keys, dim);
  check(op, operands);
  if (keys->element_count() == 0) return;

  const MemoryOrder order(sorted_payload != nullptr ? *sorted_payload : *sorted_keys);
  const auto rows = [&](const View* view) {
    return view != nullptr ? Rows::along(*view, axis, order) : Rows{};
  };
  const Comparable comparable(*keys, context);
  run_variant(SortProblem{.device = keys->device(),
                          .codec = codec,
                          .keys = rows(&comparable.view()),
                          .payload = rows(payload),
                          .sorted_keys = rows(sorted_keys),
                          .sorted_payload = rows(sorted_payload)},
              context);
}

}  // namespace

void sort(const View& input, const View& values, const SortOptions& options,
          const Context& context) {
  sort_rows("sort", {.keys = &input, .sorted_keys = &values}, options.dim,
            KeyCodec::of(input.dtype(), options.descending), context);
}

void sort(const View& input, const View& values, const View& indices, const SortOptions& options,
          const Context& context) {
  sort_rows("sort", {.keys = &input, .sorted_keys = &values, .sorted_payload = &indices},
            options.dim, KeyCodec::of(input.dtype(), options.descending), context);
}

void argsort(const View& input, const View& indices, const SortOptions& options,
             const Context& context) {
  sort_rows("argsort", {.keys = &input, .sorted_payload = &indices}, options.dim,
            KeyCodec::of(input.dtype(), options.descending), context);
}

void sort_by_key(const View& keys, const View& payload, const View& sorted_keys,
                 const View& sorted_payload, const SortByKeyOptions& options,
                 const Context& context) {
  const int width = size_of(keys.dtype());
  require(0 <= options.low_bits && options.low_bits <= 8 * width, "sort_by_key",
          "low_bits is negative or more than the key has");
  const KeyCodec codec = options.low_bits == 0
                             ? KeyCodec::of(keys.dtype(), options.descending)
                             : KeyCodec::of_low_bits(width, options.low_bits, options.descending);
  sort_rows("sort_by_key",
            {.keys = &keys,
             .payload = &payload,
             .sorted_keys = &sorted_keys,
             .sorted_payload = &sorted_payload},
            options.dim, codec, context);
}

}  // namespace gemcut
