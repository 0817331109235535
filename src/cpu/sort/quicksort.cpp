// Rows that fit in the cache, each sorted by one thread with vectorised quicksort.

#include "core/scratch.h"
#include "cpu/sort/row_order.h"
#include "cpu/sort/tile.h"
#include "cpu/sort/variants.h"
#include "cpu/workers.h"

namespace gemcut::cpu {
namespace {

template <class Bits>
void sort_rows(const SortProblem& problem, const Context& context) {
  const Rows& keys = problem.keys;
  const auto length = static_cast<std::size_t>(keys.length);
  const Workers workers =
      Workers(context).at_most(std::min(keys.count, keys.count * keys.length / kSortGrain));
  const RowOrder<Bits> order(problem.codec, isa_for(context));

  const bool is_interleaved = keys.is_interleaved() || problem.main_output().is_interleaved();
  const auto tile_rows = static_cast<int>(
      is_interleaved ? std::min<std::int64_t>(kMaxTileRows, ceil_div(keys.count, workers.size()))
                     : 1);
  const bool reads_in_place = tile_rows == 1 && keys.step == 1;
  // The slack also keeps the rows of a tile out of each other's cache sets.
  const int pitch = static_cast<int>(length) + kWordSlack;

  Dealer tiles(ceil_div(keys.count, tile_rows), workers);
  workers.run([&](int worker) {
    Bits* buffer = nullptr;
    Word* words = nullptr;
    const Scratch scratch(workers.allocator(), [&](Scratch::Cutter& cutter) {
      buffer = cutter.take<Bits>(reads_in_place ? 0 : tile_rows * pitch);
      words = cutter.take<Word>(tile_rows * pitch);
    });
    tiles.drain(worker, [&](std::int64_t index) {
      const std::int64_t first = index * tile_rows;
      const auto rows = static_cast<int>(std::min<std::int64_t>(tile_rows, keys.count - first));
      const Tile<Bits, 1> tile(keys, first, rows, pitch);
      if (!reads_in_place) tile.load(buffer);
      const Bits* const elements =
          reads_in_place ? keys.elements<Bits>() + keys.offset(first) : buffer;
      for (std::ptrdiff_t row = 0; row < rows; ++row) {
        order.find({elements + row * pitch, length}, words + row * pitch);
      }
      tile.store(problem, elements, words, order.layout_for(length));
    });
  });
}

}  // namespace

bool fits_quicksort(const SortProblem& problem) { return problem.keys.length <= kMaxOrderedLength; }

void sort_by_quicksort(const SortProblem& problem, const Context& context) {
  with_width(problem.keys.width, [&]<class Bits>(Bits) { sort_rows<Bits>(problem, context); });
}

}  // namespace gemcut::cpu
