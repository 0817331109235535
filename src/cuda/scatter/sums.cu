// Sums in any order, by atomic additions of whole units. Those to one place wait for each other, so
// two things thin them out. A thread takes successive updates, and adds up those for one place, as
// sorted indices have them. And a block keeps sums in shared memory for the first places that it
// meets, which are all of a small output, and the popular ones of a large.

#include "cuda/numbers.cuh"
#include "cuda/pack.cuh"
#include "cuda/scatter/walk.cuh"

namespace gemcut::cuda {
namespace {

constexpr int kThreads = 256;

template <int Bytes>
using UnitOf = std::conditional_t<
    Bytes == 16, uint4,
    std::conditional_t<Bytes == 8, std::uint64_t,
                       std::conditional_t<Bytes == 4, std::uint32_t, std::uint16_t>>>;

template <class T, int Size>
struct Target {
  using Sum = SumOf<T>;

  T* output;
  std::int64_t dense_size;  ///< Zero if it has gaps.

  __device__ __forceinline__ void add(std::int64_t unit, const Sum (&sums)[Size]) const {
    T* const place = output + unit * Size;
    if constexpr (kIsHalf<T>) {
      add_halves(place, sums);
#if __CUDA_ARCH__ >= 900
    } else if constexpr (Size == 4) {
      atomicAdd(reinterpret_cast<float4*>(place), {sums[0], sums[1], sums[2], sums[3]});
#endif
    } else {
#pragma unroll
      for (int i = 0; i < Size; ++i) atomicAdd(place + i, sums[i]);
    }
  }

  __device__ __forceinline__ void add_halves(T* place, const Sum (&sums)[Size]) const {
    using Pair = std::conditional_t<std::is_same_v<T, __half>, __half2, __nv_bfloat162>;
    if constexpr (Size == 1) {
      // The hardware adds only pairs, so a neighbour gets -0, which changes no number.
      const bool is_second = bytes_past_pack(place) % sizeof(Pair) != 0;
      const std::int64_t neighbour = place - output + (is_second ? -1 : 1);
      if (neighbour < 0 || neighbour >= dense_size)
        return static_cast<void>(atomicAdd(place, T(sums[0])));
      atomicAdd(reinterpret_cast<Pair*>(place - is_second),
                Pair(T(is_second ? -0.0F : sums[0]), T(is_second ? sums[0] : -0.0F)));
    } else {
      Pair pairs[Size / 2];
#pragma unroll
      for (int i = 0; i < Size / 2; ++i) pairs[i] = Pair(T(sums[2 * i]), T(sums[2 * i + 1]));
      add_pairs(reinterpret_cast<Pair*>(place), pairs);
    }
  }

  template <class Pair>
  __device__ __forceinline__ static void add_pairs(Pair* place, const Pair (&pairs)[4]) {
#if __CUDA_ARCH__ >= 900
    const auto words = bit_cast<uint4>(pairs);
#define GEMCUT_ADD_PAIRS(type)                                                          \
  asm volatile("red.global.add.noftz.v4." type " [%0], {%1, %2, %3, %4};" ::"l"(place), \
               "r"(words.x), "r"(words.y), "r"(words.z), "r"(words.w)                   \
               : "memory")
    if constexpr (std::is_same_v<T, __half>) {
      GEMCUT_ADD_PAIRS("f16x2");
    } else {
      GEMCUT_ADD_PAIRS("bf16x2");
    }
#undef GEMCUT_ADD_PAIRS
#else
    for (int i = 0; i < 4; ++i) atomicAdd(place + i, pairs[i]);
#endif
  }
};

/// Each slot is kept by the first unit that asks for it.
template <class Sum, int Size, class Index>
class Cache {
  using Key = std::conditional_t<sizeof(Index) == 4, unsigned, unsigned long long>;
  static constexpr Key kFree = Key{1} << (8 * sizeof(Key) - 1);

 public:
  static constexpr int kSlotBytes = Size * sizeof(Sum) + sizeof(Key);

  __device__ explicit Cache(int slots) : slots_(slots) {
    sums_ = reinterpret_cast<Sum*>(dynamic_shared_memory());
    keys_ = reinterpret_cast<Key*>(sums_ + Size * slots);
    if (slots == 0) return;
    for (int i = thread_index(); i < slots; i += blockDim.x) keys_[i] = kFree;
    for (int i = thread_index(); i < Size * slots; i += blockDim.x) sums_[i] = -Sum{0};
    __syncthreads();
  }

  __device__ __forceinline__ bool takes(Index unit, const Sum (&sums)[Size]) const {
    if (slots_ == 0) return false;
    // Neighbours stay neighbours, and a wide power of two between units does no harm.
    const auto key = static_cast<Key>(unit);
    const int slot = static_cast<int>(key + (key >> 13) * 0x9E8) & (slots_ - 1);
    Key held = *static_cast<volatile Key*>(keys_ + slot);
    if (held == kFree) held = atomicCAS(keys_ + slot, kFree, key);
    if (held != kFree && held != key) return false;
#pragma unroll
    for (int i = 0; i < Size; ++i) atomicAdd(sums_ + i * slots_ + slot, sums[i]);
    return true;
  }

  template <class Target>
  __device__ __forceinline__ void empty_into(const Target& target) const {
    if (slots_ == 0) return;
    __syncthreads();
    for (int slot = thread_index(); slot < slots_; slot += blockDim.x) {
      if (keys_[slot] == kFree) continue;
      Sum sums[Size];
#pragma unroll
      for (int i = 0; i < Size; ++i) sums[i] = sums_[i * slots_ + slot];
      target.add(static_cast<Index>(keys_[slot]), sums);
    }
  }

 private:
  int slots_;
  Sum* sums_;
  Key* keys_;
};

/// `row` is the number of units from one update of a place to the next that may be for it too.
template <class T, int Size, class Walk>
__global__ __launch_bounds__(kMaxBlockThreads) void add_units(const __grid_constant__ Walk walk,
                                                              Divisor<typename Walk::Index> row,
                                                              typename Walk::Index tasks, int slots,
                                                              Target<T, Size> target,
                                                              SumOf<T> scale) {
  using Index = typename Walk::Index;
  using Sum = SumOf<T>;
  using Unit = UnitOf<Size * sizeof(T)>;
  constexpr int kItems = kUnitsInFlight<Walk>;
  const Cache<Sum, Size, Index> cache(slots);
  await_previous_kernel();
  const auto one = walk.template one_value<Unit>();
#pragma unroll 1
  for (Index task = static_cast<Index>(blockIdx.x) * blockDim.x + thread_index(); task < tasks;
       task += static_cast<Index>(gridDim.x) * blockDim.x) {
    Index first = task;
    const Index column = row.divide(first);
    first = first * kItems * row.size() + column;
    Index sources[kItems];
    Index targets[kItems];
    walk.template locate<false>(first, row.size(), sources, targets);
    Unit units[kItems];
#pragma unroll
    for (int item = 0; item < kItems; ++item)
      units[item] = walk.template load<false>(sources[item], one);
    Sum sums[Size];
#pragma unroll
    for (int item = 0; item < kItems; ++item) {
      if (first + item * row.size() >= walk.count) break;
      const auto elements = bit_cast<Elements<T, Size>>(units[item]);
      const bool goes_on = item > 0 && targets[item] == targets[item - 1];
#pragma unroll
      for (int i = 0; i < Size; ++i) {
        auto update = static_cast<Sum>(elements.of[i]);
        if (scale != 1) update = rounded<T>(update * scale);
        sums[i] = goes_on ? sums[i] + update : update;
      }
      const bool ends = item + 1 == kItems || targets[min(item + 1, kItems - 1)] != targets[item] ||
                        first + (item + 1) * row.size() >= walk.count;
      if (ends && !cache.takes(targets[item], sums)) target.add(targets[item], sums);
    }
  }
  cache.empty_into(target);
}

template <class T, int Size, class Walk>
void launch(const ScatterProblem& problem, const UpdateUnits& units, bool caches, Queue& queue) {
  using Index = typename Walk::Index;
  using Sum = SumOf<T>;
  constexpr std::int64_t kLongestRow = 1 << 14;
  std::int64_t row = 1;
  for (const auto& [size, step] : std::span(units.loop.axes, units.loop.rank)) {
    if (step[ScatterProblem::kOutput] == 0 || row > kLongestRow) break;
    row *= size;
  }
  row = std::min(row, kLongestRow);
  const std::int64_t tasks = ceil_div(units.loop.count, kUnitsInFlight<Walk> * row) * row;
  Grid grid{.blocks = ceil_div(tasks, kThreads), .threads = kThreads};
  int slots = 0;
  if (caches) {
    constexpr int kSlotBytes = Cache<Sum, Size, Index>::kSlotBytes;
    const Gpu& gpu = queue.gpu();
    grid.blocks = std::min<std::int64_t>(ceil_div(tasks, kMaxBlockThreads), gpu.multiprocessors);
    grid.threads = kMaxBlockThreads;
    // The L1 cache needs some of the same memory.
    const std::size_t room = std::min<std::size_t>(gpu.shared_bytes, 160 << 10);
    slots = static_cast<int>(std::bit_floor(
        std::min<std::size_t>(room / kSlotBytes, 32 + units.loop.count / grid.blocks / 4)));
    grid.shared_bytes = static_cast<std::size_t>(slots) * kSlotBytes;
  }
  Sum scale;
  if constexpr (std::is_integral_v<T>) {
    scale = static_cast<Sum>(static_cast<std::int64_t>(problem.scale));
  } else {
    scale = static_cast<Sum>(static_cast<T>(static_cast<Sum>(problem.scale)));
  }
  queue.launch<add_units<T, Size, Walk>>(
      grid, Walk(problem, units), Divisor<Index>(row), static_cast<Index>(tasks), slots,
      Target<T, Size>{reinterpret_cast<T*>(problem.output),
                      problem.dense_bytes / std::int64_t{sizeof(T)}},
      scale);
}

}  // namespace

void add_atomically(const ScatterProblem& problem, const Context& context, bool caches,
                    bool is_wide) {
  begin_if_due(problem, context);
  Queue queue(problem.device.index, context);
  const auto add = [&]<class T>(T) {
    const UpdateUnits singles(problem, sizeof(T));
    if (is_wide || !singles.is_narrow || problem.lookup_count > 1) {
      return launch<T, 1, GeneralWalk>(problem, singles, caches, queue);
    }
    if constexpr (kIsHalf<T> || std::is_same_v<T, float>) {
      if (const UpdateUnits packs(problem, kPackBytes); packs.unit_bytes == kPackBytes) {
        return launch<T, kPackSize<T>, UpdateWalk<1, int>>(problem, packs, caches, queue);
      }
    }
    launch<T, 1, UpdateWalk<1, int>>(problem, singles, caches, queue);
  };
  if (is_float(problem.dtype)) return with_float(problem.dtype, add);
  size_of(problem.dtype) == 4 ? add(0U) : add(0ULL);
}

}  // namespace gemcut::cuda
