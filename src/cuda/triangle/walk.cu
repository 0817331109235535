// Walks the output in memory order, a pack or an element to a thread. Nothing is read for a pack
// that is all zeros, and in place nothing is written for one that is all kept.

#include <algorithm>

#include "cuda/intrinsics.cuh"
#include "cuda/pack.cuh"
#include "cuda/queue.cuh"
#include "cuda/triangle/lines.cuh"
#include "cuda/triangle/variants.h"

namespace gemcut::cuda {
namespace {

constexpr int kMaxThreads = 256;
/// Loads in flight for each thread.
constexpr int kItems = 4;

/// Whether, in one array, each group of a pack's worth of successive elements is an aligned pack.
bool has_packs(const TriangleProblem& problem, const void* data, int operand) {
  const int size = kPackBytes / problem.width;
  std::int64_t dense = 1;
  bool is_dense = true;
  for (int i = -1; i < problem.lines.rank; ++i) {
    const Loop<3>::Axis& axis = i < 0 ? problem.line : problem.lines.axes[i];
    if (axis.size == 1) continue;
    if (is_dense && axis.step[operand] == dense) {
      dense *= axis.size;
      continue;
    }
    is_dense = false;
    if (dense % size != 0 || axis.step[operand] % size != 0) return false;
  }
  return bytes_past_pack(data) == 0;
}

/// A bit for each of the `Size` elements from one at `depth` on, set if it is kept.
template <int Size, class Index>
__device__ unsigned kept_along(Index depth, Index slope) {
  constexpr unsigned kAll = (1U << Size) - 1;
  const auto near = static_cast<int>(max(Index{-Size}, min(depth, Index{Size})));
  if (slope > 0) return kAll << max(-near, 0) & kAll;
  if (near < 0) return 0;
  return slope == 0 ? kAll : ((2U << near) - 1) & kAll;
}

template <class T>
__device__ void clear_unless(unsigned kept, Pack<T>& pack) {
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const unsigned bits = kept >> (4 * i / sizeof(T));
    if constexpr (sizeof(T) == 1) {
      pack.words[i] &= ((bits & 15) * 0x204081 & 0x01010101) * 0xFF;
    } else if constexpr (sizeof(T) == 2) {
      pack.words[i] &= ((bits & 3) * 0x8001 & 0x10001) * 0xFFFF;
    } else if ((bits & 1) == 0) {
      pack.words[i] = 0;
    }
  }
}

/// The results for `size` elements from `spot` on, of which `left` are in its line.
template <class T, class Index>
__device__ __forceinline__ Pack<T> load_elements(const Lines<Index>& locator, const T* input,
                                                 typename Lines<Index>::Spot spot, Index line,
                                                 Index left, int size) {
  // One loop of loads and another of uses, or each load would wait for the one before.
  T loaded[kPackSize<T>]{};
  if (left >= kPackSize<T>) {
#pragma unroll
    for (int i = 0; i < kPackSize<T>; ++i) {
      const auto next = spot.moved(locator.step(), i);
      if (next[kDepth] >= 0) loaded[i] = __ldg(input + next[kInput]);
    }
  } else {
#pragma unroll
    for (int i = 0; i < kPackSize<T>; ++i) {
      if (i > 0 && i < size && --left == 0) {
        spot = locator.start_of(++line);
        left = locator.line_length();
      }
      if (i < size && spot[kDepth] >= 0) loaded[i] = __ldg(input + spot[kInput]);
      spot = spot.moved(locator.step(), 1);
    }
  }
  Pack<T> pack{};
#pragma unroll
  for (int i = 0; i < kPackSize<T>; ++i) pack.insert(i, loaded[i]);
  return pack;
}

/// Stores the elements whose bits are set in `chosen`, by whole words where it can.
template <class T>
__device__ __forceinline__ void store_some(const Pack<T>& pack, unsigned chosen, T* aligned) {
  if constexpr (sizeof(T) < 4) {
    constexpr int kPerWord = 4 / sizeof(T);
#pragma unroll
    for (int word = 0; word < 4; ++word) {
      const unsigned bits = ((1U << kPerWord) - 1) << (word * kPerWord);
      if ((chosen & bits) != bits) continue;
      reinterpret_cast<std::uint32_t*>(aligned)[word] = pack.words[word];
      chosen &= ~bits;
    }
    for (; chosen != 0; chosen &= chosen - 1) {
      const int i = bit_width(chosen & -chosen) - 1;
      const int word = i / kPerWord;
      const std::uint32_t bits = word < 2 ? (word == 0 ? pack.words[0] : pack.words[1])
                                          : (word == 2 ? pack.words[2] : pack.words[3]);
      aligned[i] = static_cast<T>(bits >> (i % kPerWord * 8 * sizeof(T)));
    }
  } else {
#pragma unroll
    for (int i = 0; i < kPackSize<T>; ++i) {
      if ((chosen >> i & 1) != 0) aligned[i] = pack[i];
    }
  }
}

/// Where the kept elements come from: in place, they stay.
enum class Source : std::uint8_t { none, packs, elements };

template <class T, class Index, Source From>
__global__ __launch_bounds__(kMaxThreads) void keep_packs(
    const __grid_constant__ Lines<Index> locator, const T* input, T* output, Index count) {
  constexpr int kSize = kPackSize<T>;
  constexpr unsigned kAll = (1U << kSize) - 1;
  const auto threads = static_cast<int>(blockDim.x);
  await_previous_kernel();
  const Index first = (static_cast<Index>(blockIdx.x) * kItems * threads + thread_index()) * kSize;
  Pack<T> packs[kItems]{};
  unsigned kept[kItems];
  Index targets[kItems];

#pragma unroll
  for (int item = 0; item < kItems; ++item) {
    const Index number = first + item * threads * kSize;
    if (number >= count) break;
    const auto size = static_cast<int>(min(count - number, Index{kSize}));
    Index line = number;
    const Index column = locator.take_column(line);
    const auto spot = locator.start_of(line).moved(locator.step(), column);
    targets[item] = spot[kOutput];

    const Index left_in_line = locator.line_length() - column;
    if (From == Source::elements || (From == Source::packs && size < kSize)) {
      kept[item] = kAll;
      packs[item] = load_elements(locator, input, spot, line, left_in_line, size);
    } else {
      kept[item] = kept_along<kSize>(spot[kDepth], locator.step()[kDepth]);
      for (Index i = left_in_line; i < size; i += locator.line_length()) {
        const unsigned next =
            kept_along<kSize>(locator.start_of(++line)[kDepth], locator.step()[kDepth]);
        kept[item] = (kept[item] & ((1U << i) - 1)) | (next << i & kAll);
      }
      if (From == Source::packs && kept[item] != 0)
        packs[item] = Pack<T>::load(input + spot[kInput]);
    }
  }

#pragma unroll
  for (int item = 0; item < kItems; ++item) {
    const Index left = count - (first + item * threads * kSize);
    if (left <= 0) break;
    if (From == Source::packs && kept[item] != kAll) clear_unless(kept[item], packs[item]);
    unsigned written = From == Source::none ? ~kept[item] & kAll : kAll;
    if (left < kSize) written &= (1U << left) - 1;
    if (written == kAll) {
      packs[item].store(output + targets[item]);
    } else if (written != 0) {
      store_some(packs[item], written, output + targets[item]);
    }
  }
}

template <class T, class Index>
__global__ __launch_bounds__(kMaxThreads) void keep_elements(
    const __grid_constant__ Lines<Index> locator, const T* input, T* output, Index count) {
  const auto threads = static_cast<int>(blockDim.x);
  await_previous_kernel();
  const Index first = static_cast<Index>(blockIdx.x) * kItems * threads + thread_index();
  T elements[kItems]{};
  T* targets[kItems]{};
#pragma unroll
  for (int item = 0; item < kItems; ++item) {
    Index line = first + item * threads;
    if (line >= count) break;
    const Index column = locator.take_column(line);
    const auto spot = locator.start_of(line).moved(locator.step(), column);
    if (spot[kDepth] >= 0 && input == nullptr) continue;
    if (spot[kDepth] >= 0) elements[item] = input[spot[kInput]];
    targets[item] = output + spot[kOutput];
  }
#pragma unroll
  for (int item = 0; item < kItems; ++item) {
    if (targets[item] != nullptr) *targets[item] = elements[item];
  }
}

}  // namespace

bool fits_packs(const TriangleProblem& problem) {
  return problem.width < kPackBytes && has_packs(problem, problem.output, kOutput);
}

void keep_by_packs(const TriangleProblem& problem, const Context& context, TileSize tile_size) {
  Queue queue(problem.device.index, context);
  const int threads = std::min(scaled(kMaxThreads, tile_size), kMaxThreads);
  const Grid grid{
      .blocks = ceil_div(problem.count() * problem.width, threads * kItems * kPackBytes),
      .threads = threads};
  with_width(problem.width, [&]<class T>(T) {
    with_lines(problem, [&]<class Index>(const Lines<Index>& locator) {
      const auto* const input = static_cast<const T*>(problem.input);
      auto* const output = static_cast<T*>(problem.output);
      const auto count = static_cast<Index>(problem.count());
      if (input == nullptr) {
        queue.launch<keep_packs<T, Index, Source::none>>(grid, locator, input, output, count);
      } else if (has_packs(problem, input, kInput)) {
        queue.launch<keep_packs<T, Index, Source::packs>>(grid, locator, input, output, count);
      } else if constexpr (sizeof(Index) == 4) {
        queue.launch<keep_packs<T, Index, Source::elements>>(grid, locator, input, output, count);
      } else {  // Too rare for the time that a 64-bit kernel takes to compile.
        keep_by_elements(problem, context);
      }
    });
  });
}

void keep_by_elements(const TriangleProblem& problem, const Context& context) {
  Queue queue(problem.device.index, context);
  const Grid grid{.blocks = ceil_div(problem.count(), kMaxThreads * kItems),
                  .threads = kMaxThreads};
  with_any_width(problem.width, [&]<class T>(T) {
    with_lines(problem, [&]<class Index>(const Lines<Index>& locator) {
      queue.launch<keep_elements<T, Index>>(grid, locator, static_cast<const T*>(problem.input),
                                            static_cast<T*>(problem.output),
                                            static_cast<Index>(problem.count()));
    });
  });
}

}  // namespace gemcut::cuda
