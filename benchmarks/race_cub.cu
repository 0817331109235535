// gemcut::sort_by_key against CUB's SortPairs, on random keys, by the same number of low bits.
// Neither pays for allocation.

#include <benchmark/benchmark.h>
#include <thrust/device_vector.h>
#include <thrust/equal.h>
#include <thrust/sequence.h>
#include <thrust/tabulate.h>

#include <chrono>
#include <cub/device/device_radix_sort.cuh>

#include "gemcut/sort.h"

namespace {

/// Hands out one block again and again, which is enough for contiguous arrays.
class OneBlock : public gemcut::Allocator {
 public:
  void* allocate(std::size_t bytes) override {
    if (bytes > block_.size()) block_.resize(bytes);
    return block_.data().get();
  }
  void deallocate(void* /*block*/, std::size_t /*bytes*/) noexcept override {}

 private:
  thrust::device_vector<char> block_;
};

struct Scramble {
  __device__ std::uint64_t operator()(std::uint64_t x) const {
    x = (x + 1) * 0x9E3779B97F4A7C15;
    x = (x ^ x >> 31) * 0xBF58476D1CE4E5B9;
    return x ^ x >> 29;
  }
};

template <class Key, class Payload>
struct Pairs {
  explicit Pairs(std::int64_t count) : keys(count), payload(count) {}

  thrust::device_vector<Key> keys;
  thrust::device_vector<Payload> payload;
};

/// Seconds per call, over calls made back to back.
template <class Call>
double seconds_for(const Call& call) {
  constexpr int kCalls = 10;
  cudaDeviceSynchronize();
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < kCalls; ++i) call();
  cudaDeviceSynchronize();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / kCalls;
}

template <class Key, class Payload>
void by_key(benchmark::State& state) {
  if (int gpus = 0; cudaGetDeviceCount(&gpus) != cudaSuccess) return state.SkipWithError("no GPU");
  const std::int64_t count = state.range(0);
  const auto bits = static_cast<int>(state.range(1));
  Pairs<Key, Payload> input(count), ours(count), cubs(count);
  thrust::tabulate(input.keys.begin(), input.keys.end(), Scramble{});
  thrust::sequence(input.payload.begin(), input.payload.end());

  OneBlock allocator;
  const auto view = [&](auto& array) {
    return gemcut::View(array.data().get(), {count}, gemcut::Device::cuda());
  };
  const auto run_ours = [&] {
    gemcut::sort_by_key(view(input.keys), view(input.payload), view(ours.keys), view(ours.payload),
                        {.low_bits = bits}, {.allocator = &allocator});
  };
  std::size_t bytes = 0;
  const auto run_cub = [&] {
    cub::DeviceRadixSort::SortPairs(bytes == 0 ? nullptr : allocator.allocate(bytes), bytes,
                                    input.keys.data().get(), cubs.keys.data().get(),
                                    input.payload.data().get(), cubs.payload.data().get(),
                                    static_cast<int>(count), 0, bits);
  };
  run_ours();
  run_cub();  // Asks for the size of its scratch.
  run_cub();
  if (ours.keys != cubs.keys || ours.payload != cubs.payload) {
    return state.SkipWithError("the results differ");
  }

  double our_total = 0;
  double cub_total = 0;
  while (state.KeepRunning()) {
    const double seconds = seconds_for(run_ours);
    state.SetIterationTime(seconds);
    our_total += seconds;
    cub_total += seconds_for(run_cub);
  }
  state.counters["speed-up"] = cub_total / our_total;
}

template <class Key>
void sizes(benchmark::internal::Benchmark* race) {
  for (const std::int64_t count : {1 << 12, 1 << 16, 1 << 20, 1 << 23, 1 << 26}) {
    for (const int bits : {8, 16, 24, 32, 48, 64}) {
      if (bits <= 8 * static_cast<int>(sizeof(Key))) race->Args({count, bits});
    }
  }
  race->ArgNames({"count", "bits"})->UseManualTime()->Iterations(3)->Unit(benchmark::kMicrosecond);
}

using std::uint16_t, std::uint32_t, std::uint64_t;
BENCHMARK_TEMPLATE(by_key, uint16_t, uint32_t)->Apply(sizes<uint16_t>);
BENCHMARK_TEMPLATE(by_key, uint32_t, uint32_t)->Apply(sizes<uint32_t>);
BENCHMARK_TEMPLATE(by_key, uint32_t, uint64_t)->Apply(sizes<uint32_t>);
BENCHMARK_TEMPLATE(by_key, uint64_t, uint32_t)->Apply(sizes<uint64_t>);

}  // namespace
