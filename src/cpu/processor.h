// The build runs this too, when it compiles for this machine alone.
#pragma once

#include "gemcut/detail/machine.h"

namespace gemcut::cpu {

/// Asks for all that Highway's targets of these names may use.
inline detail::Isa widest_in_processor() {
#ifdef __x86_64__
  if (!(__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
        __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("fma") &&
        __builtin_cpu_supports("aes") && __builtin_cpu_supports("pclmul"))) {
    return detail::Isa::baseline;
  }
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                          __builtin_cpu_supports("avx512dq") &&
                          __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512cd");
  return has_avx512 ? detail::Isa::avx512 : detail::Isa::avx2;
#else
  return detail::Isa::baseline;
#endif
}

}  // namespace gemcut::cpu
