// Small helpers of the fast tier's problems, for the host and for a GPU.
#pragma once

#include <cmath>
#include <type_traits>
#include <utility>

#include "core/floats.h"

namespace gemcut {

GEMCUT_PORTABLE void store_number(void* array, DType dtype, std::int64_t index, double number) {
  if (dtype == DType::float64) {
    static_cast<double*>(array)[index] = number;
  } else if (dtype == DType::float32) {
    static_cast<float*>(array)[index] = static_cast<float>(number);
  } else {
    static_cast<std::uint16_t*>(array)[index] = bits_from(dtype, static_cast<float>(number));
  }
}

/// Calls `use` with an enumerator as a constant, so that a loop inside it has no branch on that.
template <auto Last, class Use>
void with_constant(decltype(Last) choice, const Use& use) {
  using Choice = decltype(Last);
  if (choice == Last) return use(std::integral_constant<Choice, Last>());
  if constexpr (static_cast<int>(Last) > 0)
    with_constant<static_cast<Choice>(static_cast<int>(Last) - 1)>(choice, use);
}

}  // namespace gemcut
