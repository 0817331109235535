// A thread to a few units of the output, in its order, so that stores are coalesced however narrow
// the parts are. One launch takes a few parts, and fewer than 2^31 units.

#include "cuda/intrinsics.cuh"
#include "cuda/layout/variants.h"
#include "cuda/queue.cuh"
#include "cuda/skeletons/locator.cuh"
#include "cuda/skeletons/units.cuh"

namespace gemcut::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kMostParts = 64;

template <class Unit>
inline constexpr int kItems = sizeof(Unit) > 4 ? 4 : 8;

/// Sizes count units.
struct Parts {
  struct alignas(16) Source {
    const void* data;
    std::int64_t pitch;
  };

  Source sources[kMostParts];
  int starts[kMostParts];
  int count;
  Divisor<int> row;
  int units;
  std::int64_t pitch;
};

template <class Unit>
__global__ __launch_bounds__(kThreads) void join(const __grid_constant__ Parts parts,
                                                 Unit* output) {
  // Lanes that read different kernel parameters are serialised, so these are copied to shared
  // memory.
  __shared__ Parts::Source sources[kMostParts];
  __shared__ int starts[kMostParts];
  if (thread_index() < parts.count) {
    sources[thread_index()] = parts.sources[thread_index()];
    starts[thread_index()] = parts.starts[thread_index()];
  }
  __syncthreads();
  await_previous_kernel();
  const int first = static_cast<int>(blockIdx.x) * (kItems<Unit> * kThreads) + thread_index();
  int rows[kItems<Unit>];
  int columns[kItems<Unit>];
  int owners[kItems<Unit>]{};
#pragma unroll
  for (int i = 0; i < kItems<Unit>; ++i) {
    rows[i] = min(first + i * kThreads, parts.units - 1);
    columns[i] = parts.row.divide(rows[i]);
  }
  for (int left = parts.count; left > 1; left -= left / 2) {
#pragma unroll
    for (int i = 0; i < kItems<Unit>; ++i)
      owners[i] += starts[owners[i] + left / 2] <= columns[i] ? left / 2 : 0;
  }
  Unit units[kItems<Unit>];
#pragma unroll
  for (int i = 0; i < kItems<Unit>; ++i) {
    const auto [data, pitch] = sources[owners[i]];
    units[i] =
        __ldg(static_cast<const Unit*>(data) + rows[i] * pitch + (columns[i] - starts[owners[i]]));
  }
#pragma unroll
  for (int i = 0; i < kItems<Unit>; ++i) {
    if (first + i * kThreads < parts.units) output[rows[i] * parts.pitch + columns[i]] = units[i];
  }
}

void launch(const JoinProblem& problem, std::span<const JoinProblem::Part> given, std::byte* output,
            Queue& queue) {
  UnitFinder unit;
  unit.include(output);
  unit.include(problem.pitch);
  for (const auto& [data, pitch, bytes] : given) {
    unit.include(data);
    unit.include(pitch | bytes);
  }
  Parts parts;
  parts.count = 0;
  parts.pitch = problem.pitch / unit.bytes();
  int row = 0;
  for (const JoinProblem::Part& part : given)
    parts.starts[parts.count++] = std::exchange(row, row + part.bytes / unit.bytes());
  parts.row = Divisor<int>(row);
  for (std::int64_t first = 0, most = kNarrowLimit / row; first < problem.rows; first += most) {
    for (int i = 0; const JoinProblem::Part& part : given)
      parts.sources[i++] = {part.data + first * part.pitch, part.pitch / unit.bytes()};
    parts.units = static_cast<int>(std::min(most, problem.rows - first) * row);
    with_unit(unit.bytes(), [&]<class Unit>(Unit) {
      queue.launch<join<Unit>>({ceil_div(parts.units, kItems<Unit> * kThreads), kThreads}, parts,
                               reinterpret_cast<Unit*>(output + first * problem.pitch));
    });
  }
}

}  // namespace

void join_rows(const JoinProblem& problem, const Context& context) {
  constexpr std::int64_t kMostRowBytes = 1 << 30;
  Queue queue(problem.device.index, context);
  std::array<JoinProblem::Part, kMostParts> due;
  std::size_t count = 0;
  std::int64_t bytes = 0;
  std::byte* output = problem.output;
  const auto flush = [&] {
    if (count > 0) launch(problem, std::span(due).first(std::exchange(count, 0)), output, queue);
    output += std::exchange(bytes, 0);
  };
  for (const JoinProblem::Part& part : problem.parts) {
    for (std::int64_t done = 0; done < part.bytes; done += kMostRowBytes) {
      const std::int64_t own = std::min(part.bytes - done, kMostRowBytes);
      if (count == due.size() || bytes + own > kMostRowBytes) flush();
      due.at(count++) = {part.data + done, part.pitch, own};
      bytes += own;
    }
  }
  flush();
}

}  // namespace gemcut::cuda
