// Keys alone, in many short rows: a row to a lane, through one fixed network.

#include "cpu/sort/lanes.h"
#include "cpu/sort/plain_keys.h"
#include "cpu/sort/variants.h"

namespace gemcut::cpu {
namespace {

template <class Bits>
void sort_tiles(const SortProblem& problem, const Context& context) {
  using Key = KeyOf<Bits>;
  const std::int64_t count = problem.keys.count;
  const auto length = static_cast<int>(problem.keys.length);
  const int size = length * kNetworkLanes;
  const Workers workers = Workers(context).at_most(count * length / kSortGrain);
  const PlainKeys<Bits> plain(problem.codec, isa_for(context));
  const IntegerKernels<Key>& kernels = IntegerKernels<Key>::of(isa_for(context));
  const LaneNetwork network(length, workers.allocator());

  Dealer tiles(ceil_div(count, kNetworkLanes), workers);
  workers.run([&](int worker) {
    Bits* elements = nullptr;
    Key* keys = nullptr;
    Bits* sorted = nullptr;
    const Scratch scratch(workers.allocator(), [&](Scratch::Cutter& cutter) {
      elements = cutter.take<Bits>(size);
      keys = cutter.take<Key>(size);
      sorted = cutter.take<Bits>(size);
    });
    std::fill_n(elements, size, 0);  // For the lanes that a tile leaves unused.
    tiles.drain(worker, [&](std::int64_t index) {
      const std::int64_t first = index * kNetworkLanes;
      const auto rows = static_cast<int>(std::min<std::int64_t>(kNetworkLanes, count - first));
      const Tile<Bits, kNetworkLanes> tile(problem.keys, first, rows, 1);
      tile.load(elements);
      const bool has_ties = plain.encode({elements}, size, keys);
      kernels.run_network(network.comparators(), keys);
      plain.decode(keys, size, {sorted});
      for (int row = 0; has_ties && row < rows; ++row) {
        plain.restore_ties({elements + row, kNetworkLanes}, length, {sorted + row, kNetworkLanes});
      }
      tile.store(problem.sorted_keys, sorted);
    });
  });
}

}  // namespace

bool fits_key_network(const SortProblem& problem) {
  return has_keys_alone(problem) && problem.keys.length <= kMaxLaneLength;
}

bool suits_key_network(const SortProblem& problem) {
  return problem.keys.length <= (problem.keys.is_interleaved() ? 128 : 48) &&
         problem.keys.count >= 8;
}

void sort_keys_by_network(const SortProblem& problem, const Context& context) {
  with_width(problem.keys.width, [&]<class Bits>(Bits) { sort_tiles<Bits>(problem, context); });
}

}  // namespace gemcut::cpu
