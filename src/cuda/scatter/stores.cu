// A thread to a few units of the source. A narrow store that misses the L2 cache costs a read and a
// write of memory, so a large output is written a window at a time, in passes over all the indices.
// A block whose own targets lie close together needs no windows, and is done in the first pass.

#include "cuda/scatter/walk.cuh"

namespace gemcut::cuda {
namespace {

constexpr int kThreads = 256;
/// With windows a block takes this many turns, so that few are started in vain.
constexpr int kTurns = 8;

template <class Index>
struct Windows {
  Index least;
  Index size;
  unsigned blocks_each;
  int turns;
  /// Whether a place that holds the one value already is only read, which is far quicker. A stale
  /// read from the L1 cache only causes a needless store.
  bool reads_first;
};

template <class Unit>
__device__ bool differ(Unit a, Unit b) {
  return a != b;
}
__device__ bool differ(uint4 a, uint4 b) {
  return ((a.x ^ b.x) | (a.y ^ b.y) | (a.z ^ b.z) | (a.w ^ b.w)) != 0;
}

template <class Unit, class Walk>
__global__ __launch_bounds__(kThreads) void store(const __grid_constant__ Walk walk,
                                                  Windows<typename Walk::Index> windows,
                                                  bool is_boolean, Unit* output) {
  using Index = typename Walk::Index;
  using Unsigned = std::make_unsigned_t<Index>;
  constexpr int kItems = kUnitsInFlight<Walk>;
  await_previous_kernel();
  const int tile = windows.turns * kItems * kThreads;
  Index first = static_cast<Index>(blockIdx.x) * tile;
  Index least = 0;
  Unsigned last = ~Unsigned{0};
  if (windows.turns > 1) {
    const unsigned pass = blockIdx.x / windows.blocks_each;
    first = static_cast<Index>(blockIdx.x % windows.blocks_each) * tile;
    Index source[1];
    Index low[1];
    walk.template locate<false>(first + lane_index() * (tile / kWarpSize), 0, source, low);
    Index high = low[0];
    reduce_min_max(low[0], high, kWarpSize);
    if (high - low[0] >= windows.size) {
      least = windows.least + pass * windows.size;
      last = windows.size - 1;
    } else if (pass > 0) {
      return;
    }
  }
  const auto one = walk.template one_value<Unit>();
  first += thread_index();
#pragma unroll 1
  for (int turn = 0; turn < windows.turns && first < walk.count;
       ++turn, first += kItems * kThreads) {
    Index sources[kItems];
    Index targets[kItems];
    walk.locate(first, kThreads, sources, targets);
    Unit units[kItems];
    bool is_due[kItems];
#pragma unroll
    for (int item = 0; item < kItems; ++item) {
      is_due[item] = first + item * kThreads < walk.count &&
                     static_cast<Unsigned>(targets[item] - least) <= last;
      if (is_due[item]) units[item] = walk.load(sources[item], one);
    }
    if (windows.reads_first) {
      Unit held[kItems];
#pragma unroll
      for (int item = 0; item < kItems; ++item) held[item] = __ldca(output + targets[item]);
#pragma unroll
      for (int item = 0; item < kItems; ++item) is_due[item] &= differ(held[item], one);
    }
#pragma unroll
    for (int item = 0; item < kItems; ++item) {
      if (is_due[item]) output[targets[item]] = is_boolean ? as_booleans(units[item]) : units[item];
    }
  }
}

/// Reading a line that others are writing is slow. So most updates must come after their place has
/// the value, and a million of them are in flight at once.
bool repays_reading(const ScatterProblem& problem) {
  const std::int64_t repeats =
      problem.loop.count * problem.item_bytes() / (problem.reach().extent() + problem.item_bytes());
  const std::int64_t for_each_table = repeats * (problem.table_bytes() / problem.item_bytes());
  return problem.has_one_value && repeats >= (for_each_table >= 1 << 22 ? 8 : 500);
}

template <class Walk>
void launch(const ScatterProblem& problem, const UpdateUnits& units, int passes, Queue& queue) {
  using Index = typename Walk::Index;
  const Reach reach = problem.reach();
  const int turns = passes > 1 ? kTurns : 1;
  const std::int64_t blocks = ceil_div(units.loop.count, turns * kUnitsInFlight<Walk> * kThreads);
  const Windows<Index> windows{
      .least = static_cast<Index>(reach.least / units.unit_bytes),
      .size = static_cast<Index>(
          ceil_div((reach.extent() + problem.item_bytes()) / units.unit_bytes, passes)),
      .blocks_each = static_cast<unsigned>(blocks),
      .turns = turns,
      .reads_first = repays_reading(problem)};
  with_unit(units.unit_bytes, [&]<class Unit>(Unit) {
    queue.launch<store<Unit, Walk>>({blocks * passes, kThreads}, Walk(problem, units), windows,
                                    problem.dtype == DType::boolean,
                                    reinterpret_cast<Unit*>(problem.output));
  });
}

}  // namespace

void begin_output(const StartProblem& problem, const Context& context) {
  const Queue queue(problem.device.index, context);
  check(problem.input == nullptr ? cudaMemsetAsync(problem.output, 0, problem.bytes, queue.stream())
                                 : cudaMemcpyAsync(problem.output, problem.input, problem.bytes,
                                                   cudaMemcpyDeviceToDevice, queue.stream()));
}

void store_units(const ScatterProblem& problem, const Context& context, int passes, bool is_wide) {
  begin_if_due(problem, context);
  Queue queue(problem.device.index, context);
  const UpdateUnits units(problem, sizeof(uint4));
  if (is_wide || !units.is_narrow || problem.lookup_count > 2) {
    return launch<GeneralWalk>(problem, units, passes, queue);
  }
  if (problem.lookup_count == 2) return launch<UpdateWalk<2, int>>(problem, units, passes, queue);
  launch<UpdateWalk<1, int>>(problem, units, passes, queue);
}

}  // namespace gemcut::cuda
