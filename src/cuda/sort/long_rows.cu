#include "cuda/sort/long_rows.cuh"

#include <algorithm>

#include "cuda/copy_rows.cuh"

namespace gemcut::cuda {
namespace {

/// PyTorch sorts rows of this length one at a time, so its scratch is that of one row.
constexpr std::int64_t kRowByRowLength = 1'000'000;

/// As many rows as keep scratch under the largest of PyTorch's, a quarter of the input and 16 MiB.
std::int64_t rows_per_group(const LongRows& rows) {
  if (rows.length < kRowByRowLength) return rows.count;
  const std::int64_t allowed =
      std::max({rows.length * (rows.key_width + 16), rows.elements() * rows.key_width / 4,
                std::int64_t{16} << 20});
  const int needed = rows.key_width + (rows.needs_wide_carry() ? 8 : 4) + 2;
  return std::clamp<std::int64_t>(allowed / (needed * rows.length), 1, rows.count);
}

void* advance(void* data, std::int64_t elements, int width) {
  return data == nullptr ? nullptr : static_cast<std::byte*>(data) + elements * width;
}

LongRows group_of(const LongRows& all, std::int64_t first, std::int64_t count) {
  LongRows group = all;
  group.count = count;
  group.input.keys = advance(all.input.keys, first * all.key_pitch, all.key_width);
  group.input.payload = advance(all.input.payload, first * all.length, all.input.payload_width);
  group.output.keys = advance(all.output.keys, first * all.length, all.key_width);
  group.output.payload = advance(all.output.payload, first * all.length, all.output.payload_width);
  return group;
}

}  // namespace

void sort_long_rows(const SortProblem& problem, const Context& context,
                    void (*sort)(const LongRows&, Queue&), TileSize tile_size) {
  Queue queue(problem.device.index, context);
  SortProblem packed;
  const Scratch scratch(queue.allocator(), [&](Scratch::Cutter& cutter) {
    const auto stand_in = [&](const Rows& rows, bool serves) {
      if (!rows || serves) return rows;
      return Rows::packed(cutter.take<std::byte>(rows.count * rows.length * rows.width), rows.width,
                          rows.count, rows.length);
    };
    packed.keys = stand_in(problem.keys, problem.keys.is_matrix());
    packed.payload = stand_in(problem.payload, problem.payload.is_packed());
    packed.sorted_keys = stand_in(problem.sorted_keys, problem.sorted_keys.is_packed());
    packed.sorted_payload = stand_in(problem.sorted_payload, problem.sorted_payload.is_packed());
  });
  const auto copy = [&](const Rows& from, const Rows& to) {
    if (from.data != to.data) copy_rows(from, to, queue);
  };

  copy(problem.keys, packed.keys);
  copy(problem.payload, packed.payload);
  const LongRows all{
      .codec = problem.codec,
      .count = packed.keys.count,
      .length = packed.keys.length,
      .key_pitch = packed.keys.pitch(),
      .key_width = packed.keys.width,
      .input = {packed.keys.data, packed.payload.data, packed.payload.width},
      .output = {packed.sorted_keys.data, packed.sorted_payload.data, packed.sorted_payload.width},
      .tile_size = tile_size};
  const std::int64_t group = rows_per_group(all);
  for (std::int64_t first = 0; first < all.count; first += group) {
    sort(group_of(all, first, std::min(group, all.count - first)), queue);
  }
  copy(packed.sorted_keys, problem.sorted_keys);
  copy(packed.sorted_payload, problem.sorted_payload);
}

Relay::Relay(const LongRows& rows, int passes, int carry_width, Scratch::Cutter& cutter)
    : input_(rows.input), output_(rows.output), passes_(passes) {
  const bool carries = output_.payload != nullptr;
  const auto take = [&](int width) { return cutter.take<std::byte>(rows.elements() * width); };
  if (passes > 1) {
    between_[1] = {take(rows.key_width), take(carries ? carry_width : 0), carry_width};
  }
  if (passes > 2) {
    const bool payload_serves = !carries || output_.payload_width >= carry_width;
    between_[0] = {output_.keys != nullptr ? output_.keys : take(rows.key_width),
                   payload_serves ? output_.payload : take(carry_width), carry_width};
  }
}

}  // namespace gemcut::cuda
