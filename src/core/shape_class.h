// Problems that are alike enough for one variant to be the best for all of them.
#pragma once

#include <cstdint>
#include <string>

namespace gemcut {

/// Its texts are literals and are compared by address, so that a look-up stays cheap.
struct ShapeClass {
  const char* problem;
  const char* element;  ///< With `bits`, as in "float32".
  const char* layout;
  std::uint8_t bits;
  /// Logarithms of upper bounds.
  std::uint8_t length;
  std::uint8_t rows;
  std::uint8_t answers;

  struct Measures {
    int bits;
    std::int64_t length;
    std::int64_t rows;
    std::int64_t answers = 1;
  };

  /// Rounds the length up to a power of two, and the rows and the answers to powers of four.
  static ShapeClass of(const char* problem, const char* element, const char* layout,
                       const Measures& measures);

  /// Its name in the tuning file, which later releases must spell alike.
  [[nodiscard]] std::string text() const;

  bool operator==(const ShapeClass&) const = default;
};

}  // namespace gemcut
