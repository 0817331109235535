// Include before Highway: limits it to the targets that we dispatch to.
#pragma once

#include <memory>

#include "built_isas.h"

#define HWY_COMPILE_ALL_ATTAINABLE
#define HWY_DISABLED_TARGETS                                                      \
  (~(GEMCUT_BUILDS_AVX512 * HWY_AVX3 | GEMCUT_BUILDS_AVX2 * HWY_AVX2 | HWY_SSE2 | \
     HWY_NEON_WITHOUT_AES | HWY_EMU128))

// GEMCUT_FOR_ISA is the address of `name` as compiled for `isa`. Highway's own dispatch would need
// its library. Highway always parses the baseline, but code that nothing uses is never optimised.
#define GEMCUT_BASELINE(name) std::addressof(HWY_STATIC_DISPATCH(name))
#if !defined(__x86_64__) || !(GEMCUT_BUILDS_AVX512 || GEMCUT_BUILDS_AVX2)
#define GEMCUT_FOR_ISA(isa, name) (static_cast<void>(isa), GEMCUT_BASELINE(name))
#elif !GEMCUT_BUILDS_AVX512
#define GEMCUT_FOR_ISA(isa, name) \
  (static_cast<void>(isa), static_cast<void>(GEMCUT_BASELINE(name)), std::addressof(N_AVX2::name))
#elif !GEMCUT_BUILDS_AVX2
#define GEMCUT_FOR_ISA(isa, name) \
  (static_cast<void>(isa), static_cast<void>(GEMCUT_BASELINE(name)), std::addressof(N_AVX3::name))
#else
#define GEMCUT_FOR_ISA(isa, name)                    \
  ((isa) == gemcut::cpu::Isa::avx512 ? &N_AVX3::name \
   : (isa) == gemcut::cpu::Isa::avx2 ? &N_AVX2::name \
                                     : GEMCUT_BASELINE(name))
#endif
