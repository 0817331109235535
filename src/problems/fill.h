// Which of Philox's numbers each element of an array gets. The rule is that of PyTorch's CUDA
// kernels, so that a seed means the same to both of us.
#pragma once

#include <algorithm>
#include <vector>

#include "core/philox.h"
#include "gemcut/random.h"

namespace gemcut {

/// Elements `first` to `first + count`, dealt out to `lanes` subsequences in turn.
struct Fill {
  /// `lanes` is a multiple of this.
  static constexpr int kLaneGroup = 256;

  std::uint64_t seed;
  std::uint64_t counter;
  std::int64_t first;
  std::uint32_t count;  ///< Below 2^31.
  std::uint32_t lanes;
  std::uint32_t per_block;  ///< Elements that four words serve: 2 or 4.

  [[nodiscard]] GEMCUT_PORTABLE std::uint32_t blocks_per_lane() const {
    return ceil_div(count, lanes * per_block);
  }
  [[nodiscard]] GEMCUT_PORTABLE PhiloxBlock draw(std::uint32_t block, std::uint32_t lane) const {
    return philox(seed, counter + block, lane);
  }
  /// Counted from `first`, and possibly past `count`.
  [[nodiscard]] GEMCUT_PORTABLE std::uint32_t element(std::uint32_t block, std::uint32_t lane,
                                                      std::uint32_t part) const {
    return (block * per_block + part) * lanes + lane;
  }
};

/// An array of `count` elements of `width` bytes each.
struct FillRequest {
  std::int64_t count;
  int width;
  std::uint32_t per_block;
  std::int64_t max_lanes;
};

/// Advances `state`. An array past 2 GiB is halved until its parts are not, but first uses up the
/// numbers that it would have taken whole.
inline std::vector<Fill> plan_fills(const FillRequest& request, Philox& state) {
  std::vector<Fill> fills;
  const auto reserve = [&](std::int64_t first, std::int64_t count) {
    const std::int64_t lanes = std::min(round_up(count, Fill::kLaneGroup), request.max_lanes);
    const Fill fill{.seed = state.seed,
                    .counter = state.offset / 4,
                    .first = first,
                    .count = static_cast<std::uint32_t>(count),
                    .lanes = static_cast<std::uint32_t>(lanes),
                    .per_block = request.per_block};
    state.offset += 4 * ceil_div(count, lanes * request.per_block);
    return fill;
  };
  const auto is_whole = [&](std::int64_t count) { return (count - 1) * request.width < INT32_MAX; };
  const auto split = [&](const auto& self, std::int64_t first, std::int64_t count) -> void {
    if (is_whole(count)) return fills.push_back(reserve(first, count));
    self(self, first, count / 2);
    self(self, first + count / 2, count - count / 2);
  };
  if (!is_whole(request.count)) reserve(0, request.count);
  split(split, 0, request.count);
  return fills;
}

}  // namespace gemcut
