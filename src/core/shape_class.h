// Problems that are alike enough for one variant to be the best for all of them.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace gemcut {

/// Its texts are literals and are compared by address, so that a look-up stays cheap. They are
/// stored in users' tuning files, so later releases must spell them alike.
struct ShapeClass {
  static constexpr int kMaxOthers = 2;

  const char* problem;
  const char* element;  ///< With `bits`, as in "float32".
  const char* layout;
  std::uint8_t bits;
  /// Logarithms of upper bounds.
  std::uint8_t length;
  std::uint8_t rows;
  std::array<std::uint8_t, kMaxOthers> others;
  std::array<const char*, kMaxOthers> other_names;

  struct Measures {
    struct Other {
      const char* name = nullptr;
      std::int64_t count = 1;
    };

    int bits;
    std::int64_t length;
    std::int64_t rows;
    /// The sizes of further operands or results.
    std::array<Other, kMaxOthers> others{};
  };

  /// Rounds the length up to a power of two, and all other counts to powers of four.
  static ShapeClass of(const char* problem, const char* element, const char* layout,
                       const Measures& measures);

  /// Its name in the tuning file. It leaves out the others that are one.
  [[nodiscard]] std::string text() const;

  /// Whether some class is spelt so. It knows the words of every problem that is tuned.
  static bool is_text_of_one(std::string_view text);

  bool operator==(const ShapeClass&) const = default;
};

inline const char* element_name(bool is_float) { return is_float ? "float" : "int"; }

}  // namespace gemcut
