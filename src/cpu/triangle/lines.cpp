// A line at a time, in the output's memory order: a run of zeros and a run of copies.

#include "cpu/triangle/line.h"
#include "cpu/triangle/variants.h"

namespace gemcut::cpu {
namespace {

/// Up to this length, a test for each element costs less than calls to memset and memcpy.
constexpr std::int64_t kShortLine = 8;
/// Lines are cut only if they are few, and into parts no smaller than this.
constexpr std::int64_t kLeastPartLength = 16 << 10;
/// Lines that are shorter than this, and many more, are mostly kept or zeroed whole.
constexpr std::int64_t kMaxJoinedLength = 256;
/// Up to this much for each worker may still be in its cache from an earlier pass.
constexpr std::int64_t kCachedBytes = 2 << 20;

template <class T>
struct Lines {
  const T* input;
  T* output;
  Place along;
  Place across;
  std::int64_t length;

  void write_one(Place start, std::int64_t own_length, Range kept) const {
    write_line(input != nullptr ? input + start[kInput] : nullptr, along[kInput],
               output + start[kOutput], along[kOutput], kept, own_length);
  }

  void write_each(Place line, std::int64_t count) const {
    const auto for_each_element = [&](const auto& visit) {
      for (; count > 0; --count, line = line.moved(across, 1)) {
        Place place = line;
        for (std::int64_t i = 0; i < length; ++i, place = place.moved(along, 1)) visit(place);
      }
    };
    if (length > kShortLine) {
      for (; count > 0; --count, line = line.moved(across, 1)) {
        write_one(line, length, kept_columns(line[kDepth], along[kDepth], length));
      }
    } else if (input != nullptr) {
      for_each_element([&](Place place) {
        output[place[kOutput]] = place[kDepth] >= 0 ? input[place[kInput]] : T{};
      });
    } else {
      for_each_element([&](Place place) {
        if (place[kDepth] < 0) output[place[kOutput]] = T{};
      });
    }
  }

  /// Lines that are all kept or all zeroed are one long line, if they follow each other.
  void write_alike(Place first, Range lines, bool are_kept) const {
    if (lines.size() == 0 || (are_kept && input == nullptr)) return;
    const Place start = first.moved(across, lines.begin);
    if (across[kOutput] != length * along[kOutput] ||
        (are_kept && across[kInput] != length * along[kInput])) {
      return write_each(start, lines.size());
    }
    const std::int64_t joined = lines.size() * length;
    write_one(start, joined, {.begin = 0, .end = are_kept ? joined : 0});
  }

  void write(Place first, std::int64_t count) const {
    if (length > kMaxJoinedLength || count <= 2 * length) return write_each(first, count);
    const auto [shallowest, deepest] =
        std::minmax({first[kDepth], first.moved(along, length - 1)[kDepth]});
    const Range touched = kept_columns(deepest, across[kDepth], count);
    const Range whole = kept_columns(shallowest, across[kDepth], count);
    // All three ranges start or end together.
    const bool zeros_lead = across[kDepth] > 0;
    const Range mixed =
        zeros_lead ? Range{touched.begin, whole.begin} : Range{whole.end, touched.end};
    write_alike(first, zeros_lead ? Range{0, touched.begin} : Range{touched.end, count}, false);
    write_each(first.moved(across, mixed.begin), mixed.size());
    write_alike(first, whole, true);
  }
};

template <class T>
void keep_part(const TriangleProblem& problem, Range lines, Range columns) {
  const Lines<T> part{.input = static_cast<const T*>(problem.input),
                      .output = static_cast<T*>(problem.output),
                      .along = problem.line.step,
                      .across = problem.lines.axes[0].step,
                      .length = columns.size()};
  for_each_run_of_lines(problem, lines, [part, columns](const Place& start, std::int64_t count) {
    part.write(start.moved(part.along, columns.begin), count);
  });
}

}  // namespace

void keep_by_lines(const TriangleProblem& problem, const Context& context, TileSize tile_size) {
  const Workers workers = workers_for(problem, context, tile_size);
  const std::int64_t lines = problem.lines.count;
  const std::int64_t length = problem.line.size;
  const auto keep_within = [&](Range own_lines, Range columns) {
    with_any_width(problem.width, [&]<class T>(T) { keep_part<T>(problem, own_lines, columns); });
  };
  if (workers.size() == 1) return keep_within({0, lines}, {0, length});
  // Lines differ in cost, so there are more parts than workers. The exception is data that is still
  // cached, which balancing would move between the workers' caches.
  const bool is_cached = problem.count() * problem.width <= kCachedBytes * workers.size();
  const std::int64_t parts = workers.size() * (is_cached ? 1 : scaled(16, inverse(tile_size)));
  const std::int64_t part_lines = ceil_div(lines, parts);
  const std::int64_t part_length =
      std::max(ceil_div(length, std::max<std::int64_t>(parts / lines, 1)), kLeastPartLength);
  const std::int64_t parts_along = ceil_div(length, part_length);
  const std::int64_t count = ceil_div(lines, part_lines) * parts_along;
  const auto keep = [&](std::int64_t part) {
    const std::int64_t line = part / parts_along * part_lines;
    const std::int64_t column = part % parts_along * part_length;
    keep_within({line, std::min(line + part_lines, lines)},
                {column, std::min(column + part_length, length)});
  };
  Dealer dealer(count, workers);
  workers.run([&](int worker) {
    if (!is_cached) return dealer.drain(worker, keep);
    for (std::int64_t part = worker; part < count; part += workers.size()) keep(part);
  });
}

}  // namespace gemcut::cpu
