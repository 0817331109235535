// All parts write their runs to a few rows while those are in the cache.

#include <algorithm>
#include <bit>
#include <cstring>

#include "cpu/buffer.h"
#include "cpu/layout/variants.h"
#include "cpu/pointwise/mover.h"
#include "cpu/skeletons/items.h"
#include "cpu/workers.h"

namespace gemcut::cpu {
namespace {

template <class Copy>
[[gnu::noinline]] void copy_runs(std::byte* to, std::int64_t pitch, const JoinProblem::Part part,
                                 Range rows, Copy copy) {
#pragma GCC unroll 4
  for (std::int64_t row = rows.begin; row < rows.end; ++row)
    copy(to + row * pitch, part.data + row * part.pitch);
}

constexpr std::int64_t kGrainBytes = 64 << 10;

}  // namespace

bool fits_interleaving(const JoinProblem& problem) {
  const std::int64_t width = problem.parts[0].bytes;
  const auto is_aligned = [&](const void* data) {
    return reinterpret_cast<std::uintptr_t>(data) % width == 0;
  };
  return width <= 8 && std::has_single_bit(static_cast<std::uint64_t>(width)) &&
         problem.parts.size() <= 64 && is_aligned(problem.output) && problem.pitch % width == 0 &&
         std::ranges::all_of(problem.parts, [&](const JoinProblem::Part& part) {
           return part.bytes == width && part.pitch == width;
         });
}

/// Side by side in a buffer, the parts are a matrix to transpose.
void interleave_parts(const JoinProblem& problem, const Context& context) {
  constexpr std::int64_t kBufferBytes = 16 << 10;
  const auto width = static_cast<int>(problem.parts[0].bytes);
  const auto count = std::ssize(problem.parts);
  const std::int64_t group = kBufferBytes / (count * width) / 16 * 16;
  const Workers workers = Workers(context).at_most(problem.rows * count * width / kGrainBytes);
  const Isa isa = isa_for(context);
  workers.run([&](int worker) {
    const Buffer<std::byte> buffer(workers, kBufferBytes);
    const Range rows = workers.share(worker, problem.rows);
    Mover mover;
    for (std::int64_t first = rows.begin; first < rows.end; first += group) {
      const std::int64_t length = std::min(group, rows.end - first);
      if (first == rows.begin || length < group) {
        Loop<2> loop;
        loop.add(count, {1, group});
        loop.add(length, {problem.pitch / width, 1});
        mover.prepare(loop, width, isa);
      }
      for (std::int64_t i = 0; i < count; ++i) {
        std::memcpy(buffer.data() + i * group * width, problem.parts[i].data + first * width,
                    length * width);
      }
      mover.move(problem.output + first * problem.pitch, buffer.data());
    }
  });
}

void join_rows(const JoinProblem& problem, const Context& context) {
  constexpr std::int64_t kCachedBytes = 8 << 10;
  std::int64_t row_bytes = 0;
  for (const JoinProblem::Part& part : problem.parts) row_bytes += part.bytes;
  if (row_bytes == 0) return;
  const Workers workers = Workers(context).at_most(problem.rows * row_bytes / kGrainBytes);
  const bool shares_rows = workers.size() == 1 || problem.rows >= 4 * workers.size();
  const std::int64_t group = std::max<std::int64_t>(kCachedBytes / row_bytes, 8);
  workers.run([&](int worker) {
    const Range rows = shares_rows ? workers.share(worker, problem.rows) : Range{0, problem.rows};
    const Range columns = shares_rows ? Range{0, row_bytes} : workers.share(worker, row_bytes);
    for (std::int64_t first = rows.begin; first < rows.end; first += group) {
      for (std::int64_t start = 0; const JoinProblem::Part& part : problem.parts) {
        const Range own{std::max(start, columns.begin), std::min(start + part.bytes, columns.end)};
        if (own.size() > 0) {
          with_copy_of(own.size(), false, [&](auto copy) {
            copy_runs(problem.output + own.begin, problem.pitch,
                      {part.data + (own.begin - start), part.pitch},
                      {first, std::min(first + group, rows.end)}, copy);
          });
        }
        start += part.bytes;
      }
    }
  });
}

}  // namespace gemcut::cpu
