#pragma once

#include <span>

#include "core/rows.h"
#include "cpu/band.h"
#include "cpu/buffer.h"
#include "cpu/columns.h"
#include "cpu/workers.h"

namespace gemcut::cpu {

/// Calls `work(row's number, its elements, team)` for each row. A strided row is copied first.
template <class Bits, class Work>
void for_each_contiguous_row(const Rows& keys, const Context& context, std::int64_t grain,
                             const Work& work) {
  const Workers workers = Workers(context).at_most(keys.count * keys.length / grain);
  if (const int size = Band::rows_for(keys, workers); size > 1) {
    BandDealer bands(keys.count, size, workers);
    workers.run([&](int worker) {
      const Band band(keys, size, workers.allocator());
      const Rows copy = band.rows();
      bands.drain(worker, [&](Range rows) {
        band.load(rows);
        for (std::int64_t i = 0; i < rows.size(); ++i) {
          work(rows.begin + i,
               std::span<const Bits>(copy.elements<Bits>() + copy.offset(i), keys.length),
               workers.at_most(1));
        }
      });
    });
    return;
  }
  share_rows(workers, keys.count, keys.length / grain, [&](std::int64_t row, const Workers& team) {
    const Bits* const start = keys.elements<Bits>() + keys.offset(row);
    const Buffer<Bits> copy(team, keys.step == 1 ? 0 : keys.length);
    if (keys.step != 1) {
      team.run([&, step = keys.step, to = copy.data()](int worker) {
        const Range share = team.share(worker, keys.length);
        copy_strided(start + share.begin * step, step, share.size(), to + share.begin);
      });
    }
    work(row, std::span<const Bits>(keys.step == 1 ? start : copy.data(), keys.length), team);
  });
}

}  // namespace gemcut::cpu
