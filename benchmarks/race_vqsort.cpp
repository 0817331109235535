// gemcut::sort against VQSort on one thread, both giving sorted floats and stable int64 indices.
// VQSort sorts 64-bit words of key and index, which is its quickest way to that result.

#include <benchmark/benchmark.h>
#include <hwy/contrib/sort/vqsort-inl.h>

#include <algorithm>
#include <bit>
#include <random>
#include <vector>

#include "gemcut/sort.h"

namespace {

constexpr std::int64_t kElements = 1 << 22;

struct Arrays {
  Arrays() {
    std::mt19937 random(1);
    std::normal_distribution<float> normal;
    std::ranges::generate(input, [&] { return normal(random); });
  }

  std::vector<float> input = std::vector<float>(kElements);
  std::vector<float> values = std::vector<float>(kElements);
  std::vector<std::int64_t> indices = std::vector<std::int64_t>(kElements);
};

void sort_with_gemcut(Arrays& arrays, std::int64_t length) {
  const gemcut::Dims sizes{kElements / length, length};
  gemcut::sort({arrays.input.data(), sizes}, {arrays.values.data(), sizes},
               {arrays.indices.data(), sizes}, {}, {.threads = 1});
}

void sort_with_vqsort(Arrays& arrays, std::int64_t length) {
  // Its own inverse: it orders floats as signed integers.
  const auto flip = [](std::int32_t bits) { return bits ^ (bits >> 31 & INT32_MAX); };
  for (std::int64_t first = 0; first < kElements; first += length) {
    std::int64_t* const words = &arrays.indices[first];
    for (std::int64_t i = 0; i < length; ++i) {
      words[i] = std::int64_t{flip(std::bit_cast<std::int32_t>(arrays.input[first + i]))} << 32 | i;
    }
    hwy::HWY_NAMESPACE::VQSortStatic(words, length, hwy::SortAscending());
    for (std::int64_t i = 0; i < length; ++i) {
      arrays.values[first + i] =
          std::bit_cast<float>(flip(static_cast<std::int32_t>(words[i] >> 32)));
      words[i] &= UINT32_MAX;
    }
  }
}

void rows(benchmark::State& state, void (*sort)(Arrays&, std::int64_t)) {
  Arrays expected;
  sort_with_vqsort(expected, state.range());
  Arrays arrays;
  sort(arrays, state.range());
  if (arrays.values != expected.values || arrays.indices != expected.indices) {
    return state.SkipWithError("the results differ");
  }
  while (state.KeepRunning()) sort(arrays, state.range());
  state.SetItemsProcessed(state.iterations() * kElements);
}

void lengths(benchmark::internal::Benchmark* race) {
  for (const std::int64_t length : {16, 256, 4096, 1 << 17, 1 << 22}) race->Arg(length);
  race->ArgName("length")->Unit(benchmark::kMillisecond);
}

BENCHMARK_CAPTURE(rows, gemcut, sort_with_gemcut)->Apply(lengths);
BENCHMARK_CAPTURE(rows, vqsort, sort_with_vqsort)->Apply(lengths);

}  // namespace
