// A line at a time, in the output's memory order: a run of zeros and a run of copies.

#include "cpu/triangle/line.h"
#include "cpu/triangle/variants.h"

namespace gemcut::cpu {
namespace {

/// Up to this length, a test for each element costs less than calls to memset and memcpy.
constexpr std::int64_t kShortLine = 8;
/// Lines are cut only if they are few, and into parts no smaller than this.
constexpr std::int64_t kLeastPartLength = 16 << 10;

template <class T>
void keep_part(const TriangleProblem& problem, Range lines, Range columns) {
  const auto* const input = static_cast<const T*>(problem.input);
  auto* const output = static_cast<T*>(problem.output);
  const Place step = problem.axes[0].step;
  const std::int64_t length = columns.size();
  if (problem.line_length() > kShortLine) {
    for_each_line(problem, lines, [=](const Place& line) {
      const Place start = line.moved(step, columns.begin);
      write_line(input != nullptr ? input + start.input : nullptr, step.input,
                 output + start.output, step.output, kept_columns(start.depth, step.depth, length),
                 length);
    });
  } else if (input != nullptr) {
    for_each_line(problem, lines, [=](Place place) {
      for (std::int64_t i = 0; i < length; ++i, place = place.moved(step, 1)) {
        output[place.output] = place.depth >= 0 ? input[place.input] : T{};
      }
    });
  } else {
    for_each_line(problem, lines, [=](Place place) {
      for (std::int64_t i = 0; i < length; ++i, place = place.moved(step, 1)) {
        if (place.depth < 0) output[place.output] = T{};
      }
    });
  }
}

}  // namespace

void keep_by_lines(const TriangleProblem& problem, const Context& context, TileSize tile_size) {
  const Workers workers = workers_for(problem, context, tile_size);
  const std::int64_t lines = problem.line_count();
  const std::int64_t length = problem.line_length();
  // Lines differ in cost, so there are more parts than workers.
  const std::int64_t parts =
      workers.size() == 1 ? 1 : scaled(16, inverse(tile_size)) * workers.size();
  const std::int64_t part_lines = ceil_div(lines, parts);
  const std::int64_t part_length =
      std::max(ceil_div(length, std::max<std::int64_t>(parts / lines, 1)), kLeastPartLength);
  const std::int64_t parts_along = ceil_div(length, part_length);
  Dealer dealer(ceil_div(lines, part_lines) * parts_along, workers);
  workers.run([&](int /*worker*/) {
    dealer.drain([&](std::int64_t part) {
      const std::int64_t line = part / parts_along * part_lines;
      const std::int64_t column = part % parts_along * part_length;
      with_element(problem, [&]<class T>(T) {
        keep_part<T>(problem, {.begin = line, .end = std::min(line + part_lines, lines)},
                     {.begin = column, .end = std::min(column + part_length, length)});
      });
    });
  });
}

}  // namespace gemcut::cpu
