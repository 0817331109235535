#include "cpu/isa.h"

#include <hwy/base.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "core/checks.h"
#include "gemcut/detail/overrides.h"

namespace gemcut {
namespace {

using detail::Isa;

constexpr std::array<std::string_view, 3> kIsaNames{"baseline", "avx2", "avx512"};

/// Asks for all that Highway's targets of these names may use.
Isa widest_in_processor() {
#if HWY_ARCH_X86_64
  if (!(__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
        __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("fma") &&
        __builtin_cpu_supports("aes") && __builtin_cpu_supports("pclmul"))) {
    return Isa::baseline;
  }
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                          __builtin_cpu_supports("avx512dq") &&
                          __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512cd");
  return has_avx512 ? Isa::avx512 : Isa::avx2;
#else
  return Isa::baseline;
#endif
}

Isa widest_allowed() {
  const char* const setting = std::getenv("GEMCUT_MAX_ISA");
  if (setting == nullptr || *setting == '\0') return Isa::avx512;
  const auto* const match = std::ranges::find(kIsaNames, setting);
  if (match == kIsaNames.end()) {
    refuse("GEMCUT_MAX_ISA", "'" + std::string(setting) + "' is not one of avx512, avx2, baseline");
  }
  return static_cast<Isa>(match - kIsaNames.begin());
}

}  // namespace

std::string_view detail::name_of(Isa isa) { return kIsaNames.at(static_cast<int>(isa)); }

Isa detail::active_isa() {
  static const Isa active = std::min(widest_in_processor(), widest_allowed());
  return active;
}

Isa cpu::isa_for(const Context& context) {
  const Isa active = detail::active_isa();
  return context.overrides != nullptr ? std::min(active, context.overrides->max_isa) : active;
}

std::string cpu::describe_build() {
  return std::string(HWY_ARCH_X86_64 ? "avx512, avx2, baseline" : "baseline") + " (Highway " +
         std::to_string(HWY_MAJOR) + "." + std::to_string(HWY_MINOR) + ")";
}

}  // namespace gemcut
