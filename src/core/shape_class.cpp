#include "core/shape_class.h"

#include <algorithm>
#include <bit>
#include <charconv>

#include "core/portable.h"

namespace gemcut {
namespace {

constexpr std::string_view kProblems =
    " sort argsort sort-values sort-by-key topk ranks amax aminmax argmax cummax triangle gather "
    "gather-several ";
constexpr std::string_view kElements = " float int bits ";
constexpr std::string_view kLayouts =
    " contiguous interleaved strided segmented copied transposed in-place own-indices "
    "shared-indices ";
constexpr std::string_view kOthers = " answers item-bytes table-bytes ";

bool is_among(std::string_view word, std::string_view words) {
  return words.find(' ' + std::string(word) + ' ') != std::string_view::npos;
}

/// Returns zero unless the text is a number, spelt exactly as we would write it.
std::uint64_t number_in(std::string_view text) {
  std::uint64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return std::to_string(number) == text ? number : 0;
}

}  // namespace

bool ShapeClass::is_text_of_one(std::string_view text) {
  const auto take_until = [&](std::string_view end) {
    const std::string_view part = text.substr(0, text.find(end));
    text.remove_prefix(std::min(part.size() + end.size(), text.size()));
    return part;
  };
  const auto has_bound = [&](std::string_view names, int step) {
    const bool is_named = is_among(take_until("<="), names);
    const std::uint64_t bound = number_in(take_until(" "));
    return is_named && std::has_single_bit(bound) && std::countr_zero(bound) % step == 0;
  };
  if (text.ends_with(' ') || !is_among(take_until(" "), kProblems)) return false;
  const std::string_view element = take_until(" ");
  const std::size_t digits = element.find_last_not_of("0123456789") + 1;
  const std::uint64_t bits = number_in(element.substr(digits));
  // Integers may be sorted by any number of low bits.
  const bool is_width = element.starts_with("int")
                            ? bits >= 1 && bits <= 64
                            : std::has_single_bit(bits) && bits >= 8 && bits <= 128;
  bool is_sound = is_among(element.substr(0, digits), kElements) && is_width &&
                  is_among(take_until(" "), kLayouts) && has_bound(" length ", 1) &&
                  has_bound(" rows ", 2);
  while (is_sound && !text.empty()) is_sound = has_bound(kOthers, 2);
  return is_sound;
}

ShapeClass ShapeClass::of(const char* problem, const char* element, const char* layout,
                          const Measures& measures) {
  const auto logarithm = [](std::int64_t count, int step) {
    return static_cast<std::uint8_t>(round_up(bit_width(count - 1), step));
  };
  ShapeClass shape{.problem = problem,
                   .element = element,
                   .layout = layout,
                   .bits = static_cast<std::uint8_t>(measures.bits),
                   .length = logarithm(measures.length, 1),
                   .rows = logarithm(measures.rows, 2)};
  for (int i = 0; i < kMaxOthers; ++i) {
    shape.others[i] = logarithm(measures.others[i].count, 2);
    shape.other_names[i] = measures.others[i].name;
  }
  return shape;
}

std::string ShapeClass::text() const {
  const auto bound = [](const char* name, int logarithm) {
    return std::string(" ") + name + "<=" + std::to_string(std::uint64_t{1} << logarithm);
  };
  std::string text = std::string(problem) + " " + element + std::to_string(bits) + " " + layout +
                     bound("length", length) + bound("rows", rows);
  for (int i = 0; i < kMaxOthers; ++i) {
    if (others[i] > 0) text += bound(other_names[i], others[i]);
  }
  return text;
}

}  // namespace gemcut
