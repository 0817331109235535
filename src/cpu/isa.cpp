#include "cpu/isa.h"

#include <hwy/base.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>

#include "built_isas.h"
#include "core/checks.h"
#include "cpu/processor.h"
#include "gemcut/detail/overrides.h"

namespace gemcut {
namespace {

using detail::Isa;

constexpr std::array<std::string_view, 3> kIsaNames{"baseline", "avx2", "avx512"};

constexpr std::string_view kOnlyIsa = GEMCUT_ONLY_ISA;  // NOLINT(*-redundant-string-init)

Isa widest_allowed() {
  const char* const setting = std::getenv("GEMCUT_MAX_ISA");
  if (setting == nullptr || *setting == '\0') return Isa::avx512;
  const auto* const match = std::ranges::find(kIsaNames, setting);
  if (match == kIsaNames.end()) {
    refuse("GEMCUT_MAX_ISA", "'" + std::string(setting) + "' is not one of avx512, avx2, baseline");
  }
  return static_cast<Isa>(match - kIsaNames.begin());
}

/// Linux names x86 processors, and gives Arm's cores by number.
std::string processor_model() {
  std::ifstream facts("/proc/cpuinfo");
  for (std::string line; std::getline(facts, line);) {
    const std::size_t colon = line.find(": ");
    if (colon == std::string::npos) continue;
    if (line.starts_with("model name")) return line.substr(colon + 2);
    if (line.starts_with("CPU part")) return "Arm part " + line.substr(colon + 2);
  }
  return "CPU";
}

}  // namespace

std::string_view detail::name_of(Isa isa) { return kIsaNames.at(static_cast<int>(isa)); }

Isa detail::active_isa() {
  static const Isa active = [] {
    const Isa widest = std::min(cpu::widest_in_processor(), widest_allowed());
    if (kOnlyIsa.empty()) return widest;
    const auto built = static_cast<Isa>(std::ranges::find(kIsaNames, kOnlyIsa) - kIsaNames.begin());
    if (built <= widest) return built;
    throw Error(Error::Kind::unsupported,
                "this build has CPU kernels for " + std::string(kOnlyIsa) +
                    " alone, which the processor or GEMCUT_MAX_ISA rules out; `pip install .` "
                    "builds them all");
  }();
  return active;
}

Isa cpu::isa_for(const Context& context) {
  const Isa active = detail::active_isa();
  return context.overrides != nullptr ? std::min(active, context.overrides->max_isa) : active;
}

std::string cpu::describe_build() {
  constexpr const char* kOthers = HWY_ARCH_ARM_A64 ? "baseline, which is NEON" : "baseline";
  constexpr const char* kAll = HWY_ARCH_X86_64 ? "avx512, avx2, baseline" : kOthers;
  return std::string(kOnlyIsa.empty() ? kAll : kOnlyIsa) + " (Highway " +
         std::to_string(HWY_MAJOR) + "." + std::to_string(HWY_MINOR) + ")";
}

std::string cpu::describe_processor() {
  static const auto* const model = new std::string(processor_model());  // Threads may outlive main.
  return *model + " (" + std::string(detail::name_of(detail::active_isa())) + ")";
}

}  // namespace gemcut
