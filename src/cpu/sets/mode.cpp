// The mode of each row: the first longest run of its stable order; in a small range, the first
// largest count; or, of a few elements, the one that equals most others.

#include <optional>

#include "cpu/buffer.h"
#include "cpu/columns.h"
#include "cpu/contiguous_rows.h"
#include "cpu/sets/passes.h"
#include "cpu/sort/lanes.h"
#include "cpu/sort/order.h"

namespace gemcut::cpu {
namespace {

/// Clearing and reading a count costs a fraction of what sorting an element does.
constexpr std::int64_t kMaxKeysPerElement = 3;

/// Elements that make a thread worth waking.
constexpr std::int64_t kModeGrain = 2048;

/// The rank at which the first longest run starts.
template <class ElementOfRank>
std::int64_t longest_run(std::int64_t length, KeyCodec codec,
                         const ElementOfRank& element_of_rank) {
  auto previous = element_of_rank(0);
  std::int64_t start = 0;
  std::int64_t best_start = 0;
  std::int64_t best_reach = 0;
  for (std::int64_t rank = 1; rank < length; ++rank) {
    const auto element = element_of_rank(rank);
    start += (rank - start) & -static_cast<std::int64_t>(!are_equal(element, previous, codec));
    best_start = rank - start > best_reach ? start : best_start;
    best_reach = std::max(best_reach, rank - start);
    previous = element;
  }
  return best_start;
}

template <class Bits>
std::int64_t find_by_sorting(std::span<const Bits> row, const KeyCodec& codec, const Workers& team,
                             const Context& context) {
  const Order order(row, codec, team, context);
  return order[longest_run(std::ssize(row), codec, [&](auto rank) { return row[order[rank]]; })];
}

template <class Bits>
std::optional<std::int64_t> find_by_counting(std::span<const Bits> row, const Elements& elements,
                                             const Workers& team) {
  const std::int64_t length = std::ssize(row);
  const KeyRange range = elements.measure(length, team);
  if (range.span() >= std::min<std::uint64_t>(kMaxKeysPerElement * length + 64, UINT32_MAX) ||
      range.has_nan(elements.codec)) {
    return std::nullopt;
  }
  const auto keys = static_cast<std::int64_t>(range.span()) + 1;
  const Buffer<std::uint32_t> buffer(team, keys);
  std::uint32_t* const counts = buffer.data();
  std::fill_n(counts, keys, 0);
  elements.for_each_block({0, length}, range.least, keys - 1,
                          [=](std::int64_t /*first*/, std::span<const std::uint32_t> offsets) {
                            for (const std::uint32_t offset : offsets) ++counts[offset];
                          });
  std::uint64_t best = 0;  // The count above the complement of the offset, to need no branch.
  for (std::uint32_t i = 0; i < keys; ++i)
    best = std::max(best, std::uint64_t{counts[i]} << 32 | ~i);
  const auto mode =
      element_with<Bits>(range.least + ~static_cast<std::uint32_t>(best), elements.codec);
  const auto is_mode = [&](Bits element) { return are_equal(element, mode, elements.codec); };
  return std::find_if(row.begin(), row.end() - 1, is_mode) - row.begin();
}

void find_in_each_row(const ModeProblem& problem, const Context& context, bool tries_counting) {
  const KeyCodec& codec = problem.codec;
  const SetsKernels& kernels = SetsKernels::of(codec, problem.keys.width, isa_for(context));
  // A team can share only the sorting of a row, so it is better to give workers whole rows.
  const std::int64_t grain = problem.keys.length < 2 * kModeGrain ? kModeGrain : 2 * kSortGrain;
  with_width(problem.keys.width, [&]<class Bits>(Bits) {
    for_each_contiguous_row<Bits>(
        problem.keys, context, grain,
        [&](std::int64_t index, std::span<const Bits> row, const Workers& team) {
          std::optional<std::int64_t> position;
          if (tries_counting) {
            position = find_by_counting(row, {row.data(), sizeof(Bits), codec, kernels}, team);
          }
          if (!position) position = find_by_sorting(row, codec, team, context);
          problem.write(index, row[*position], *position);
        });
  });
}

template <class Bits>
void elect_in_rows(const ModeProblem& problem, const SetsKernels& kernels, Range rows) {
  const auto length = static_cast<int>(problem.keys.length);
  alignas(64) std::array<Bits, kMaxBallot * kBallotLanes> elements;
  std::fill_n(elements.begin(), length * kBallotLanes, 0);
  std::array<int, kBallotLanes> positions;
  for (std::int64_t first = rows.begin; first < rows.end; first += kBallotLanes) {
    const std::int64_t count = std::min<std::int64_t>(kBallotLanes, rows.end - first);
    lay_side_by_side(problem.keys, problem.keys.elements<Bits>(), {first, first + count}, length,
                     elements.data(), kBallotLanes);
    kernels.elect(elements.data(), length, static_cast<int>(count), problem.codec,
                  positions.data());
    write_column<Bits>(problem.values, first, count, 0, [&](std::int64_t lane) {
      return elements[positions[lane] * kBallotLanes + lane];
    });
    write_column<std::int64_t>(problem.indices, first, count, 0,
                               [&](std::int64_t lane) { return positions[lane]; });
  }
}

}  // namespace

void mode_by_counting(const ModeProblem& problem, const Context& context) {
  find_in_each_row(problem, context, true);
}

void mode_by_sorting(const ModeProblem& problem, const Context& context) {
  find_in_each_row(problem, context, false);
}

bool fits_pairs(const ModeProblem& problem) { return problem.keys.length <= kMaxBallot; }

void mode_by_pairs(const ModeProblem& problem, const Context& context) {
  const Rows& keys = problem.keys;
  const SetsKernels& kernels = SetsKernels::of(problem.codec, keys.width, isa_for(context));
  const Workers workers = Workers(context).at_most(keys.count * keys.length / kModeGrain);
  workers.run([&](int worker) {
    with_width(keys.width, [&]<class Bits>(Bits) {
      elect_in_rows<Bits>(problem, kernels, workers.share(worker, keys.count));
    });
  });
}

bool fits_mode_network(const ModeProblem& problem) { return problem.keys.length <= kMaxLaneLength; }

void mode_by_network(const ModeProblem& problem, const Context& context) {
  with_width(problem.keys.width, [&]<class Bits>(Bits) {
    order_in_lanes<Bits>(
        problem.keys, problem.codec, context,
        [&](const auto& tile, const Bits* elements, const Word* words, WordLayout layout) {
          for (int lane = 0; lane < tile.rows(); ++lane) {
            const auto position_of = [&](std::int64_t rank) {
              return layout.index_in(words[rank * kNetworkLanes + lane]);
            };
            const auto element_of = [&](std::int64_t rank) {
              return elements[position_of(rank) * kNetworkLanes + lane];
            };
            const std::int64_t rank = longest_run(problem.keys.length, problem.codec, element_of);
            problem.write(tile.first_row() + lane, element_of(rank), position_of(rank));
          }
        });
  });
}

}  // namespace gemcut::cpu
