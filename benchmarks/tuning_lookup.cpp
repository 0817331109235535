// What the tuner's look-up adds to the smallest call, whose variant is the same either way.

#include <benchmark/benchmark.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "gemcut/detail/overrides.h"
#include "gemcut/detail/tuning.h"
#include "gemcut/extrema.h"

namespace {

void tiny_amax(benchmark::State& state, bool looks_up) {
  const auto folder = std::filesystem::current_path() / "gemcut-lookup-benchmark";
  std::filesystem::create_directory(folder);
  std::ofstream(folder / "tuning.tsv")
      << "gemcut-tuning 1\n"
      << gemcut::detail::device_name(gemcut::Device::cpu())
      << "\t1\tamax float32 contiguous length<=8 rows<=1\talong\nend\n";
  setenv("GEMCUT_CACHE_DIR", folder.c_str(), 1);
  gemcut::detail::reset_tuner();

  std::array<float, 8> input{};
  float greatest = 0;
  const gemcut::View row(input.data(), {8});
  const gemcut::View result(&greatest, {1});
  const gemcut::detail::Overrides built_in;
  const gemcut::Context context{.threads = 1, .overrides = looks_up ? nullptr : &built_in};
  while (state.KeepRunning()) gemcut::amax(row, result, context);
  std::filesystem::remove(folder / "tuning.tsv");
  std::filesystem::remove(folder);
}

BENCHMARK_CAPTURE(tiny_amax, built_in_choice, false);
BENCHMARK_CAPTURE(tiny_amax, stored_choice, true);

}  // namespace
