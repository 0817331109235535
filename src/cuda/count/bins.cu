// A block counts in shared memory. Each slot there is kept by the first bin that asks for it. So
// with few bins each gets a slot, and with many the popular ones do. The others are counted in
// global memory.

#include "core/scratch.h"
#include "cuda/count/variants.h"
#include "cuda/pack.cuh"
#include "cuda/queue.cuh"
#include "cuda/skeletons/locator.cuh"
#include "cuda/teams.cuh"

namespace gemcut::cuda {
namespace {

using Count = unsigned long long;
constexpr std::uint32_t kFree = ~0U;

/// The elements of one launch.
struct Part {
  Locator<1, std::int64_t> places;
  bool is_contiguous;
  std::int64_t first;
  int count;
};

template <class T>
__global__ __launch_bounds__(kMaxBlockThreads) void count_bins(const T* input,
                                                               const __grid_constant__ Part part,
                                                               Binner<T> binner, int slots,
                                                               Count* counts, Count* greatest) {
  constexpr int kSize = kPackSize<T>;
  auto* const tallies = reinterpret_cast<std::uint32_t*>(dynamic_shared_memory());
  std::uint32_t* const owners = tallies + slots;
  const int threads = static_cast<int>(blockDim.x);
  const bool has_all = binner.bins <= slots;
  for (int slot = thread_index(); slot < slots; slot += threads) {
    tallies[slot] = 0;
    owners[slot] = has_all ? slot : kFree;
  }
  __syncthreads();
  await_previous_kernel();
  Count most = 0;
  const auto take = [&](T element) {
    if constexpr (std::is_integral_v<T>)
      most = max(most, static_cast<Count>(std::int64_t{element}));
    const std::uint32_t bin = binner(element);
    if (bin == binner.bins) return;
    const std::uint32_t slot = (bin + (bin >> 14) * 0x9E37) & (slots - 1);
    std::uint32_t owner = has_all ? bin : *static_cast<volatile std::uint32_t*>(owners + slot);
    if (owner == kFree) owner = atomicCAS(owners + slot, kFree, bin);
    if (owner == kFree || owner == bin) {
      atomicAdd(tallies + slot, 1);
    } else {
      atomicAdd(counts + bin, 1);
    }
  };

  const int first = static_cast<int>(blockIdx.x) * threads + thread_index();
  const int stride = static_cast<int>(gridDim.x) * threads;
  if (part.is_contiguous) {
    input += part.first;
    const int head = elements_before_pack(input, part.count);
    const int packs = (part.count - head) / kSize;
    for_each_loaded<kPacksInFlight>(
        first, packs, stride, [&](int pack) { return Pack<T>::load(input + head + pack * kSize); },
        [&](const Pack<T>& pack, int /*number*/) {
#pragma unroll
          for (int i = 0; i < kSize; ++i) take(pack[i]);
        });
    if (const int rest = first < head ? first : first + packs * kSize; rest < part.count)
      take(input[rest]);
  } else {
    for_each_loaded<kPacksInFlight>(
        first, part.count, stride,
        [&](int i) { return __ldg(input + part.places.place_of(part.first + i)[0]); },
        [&](T element, int /*number*/) { take(element); });
  }

  __syncthreads();
  for (int slot = thread_index(); slot < slots; slot += threads) {
    if (tallies[slot] != 0) atomicAdd(counts + owners[slot], tallies[slot]);
  }
  if (greatest == nullptr) return;
  Count least = most;
  reduce_min_max(least, most, kWarpSize);
  if (lane_index() == 0 && most > __ldcg(greatest)) atomicMax(greatest, most);
}

}  // namespace

void count_in_caches(const BinProblem& problem, const Context& context) {
  constexpr std::int64_t kMostAtOnce = std::int64_t{1} << 30;
  Queue queue(problem.device.index, context);
  auto* const counts = reinterpret_cast<Count*>(problem.counts);
  Count* const greatest = problem.most != nullptr ? counts + problem.bins : nullptr;
  check(cudaMemsetAsync(counts, 0, (problem.bins + (greatest != nullptr ? 1 : 0)) * sizeof(Count),
                        queue.stream()));
  with_binned(problem.dtype, [&]<class T>(T) {
    for (std::int64_t done = 0; done < problem.count; done += kMostAtOnce) {
      const std::int64_t count = std::min(kMostAtOnce, problem.count - done);
      const int most_slots = static_cast<int>(std::bit_floor(queue.gpu().shared_bytes / 8));
      const int slots = power_of_two_for(
          std::min(problem.bins, std::max<std::int64_t>(count / 1024, 1024)), most_slots);
      const std::int64_t blocks =
          std::min<std::int64_t>(ceil_div(count, 4 * kMaxBlockThreads),
                                 queue.gpu().multiprocessors * (slots <= 4096 ? 2 : 1));
      const Part part{
          Locator<1, std::int64_t>(problem.places != nullptr ? *problem.places : Loop<1>()),
          problem.places == nullptr, done, static_cast<int>(count)};
      queue.launch<count_bins<T>>({blocks, kMaxBlockThreads, std::size_t{8} * slots},
                                  static_cast<const T*>(problem.input), part,
                                  Binner<T>::of(problem), slots, counts, greatest);
    }
  });
  if (greatest == nullptr) return;
  check(cudaMemcpyAsync(problem.most, greatest, sizeof(Count), cudaMemcpyDeviceToHost,
                        queue.stream()));
  check(cudaStreamSynchronize(queue.stream()));
}

}  // namespace gemcut::cuda
