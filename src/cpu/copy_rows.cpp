// A tile at a time, so that both sides use whole cache lines whichever way they run.

#include "cpu/copy_rows.h"

#include <array>

#include "cpu/columns.h"

namespace gemcut::cpu {
namespace {

constexpr int kTileRows = 64;
constexpr std::int64_t kTileSize = 4096;
constexpr std::int64_t kCopyGrain = 1 << 14;

template <class Bits>
void copy_tile(const Rows& from, const Rows& to, Range rows, Range columns) {
  std::array<std::int64_t, kTileRows> sources;
  std::array<std::int64_t, kTileRows> targets;
  const auto count = static_cast<int>(rows.size());
  from.offsets(rows.begin, count, sources.data());
  to.offsets(rows.begin, count, targets.data());
  const std::int64_t from_step = from.step;
  const std::int64_t to_step = to.step;
  for (int row = 0; row < count; ++row) {
    const Bits* const source = from.elements<Bits>() + sources[row];
    Bits* const target = to.elements<Bits>() + targets[row];
    if (to_step == 1) {
      copy_strided(source + columns.begin * from_step, from_step, columns.size(),
                   target + columns.begin);
      continue;
    }
    for (std::int64_t i = columns.begin; i < columns.end; ++i) {
      target[i * to_step] = source[i * from_step];
    }
  }
}

}  // namespace

void copy_rows(const Rows& from, const Rows& to, const Workers& workers) {
  const std::int64_t width = kTileSize / std::min<std::int64_t>(from.count, kTileRows);
  const std::int64_t across = ceil_div(from.length, width);
  const Workers team = workers.at_most(from.count * from.length / kCopyGrain);
  Dealer tiles(ceil_div(from.count, kTileRows) * across, team);
  team.run([&](int worker) {
    tiles.drain(worker, [&](std::int64_t tile) {
      const std::int64_t row = tile / across * kTileRows;
      const std::int64_t column = tile % across * width;
      with_width(from.width, [&]<class Bits>(Bits) {
        copy_tile<Bits>(from, to, {row, std::min(row + kTileRows, from.count)},
                        {column, std::min(column + width, from.length)});
      });
    });
  });
}

void pack_truths(const std::uint8_t* bytes, const Loop<1>& loop, std::uint8_t* truths,
                 const Workers& workers) {
  const Workers team = workers.at_most(loop.count / (8 * kCopyGrain));
  team.run([&, step = loop.axes[0].step[0]](int worker) {
    const Range share = team.share(worker, loop.count);
    loop.for_each_line(
        share.begin, share.size(), [&](std::int64_t done, Offsets<1> start, std::int64_t length) {
          std::uint8_t* const to = truths + share.begin + done;
          const auto truth = [](std::uint8_t byte) { return std::min<std::uint8_t>(byte, 1); };
          if (step != 1) copy_strided(bytes + start[0], step, length, to);
          const std::uint8_t* const from = step == 1 ? bytes + start[0] : to;
          std::transform(from, from + length, to, truth);
        });
  });
}

}  // namespace gemcut::cpu
